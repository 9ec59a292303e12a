package broker

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/message"
)

// messageLog is where a channel's batches go: to disk or to memory.
type messageLog interface {
	channel.History
	Append(message.Batch) error
	Read(want message.Ranges, visit func(message.Chunk) bool) error
	Bytes() int64
}

// An engine is one life of a channel: from loading its state until it is closed
// or a write fails. Locks are taken in the order tidying, committing, mu.
type engine struct {
	channel *Channel
	log     messageLog
	files   *files     // nil without persistence
	memory  *memoryLog // nil with it

	// committing is held from a Cut until its mail is posted. So there is one
	// commit at a time, and the next batch gathers meanwhile, with no timer.
	committing sync.Mutex
	appended   bool       // since the last tick
	replicator Replicator // nil but on a cluster's owner

	// following says that the core has not been started, and takes no commands. It
	// is cleared once, under committing and mu.
	following atomic.Bool
	tip       atomic.Pointer[Tip] // of the log on disk, in a cluster

	mu       sync.Mutex
	core     *channel.Channel
	cutMade  sync.Cond
	inFlight atomic.Int64 // bytes between Cut and disk

	kicks   chan struct{}
	crowd   crowd
	failure atomic.Pointer[fault.Error] // set under mu; the core is off limits from then on
	stopped chan struct{}
	workers sync.WaitGroup

	sessionsMu sync.Mutex
	sessions   map[*Session]bool // until their last event has been written
	lingering  sync.WaitGroup

	release func() error // waits for the workers and closes the files, once
}

func newEngine(ch *Channel) *engine {
	e := &engine{channel: ch, kicks: make(chan struct{}, 1), stopped: make(chan struct{}), sessions: map[*Session]bool{}}
	e.cutMade.L = &e.mu
	e.following.Store(true)
	e.release = sync.OnceValue(func() error {
		e.workers.Wait()
		if e.files == nil {
			return nil
		}
		e.files.tidying.Lock()
		defer e.files.tidying.Unlock()
		e.committing.Lock()
		defer e.committing.Unlock()
		return e.files.close()
	})
	return e
}

// stoppedEngine stands in for one that could not be opened.
func stoppedEngine(ch *Channel, err error) *engine {
	e := newEngine(ch)
	e.log = newMemoryLog()
	e.failure.Store(storageFailure(err))
	close(e.stopped)
	return e
}

func openEngine(ch *Channel) (*engine, error) {
	e := newEngine(ch)
	if err := e.load(); err != nil {
		return nil, errors.Join(err, e.release())
	}
	e.workers.Go(func() {
		for {
			select {
			case <-e.kicks:
				e.committing.Lock()
				e.crowd.gather()
				e.commit(nil)
				e.committing.Unlock()
			case <-e.stopped:
				return
			}
		}
	})
	e.every(tickEvery, e.tick)
	if e.files != nil {
		e.every(tickEvery, e.tidyIfDue)
	}
	return e, nil
}

func (e *engine) every(period time.Duration, work func()) {
	e.workers.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				work()
			case <-e.stopped:
				return
			}
		}
	})
}

// lock takes mu and tells the core the time, unless the engine has stopped.
func (e *engine) lock() bool {
	e.mu.Lock()
	if e.failure.Load() != nil {
		e.mu.Unlock()
		return false
	}
	e.core.Advance(time.Now())
	return true
}

// lockAsOwner is lock for those who need the core to take commands.
func (e *engine) lockAsOwner() *fault.Error {
	if e.following.Load() {
		return e.channel.notOwner()
	}
	if !e.lock() {
		return e.failure.Load()
	}
	return nil
}

func (e *engine) err() error {
	if failure := e.failure.Load(); failure != nil {
		return failure
	}
	return nil
}

// fail gives the engine up. Its state may be ahead of the disk, so its clients
// are sent away to find out, from the next engine, what was really stored.
func (e *engine) fail(err error) { e.halt(storageFailure(e.channel.noteDamage(err))) }

func storageFailure(err error) *fault.Error {
	return fault.New(fault.Unavailable, "the channel is recovering from a storage failure: %v", err)
}

func (e *engine) halt(cause *fault.Error) {
	if !e.lock() {
		return
	}
	e.core.LogoffAll(cause) // for the record of disconnects; its mail is never posted
	e.failure.Store(cause)
	e.cutMade.Broadcast()
	e.mu.Unlock()
	close(e.stopped)

	e.sessionsMu.Lock()
	defer e.sessionsMu.Unlock()
	for s := range e.sessions {
		s.Post(channel.Closed{Err: cause})
	}
}

// dismiss answers what has been asked, and says goodbye.
func (e *engine) dismiss(cause *fault.Error) error {
	if e.following.Load() {
		return e.err()
	}
	return e.change(func(core *channel.Channel) {
		core.LogoffAll(cause)
		core.RecordUptime()
	}, nil)
}

// close dismisses the clients, and leaves nothing to replay.
func (e *engine) close(cause *fault.Error) error {
	err := e.dismiss(cause)
	if e.failure.Load() == errNotOwner {
		err = nil // the next owner has all that was acknowledged
	} else if err == nil && e.files != nil {
		err = e.tidy()
	}
	e.halt(cause)
	e.lingering.Wait()
	return errors.Join(err, e.release())
}

func (e *engine) logon(s *Session, l channel.Logon) {
	if !e.following.Load() {
		l = e.core.ReadAhead(l)
	}
	if err := e.lockAsOwner(); err != nil {
		s.Post(channel.Closed{Err: err})
		return
	}
	if need := e.core.RoomForLogon(l); need > 0 && !e.awaitRoom(need) {
		s.Post(channel.Closed{Err: e.failure.Load()})
		return
	}
	defer e.mu.Unlock()
	e.lingering.Add(1)
	e.sessionsMu.Lock()
	s.engine, e.sessions[s] = e, true
	e.sessionsMu.Unlock()
	s.core = e.core.Logon(l, s)
}

// forget is called once a session's last event has been written.
func (e *engine) forget(s *Session) {
	e.sessionsMu.Lock()
	delete(e.sessions, s)
	e.sessionsMu.Unlock()
	e.lingering.Done()
}
