package broker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

const (
	// inlineBytes is the largest batch that a connection commits itself. That spares a
	// lone message two hand-offs; a larger batch is a pipeline, whose connection had
	// better go on reading during the sync.
	inlineBytes = 16 << 10
	// earlyCommitBytes starts a commit even if no edge has run out of input.
	earlyCommitBytes = 256 << 10
)

// A committer takes batches from the core, has them replicated and synced, and only
// then posts their events.
type committer struct {
	channel *Channel
	core    *lockedCore
	role    *currentRole
	storage storage

	// mu, the commit lock, is held from the end of a batch until its events are posted.
	// So there is one commit at a time, and the next batch gathers meanwhile, with no timer.
	mu       sync.Mutex
	appended bool // since the last tick

	inFlight  atomic.Int64        // bytes that have left the core and are not yet stored
	tip       atomic.Pointer[Tip] // of what is stored
	requests  chan struct{}
	coalescer commitCoalescer
	group     groupWait
	loop      loopCommits
}

// run serves requests until the core is halted.
func (c *committer) run() {
	for {
		select {
		case <-c.requests:
			c.mu.Lock()
			c.awaitGroup()
			c.coalescer.gather()
			c.commit(nil)
			c.mu.Unlock()
		case <-c.core.stopped:
			return
		}
	}
}

// request asks the run goroutine to commit soon. It never blocks.
func (c *committer) request() {
	select {
	case c.requests <- struct{}{}:
	default:
	}
}

// commitOrRequest is described at engine.commitOrRequest.
func (c *committer) commitOrRequest(before func()) {
	var busy, small bool
	c.core.look(func(core *channel.Channel) { busy, small = core.Busy(), core.OpenBytes() <= inlineBytes })
	if !busy {
		return
	}
	c.coalescer.countRequest()
	if c.coalescer.expectsMore() || c.group.isDue() || !small {
		c.request()
		return
	}
	locked := c.mu.TryLock()
	if !locked {
		c.request()
		return
	}
	defer c.mu.Unlock()
	before()
	c.coalescer.gather()
	c.commit(nil)
}

// change runs act on the core, and returns once what it did is stored.
func (c *committer) change(act func(*channel.Channel)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.core.do(func(core *channel.Channel) {
		act(core)
		core.Flush()
	})
	c.commit(nil)
	return c.core.err()
}

// capture commits all that the core has recorded, and shows act the state at the very
// end of that batch.
func (c *committer) capture(act func(*channel.Channel)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.commit(act)
	return c.core.err()
}

// betweenCommits runs act while no batch is on its way.
func (c *committer) betweenCommits(act func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	act()
}

// commit ends the batch, stores it and posts its events. capture may be nil. The caller holds mu.
func (c *committer) commit(capture func(*channel.Channel)) {
	writeDirectly(postAll(c.storeBatch(capture)))
}

// storeBatch is commit, but returns the events that may now be posted.
func (c *committer) storeBatch(capture func(*channel.Channel)) []channel.AddressedEvent {
	role := c.role.get()
	var output channel.Output
	var term channel.Term
	var answers int
	var err error
	ran := c.core.do(func(core *channel.Channel) {
		answers = core.OpenEvents()
		c.loop.hurried.Store(false)
		if capture != nil {
			core.Flush()
		}
		output, err = role.endBatch(core)
		term = core.Term()
		if capture != nil {
			capture(core)
		}
		c.inFlight.Store(batchBytes(output.Batch))
		c.core.wakeWaiters()
		if role.hasWork(core) { // more subscribers are due than one batch serves
			c.request()
		}
	})
	if !ran {
		return nil
	}
	if err != nil {
		c.fail(err)
		return nil
	}

	began := time.Now()
	allowed := role.replicate(output)
	if !allowed {
		c.core.halt(errNotOwner)
		return nil
	}
	if output.Batch.Index != 0 {
		err = c.store(output.Batch, term)
		c.channel.Commits.since(began)
	} else {
		answers = 0
	}
	c.noteAnswers(answers, time.Since(began))
	if err != nil {
		c.fail(err)
		return nil
	}
	c.loop.note(began, output.Batch.Index != 0, answers)
	return output.Events
}

// follow applies and stores a batch that another node's core has made.
func (c *committer) follow(b message.Batch) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var term channel.Term
	var err error
	ran := c.core.do(func(core *channel.Channel) {
		err = core.Apply(b)
		term = core.Term()
	})
	if !ran {
		return c.core.err()
	}
	if err == nil {
		err = c.store(b, term)
	}
	if err != nil {
		c.fail(err)
	}
	return err
}

func batchBytes(b message.Batch) int64 {
	return int64(len(b.Messages) + len(b.Senders.Runs) + len(b.Records))
}

// store syncs a batch that the core has applied. The caller holds mu.
func (c *committer) store(b message.Batch, term channel.Term) error {
	if err := c.storage.append(b); err != nil {
		return err
	}
	c.inFlight.Store(0)
	c.appended = true
	c.noteTip(term)
	return nil
}

// noteTip follows each change to the log, with the term of its last batch.
func (c *committer) noteTip(term channel.Term) {
	tip := c.storage.tip(term)
	c.tip.Store(&tip)
	c.channel.lastTip.Store(&tip)
}

// tick commits the records that nobody waits for. On an idle channel it frees the
// buffers and seals the log instead.
func (c *committer) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := false // a halted core is never idle, so its log is left alone
	c.core.do(func(core *channel.Channel) {
		idle = !c.appended && !c.role.get().hasWork(core)
		if idle {
			core.FreeBuffers()
		}
	})
	c.appended = false
	if !idle {
		c.commit(nil)
	} else if err := c.storage.seal(); err != nil {
		c.fail(err)
	}
}

func (c *committer) fail(err error) { c.core.halt(c.channel.storageFailure(err)) }
