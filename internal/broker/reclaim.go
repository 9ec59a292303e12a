package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/callsign-mq/callsign/internal/state"
)

// reclaimRest is how many times its own duration must pass after a compaction of the
// state, before the next that nobody waits for.
const reclaimRest = 2

var errPostponed = errors.New("the disk has no room for a checkpoint")

// reclaimIfDue gives the space of deleted state back to a disk that is nearly full.
func (e *engine) reclaimIfDue() {
	if !e.channel.broker.disk.tight.Load() {
		return
	}
	f := e.files
	f.tidying.Lock()
	defer f.tidying.Unlock()
	if e.err() == nil && !time.Now().Before(f.reclaimAfter) {
		e.reclaim(e.channel.broker.disk.free() < 0)
	}
}

// reclaimIfFull compacts the state at once if the disk is short of room. The caller
// holds tidying.
func (e *engine) reclaimIfFull() {
	if e.channel.broker.disk.tight.Load() {
		e.reclaim(true)
	}
}

// reclaim is state.Store.Reclaim within the account. The caller holds tidying.
func (e *engine) reclaim(replaced bool) {
	f, disk := e.files, e.channel.broker.disk
	disk.reclaiming.Lock()
	began := time.Now()
	worked, err := f.state.Reclaim(replaced)
	disk.reclaiming.Unlock()
	if !worked && err == nil {
		return
	}
	f.reclaimAfter = time.Now().Add(reclaimRest * time.Since(began))
	if errors.Is(err, state.ErrNoRoom) {
		disk.giveUpBallast()
	} else if err != nil {
		e.fail(fmt.Errorf("compact the state: %w", err))
	}
	if e.lock() {
		e.updateClaim(0)
		e.mu.Unlock()
	}
}

// roomForCheckpoint returns about how much the next checkpoint will write, or
// errPostponed if that does not fit. The caller holds tidying.
func (e *engine) roomForCheckpoint() (int64, error) {
	f, disk := e.files, e.channel.broker.disk
	if disk.free() < 0 {
		// Or one checkpoint after another would take the room that compacting them needs.
		e.reclaimIfFull()
	}
	if !e.lock() {
		return 0, e.err()
	}
	growth, rewritten := e.core.PendingBytes()
	size := growth + rewritten
	if !disk.fitsCheckpoint(size) {
		size = e.core.MeasureCheckpoint()
	}
	e.mu.Unlock()
	if !disk.fitsCheckpoint(size) {
		disk.giveUpBallast()
	}
	if disk.fitsCheckpoint(size) {
		f.postponed = false
		return size, nil
	}
	if !f.postponed {
		e.channel.logger.Warn("checkpoints wait until the disk has room or data is deleted; the log keeps every change", "bytes", size)
	}
	f.postponed, f.last = true, time.Now()
	return 0, errPostponed
}
