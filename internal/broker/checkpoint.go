package broker

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/storage/state"
)

const (
	// A checkpoint is due after this long or this much log, which bounds what a
	// restart must replay.
	checkpointEvery = 2 * time.Second
	checkpointBytes = 64 << 20
	// While the log grows and the disk has room, the time is entryPause for each name and durable in
	// the last one, up to longestCheckpointPause. Or a fleet's names would all be written over and over.
	entryPause             = time.Millisecond
	longestCheckpointPause = 20 * time.Second
	// checkpointPause is how many times its own duration must pass before the
	// next, so that a large state is not rewritten all the time.
	checkpointPause = 15
	// unsavedBytes of names and map values in memory make a checkpoint due regardless.
	unsavedBytes = 16 << 20
	// openingPause is some ten times what it takes to open a store for writing.
	openingPause = 25 * time.Millisecond
)

var errPostponed = errors.New("the disk has no room for a checkpoint")

// An upkeep writes a persistent channel's checkpoints, and compacts its log and its state.
type upkeep struct {
	*files
	commits  *committer
	claimant *claimant

	// mu, the upkeep lock, is held from a checkpoint's capture to the end of its
	// compaction. It guards what follows.
	mu        sync.Mutex
	last      time.Time        // of the last checkpoint
	turn      time.Time        // for the next, or zero: see hasTurn
	cost      time.Duration    // of the same
	entries   int              // in the same
	postponed bool             // it did not fit
	horizon   message.Position // of the last compaction of the log, or zero if that failed
	rolled    time.Time        // when the active segment was last ended early

	compactStateAfter time.Time // when that may next be done unasked
	seen              int64     // logged, at the last isDue
}

// isDue reports whether checkpointAndCompact should run.
func (u *upkeep) isDue() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	var changed bool
	var unsaved int
	open := u.core.do(func(core *channel.Channel) {
		changed, unsaved = core.Unsaved() > channel.UnsavedLogons, core.UnsavedBytes()
	})
	logged := u.logged.Load()
	mayPutOff := logged != u.seen && !u.disk.tight.Load()
	u.seen = logged
	switch age := time.Since(u.last); {
	case !open:
		return false
	case unsaved >= unsavedBytes && !u.postponed:
		return true
	case age < checkpointPause*u.cost:
		return false
	case logged >= checkpointBytes:
		return true
	case age < checkpointEvery, mayPutOff && age < min(time.Duration(u.entries)*entryPause, longestCheckpointPause):
		return false
	}
	if logged < u.segmentBytes()/8 {
		// Spare files pay only while segments fill quickly. The next Open removes any that stay.
		_ = u.log.DropSpares()
	}
	if !changed {
		u.last = time.Now()
		horizon := u.advanceHorizon()
		changed = horizon > max(u.horizon, 1)
	}
	return changed && u.hasTurn()
}

// hasTurn reports whether a checkpoint that can wait may be written now. It takes a place in the
// queue if that means opening the store, so that a thousand channels that wake together do not
// take the processors from their publishers.
func (u *upkeep) hasTurn() bool {
	if u.state.IsOpenForWriting() {
		return true
	}
	if u.turn.IsZero() {
		u.turn = u.disk.storeOpenings.take()
	}
	return !time.Now().Before(u.turn)
}

// A turnQueue hands out times that are openingPause apart.
type turnQueue struct {
	mu   sync.Mutex
	next time.Time
}

func (q *turnQueue) take() time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	turn := time.Now()
	if turn.Before(q.next) {
		turn = q.next
	}
	q.next = turn.Add(openingPause)
	return turn
}

// checkpointAndCompact saves the state, and then removes from the log what is outside
// retention and not owed.
func (u *upkeep) checkpointAndCompact() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if err := u.core.err(); err != nil {
		return err
	}
	u.horizon = u.advanceHorizon()
	kept, err := u.checkpoint(u.horizon)
	if errors.Is(err, errPostponed) {
		return nil // the log has it all
	}
	if err != nil {
		return err
	}
	err = u.compactLog(u.horizon, kept)
	u.core.do(func(core *channel.Channel) { core.ForgetSizes(u.horizon, kept) }) // a failure has left no horizon
	return err
}

