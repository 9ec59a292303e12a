package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
	"github.com/callsign-mq/callsign/internal/state"
)

const (
	// A checkpoint is due after this long or this much log, which bounds what a
	// restart must replay.
	checkpointEvery = 2 * time.Second
	checkpointBytes = 64 << 20
	// checkpointRest is how many times its own duration must pass before the
	// next, so that a large state is not rewritten all the time.
	checkpointRest = 15
	// unsavedBytes of names and map values in memory make a checkpoint due
	// regardless; at four times that, writers wait for it.
	unsavedBytes = 16 << 20
)

// upkeep is the state of checkpoints and retention. tidying guards all but pressure.
type upkeep struct {
	pressure

	last    time.Time
	cost    time.Duration
	horizon message.Position // of the last compaction, or zero if that failed
	rolled  time.Time

	reclaimAfter time.Time // when the state may next be compacted unasked
	postponed    bool      // the last checkpoint did not fit
}

func (e *engine) tidyIfDue() {
	e.channel.broker.disk.tend()
	e.reclaimIfDue()
	e.keepWithinBounds()
	if e.tidyDue() {
		_ = e.tidy() // it has stopped the engine or been logged
	}
}

func (e *engine) tidyDue() bool {
	f := e.files
	f.tidying.Lock()
	defer f.tidying.Unlock()
	if !e.lock() {
		return false
	}
	changed, unsaved := e.core.Index() != f.state.Index(), e.core.UnsavedBytes()
	e.mu.Unlock()
	switch age := time.Since(f.last); {
	case unsaved >= unsavedBytes && !f.postponed:
		return true
	case age < checkpointRest*f.cost:
		return false
	case f.logged.Load() >= checkpointBytes:
		return true
	case age < checkpointEvery:
		return false
	}
	if f.logged.Load() < e.segmentBytes()/8 {
		// Spare files pay only while segments fill quickly. The next Open removes any that stay.
		_ = f.log.DropSpares()
	}
	if changed {
		return true
	}
	f.last = time.Now()
	return e.horizon(e.channel.Config().RetainBytes) > f.horizon
}

// horizon returns the position below which history is outside retention. It
// ends the active segment if that is what keeps expired messages.
func (e *engine) horizon(retainBytes int64) message.Position {
	f, age := e.files, e.channel.Config().RetainAge
	oldest := time.Now().Add(-age).UnixMicro()
	horizon := f.log.Horizon(oldest, retainBytes)
	if time.Since(f.rolled) < age/8 {
		return horizon
	}
	if young, err := f.log.PositionAt(oldest); err != nil || young <= max(horizon, 1) {
		return horizon
	}
	e.roll()
	return f.log.Horizon(oldest, retainBytes)
}

func (e *engine) roll() {
	e.committing.Lock()
	defer e.committing.Unlock()
	if e.files.rolled = time.Now(); e.err() == nil {
		if err := e.files.log.Roll(); err != nil {
			e.fail(err)
		}
	}
}

func (e *engine) segmentBytes() int64 { return e.channel.broker.disk.segmentBytes(e.channel.Config()) }

// tidy checkpoints the state and then removes from the log what is outside
// retention and not owed.
func (e *engine) tidy() error {
	f := e.files
	f.tidying.Lock()
	defer f.tidying.Unlock()
	if err := e.err(); err != nil {
		return err
	}
	f.horizon = e.horizon(e.channel.Config().RetainBytes)
	kept, err := e.checkpoint(f.horizon)
	if errors.Is(err, errPostponed) {
		return nil // the log has it all
	}
	if err != nil {
		return err
	}
	return e.compact(f.horizon, kept)
}

// giveUp is tidy for a full disk or channel. It goes on into retained history,
// oldest first, until it has freed this many bytes or there is none left.
func (e *engine) giveUp(bytes int64) {
	f := e.files
	f.tidying.Lock()
	defer f.tidying.Unlock()
	if e.err() != nil {
		return
	}
	goal := f.log.Bytes() - bytes
	kept := e.shrink(goal)
	if kept == nil || f.log.Bytes() <= goal {
		return
	}
	// Ending the active segment each time would leave a backlog in crumbs.
	active := message.Range{From: f.log.Horizon(0, 0), To: f.log.Head()}
	if owed := kept.Within(active).Len(); owed == 0 || 2*owed < active.Len() {
		e.roll()
		e.shrink(goal)
	}
}

