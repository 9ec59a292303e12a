package broker

import (
	"runtime"
	"time"

	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/message"
)

const (
	// inlineBytes is the largest batch that a connection's reader commits itself.
	// That spares a lone message two hand-offs; a larger batch is a pipeline,
	// whose reader had better go on reading during the sync.
	inlineBytes = 16 << 10
	// kickBytes starts a commit even if no edge has run out of input.
	kickBytes = 256 << 10
	// maxOpenBytes makes publishers wait for the commit under way.
	maxOpenBytes = 2 << 20
	tickEvery    = 100 * time.Millisecond
)

// kick has the commit worker make a Cut soon.
func (e *engine) kick() {
	select {
	case e.kicks <- struct{}{}:
	default:
	}
}

// commit ends the batch, syncs it, and only then posts its mail. The caller
// holds committing. If capture is not nil, it sees the state of that very batch.
func (e *engine) commit(capture func()) {
	if !e.lock() {
		return
	}
	if capture != nil {
		e.core.Flush()
	}
	var cut channel.Cut
	var err error
	if !e.following.Load() {
		cut, err = e.core.Cut()
	}
	if capture != nil {
		capture()
	}
	e.inFlight.Store(batchBytes(cut.Batch))
	e.cutMade.Broadcast()
	if !e.following.Load() && e.core.Busy() { // more subscribers are due than one Cut serves
		e.kick()
	}
	e.mu.Unlock()

	began := time.Now()
	if err == nil && !e.replicate(cut) {
		e.halt(errNotOwner)
		return
	}
	if err == nil && cut.Batch.Index != 0 {
		err = e.append(cut.Batch)
		e.channel.Commits.since(began)
	}
	e.inFlight.Store(0)
	if err != nil {
		e.fail(err)
		return
	}
	for _, envelope := range cut.Mail {
		envelope.To.Post(envelope.Event)
	}
}

func batchBytes(b message.Batch) int64 { return int64(len(b.Messages) + len(b.Records)) }

// append syncs a batch that the core has applied. The caller holds committing.
func (e *engine) append(b message.Batch) error {
	if err := e.log.Append(b); err != nil {
		return err
	}
	if e.appended = true; e.files != nil {
		e.files.logged.Add(batchBytes(b))
		e.noteTip()
	}
	return nil
}

// change runs change, which may be nil, on the core and commits.
func (e *engine) change(change func(*channel.Channel), capture func()) error {
	e.committing.Lock()
	defer e.committing.Unlock()
	if change != nil && e.lock() {
		change(e.core)
		e.core.Flush()
		e.mu.Unlock()
	}
	e.commit(capture)
	return e.err()
}

// yield implements channel.Yield, for a caller that holds mu but not committing.
func (e *engine) yield(meanwhile func()) bool {
	e.mu.Unlock()
	if meanwhile != nil {
		meanwhile()
	} else {
		runtime.Gosched() // whoever waits for the channel goes first
	}
	e.mu.Lock()
	e.core.Advance(time.Now())
	return e.failure.Load() == nil
}

func (e *engine) tick() {
	if e.lockAsOwner() == nil {
		e.core.Tick(e.yield)
		e.mu.Unlock()
	}
	e.committing.Lock()
	defer e.committing.Unlock()
	if !e.lock() {
		return
	}
	following := e.following.Load()
	if e.files != nil {
		e.reviewRoom()
	}
	if e.memory != nil && e.memory.Bytes() > 0 {
		e.memory.trim(e.core.Needed())
	}
	idle := !e.appended && (following || !e.core.Busy())
	if idle {
		e.core.Rest()
	}
	e.mu.Unlock()
	if e.appended = false; !idle {
		e.commit(nil)
	} else if e.files != nil {
		if err := e.files.log.Seal(); err != nil {
			e.fail(err)
		}
	}
}
