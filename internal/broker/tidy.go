package broker

import (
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

// upkeep is the state of checkpoints and retention. tidying guards it.
type upkeep struct {
	last      time.Time
	cost      time.Duration
	horizon   message.Position // of the last compaction
	rolled    time.Time
	fruitless time.Time // when giving up all history last made too little room
}

func (e *engine) tidyIfDue() {
	e.channel.broker.disk.tend()
	if e.tidyDue() {
		_ = e.tidy(0) // it has stopped the engine or been logged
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
	case unsaved >= unsavedBytes:
		return true
	case age < checkpointRest*f.cost:
		return false
	case f.logged.Load() >= checkpointBytes:
		return true
	case age < checkpointEvery:
		return false
	case changed:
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

// tidy checkpoints the state and then removes from the log what is outside
// retention and not owed. It goes on into retained history, oldest first, until
// it has freed the given number of bytes or there is none left.
func (e *engine) tidy(free int64) error {
	f := e.files
	f.tidying.Lock()
	defer f.tidying.Unlock()
	if err := e.err(); err != nil {
		return err
	}
	retain, goal := e.channel.Config().RetainBytes, f.log.Bytes()-free
	f.horizon = e.horizon(retain)
	reach := f.horizon
	if free > 0 {
		e.roll()
		reach = f.log.Horizon(time.Now().UnixMicro(), 0)
	}
	kept, err := e.checkpoint(reach)
	if err != nil {
		return err
	}
	keep := func(r message.Range) message.Ranges { return kept.Within(r) }
	err = f.log.Compact(f.horizon, f.state.Index(), keep)
	for step := free; free > 0 && err == nil; step *= 2 {
		if err = f.log.DropSpares(); err != nil || f.log.Bytes() <= goal || retain == 0 {
			break
		}
		retain = max(0, min(retain, f.log.Bytes())-step)
		err = f.log.Compact(min(reach, f.log.Horizon(0, retain)), f.state.Index(), keep)
	}
	if err != nil {
		e.channel.logger.Error("cannot compact the log", "error", err)
	}
	return err
}

// checkpoint saves the state. It returns the positions below a bound that the
// saved state needs, which no crash can add to.
func (e *engine) checkpoint(below message.Position) (*posset.Set, error) {
	f := e.files
	var cp *channel.Checkpoint
	var kept *posset.Set
	var capturing time.Duration
	if err := e.change(nil, func() {
		began := time.Now()
		if kept = e.core.Kept(below); e.core.Index() != f.state.Index() {
			cp = e.core.Checkpoint()
		}
		f.logged.Store(0)
		capturing = time.Since(began)
	}); err != nil {
		return nil, err
	}
	began := time.Now()
	if cp != nil {
		if err := f.state.Save(cp.Index, func(w *state.Writer) { cp.Write(w) }); err != nil {
			e.fail(fmt.Errorf("save a checkpoint: %w", err))
			return nil, err
		}
	}
	if e.lock() {
		e.core.Saved()
		e.mu.Unlock()
	}
	f.last, f.cost = time.Now(), capturing+time.Since(began)/4
	return kept, nil
}