// checkpoint saves the state. It returns the positions below a bound that the
// saved state needs, which no crash can add to. The caller holds mu.
func (u *upkeep) checkpoint(below message.Position) (*posset.Set, error) {
	size, err := u.roomForCheckpoint()
	if err != nil {
		return nil, err
	}
	u.disk.saving.Add(size)
	defer u.disk.saving.Add(-size)
	began := time.Now()
	cp, kept, err := u.capture(below)
	if err != nil {
		return nil, err
	}
	capturing := time.Since(began)
	if cp != nil {
		err := u.state.Save(cp.Index, func(w *state.Writer) {
			w.Reserve(cp.Bytes())
			cp.Write(w)
		})
		if err != nil {
			u.commits.fail(fmt.Errorf("save a checkpoint: %w", err))
			return nil, err
		}
	}
	u.claimant.measure()
	u.core.doInSlices(func(core *channel.Channel, yield channel.Yield) {
		core.Saved()
		// Measuring visits every durable, so the estimate may run high while that costs no room.
		growth, rewritten := core.PendingBytes()
		if growth+rewritten > u.disk.lastFree()/64 {
			core.MeasureCheckpoint(yield)
		}
	})
	u.updateClaim()
	u.turn = time.Time{}
	u.last, u.cost = time.Now(), capturing/2+(time.Since(began)-capturing)/4
	return kept, nil
}

func (u *upkeep) updateClaim() {
	u.core.do(func(core *channel.Channel) { u.claimant.update(core, 0) })
}

// capture returns the changes since the last checkpoint, or nil if there are none, and
// the positions below a bound that the state needs. That state is on disk.
func (u *upkeep) capture(below message.Position) (cp *channel.Checkpoint, kept *posset.Set, err error) {
	var backlogs channel.Backlogs
	var meanwhile message.Range // what is stored while the backlogs are copied
	u.core.doInSlices(func(core *channel.Channel, yield channel.Yield) {
		meanwhile.From = core.Head()
		backlogs = core.Backlogs(below, yield)
	})
	err = u.commits.capture(func(core *channel.Channel) {
		meanwhile.To, u.entries = core.Head(), core.UnsavedEntries()
		if core.Index() != u.state.Index() {
			cp = core.Checkpoint()
		}
		u.logged.Store(0)
	})
	if err == nil && cp != nil {
		u.core.doInSlices((*channel.Channel).Complete)
		err = u.core.err()
	}
	if err == nil {
		err = u.sync() // a checkpoint must never be ahead of its log
	}
	if err != nil {
		return nil, nil, err
	}
	kept = backlogs.Union()
	kept.Add(meanwhile)
	return cp, kept, nil
}

// roomForCheckpoint returns about how much the next checkpoint will write, or
// errPostponed if that does not fit.
func (u *upkeep) roomForCheckpoint() (size int64, err error) {
	if u.disk.free() < 0 {
		// Or one checkpoint after another would take the room that compacting them needs.
		u.compactStateIfTight()
	}
	u.core.do(func(core *channel.Channel) {
		growth, rewritten := core.PendingBytes()
		size = growth + rewritten
	})
	if !u.disk.fitsCheckpoint(size) {
		u.core.doInSlices(func(core *channel.Channel, yield channel.Yield) { size = core.MeasureCheckpoint(yield) })
	}
	if err := u.core.err(); err != nil {
		return 0, err
	}
	if !u.disk.fitsCheckpoint(size) {
		u.disk.releaseBallast()
	}
	if u.disk.fitsCheckpoint(size) {
		u.postponed = false
		return size, nil
	}
	if !u.postponed {
		u.channel.logger.Warn("checkpoints wait until the disk has room or data is deleted; the log keeps every change", "bytes", size)
	}
	u.postponed, u.last = true, time.Now()
	return 0, errPostponed
}