// shrink compacts ended segments until the log is down to goal. It returns the
// positions that are needed, or nil after an error.
func (e *engine) shrink(goal int64) *posset.Set {
	f := e.files
	kept, err := e.checkpoint(posset.End)
	if err != nil {
		return nil
	}
	e.reclaimIfFull()
	retain := e.channel.Config().RetainBytes
	for step := max(1, f.log.Bytes()-goal); ; step *= 2 {
		if errors.Join(e.compact(f.log.Horizon(0, retain), kept), f.log.DropSpares()) != nil {
			return nil
		}
		if f.log.Bytes() <= goal || retain == 0 {
			return kept
		}
		retain = max(0, min(retain, f.log.Bytes())-step)
	}
}

// compact frees the space of the messages below a position that are not kept.
func (e *engine) compact(below message.Position, kept *posset.Set) error {
	f, disk := e.files, e.channel.broker.disk
	// A copy that used up the disk would fail the commits beside it. So when other
	// programs have taken the reserve, segments with much to copy wait their turn.
	budget, size := float64(disk.available()-disk.saving.Load())/2, float64(e.segmentBytes())
	err := f.log.Compact(below, f.state.Index(), func(r message.Range) message.Ranges {
		owed := kept.Within(r)
		if size*float64(owed.Len())/float64(r.Len()) > budget {
			return message.Ranges{r}
		}
		return owed
	})
	if err != nil {
		f.horizon = 0
		e.channel.logger.Error("cannot compact the log", "error", e.channel.noteDamage(err))
	}
	return err
}

// checkpoint saves the state. It returns the positions below a bound that the
// saved state needs, which no crash can add to.
func (e *engine) checkpoint(below message.Position) (*posset.Set, error) {
	f, disk := e.files, e.channel.broker.disk
	size, err := e.roomForCheckpoint()
	if err != nil {
		return nil, err
	}
	disk.saving.Add(size)
	defer disk.saving.Add(-size)
	began := time.Now()
	cp, kept, err := e.capture(below)
	if err != nil {
		return nil, err
	}
	capturing := time.Since(began)
	if cp != nil {
		if err := f.state.Save(cp.Index, func(w *state.Writer) { cp.Write(w) }); err != nil {
			e.fail(fmt.Errorf("save a checkpoint: %w", err))
			return nil, err
		}
	}
	if e.lock() {
		e.core.Saved()
		// Measuring visits every durable, so the estimate may run high while that costs no room.
		if growth, rewritten := e.core.PendingBytes(); growth+rewritten > disk.free()/64 {
			e.core.MeasureCheckpoint()
		}
		e.updateClaim(0)
		e.mu.Unlock()
	}
	f.last, f.cost = time.Now(), capturing/2+(time.Since(began)-capturing)/4
	return kept, nil
}

// capture returns the changes since the last checkpoint, or nil if there are none, and
// the positions below a bound that the state needs. That state is on disk.
func (e *engine) capture(below message.Position) (cp *channel.Checkpoint, kept *posset.Set, err error) {
	if !e.lock() {
		return nil, nil, e.err()
	}
	meanwhile := message.Range{From: e.core.Head()} // what is stored while the backlogs are copied
	backlogs := e.core.Backlogs(below, e.yield)
	e.mu.Unlock()

	err = e.change(nil, func() {
		meanwhile.To = e.core.Head()
		if e.core.Index() != e.files.state.Index() {
			cp = e.core.Checkpoint()
		}
		e.files.logged.Store(0)
	})
	if err == nil && cp != nil && e.lock() {
		e.core.Complete(e.yield)
		e.mu.Unlock()
	}
	if err = e.err(); err != nil {
		return nil, nil, err
	}
	kept = backlogs.Union()
	kept.Add(meanwhile)
	return cp, kept, nil
}
