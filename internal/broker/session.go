package broker

import (
	"sync"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/message"
)

// A Sink is an edge's side of a session. One goroutine at a time calls it, but
// for Interrupt. It may call the session's Do, and needs no Commit afterwards.
type Sink interface {
	// Event buffers an event, which is never Deliver. Closed is the last.
	Event(channel.Event)
	// Messages buffers messages, whose memory is valid during the call only.
	Messages(Delivery)
	// Flush writes what is buffered. It may block; an error closes the session.
	Flush() error
	// Interrupt says that the session is closing, and that a Flush must not
	// block for more than about a second. It must not block itself.
	Interrupt()
}

// A Delivery is messages for one subscription.
type Delivery struct {
	Sub channel.SubID
	message.Chunk
	Deliveries int    // as in channel.Deliver
	Number     uint64 // the eFTL event number of the first message
}

// A Session joins one connection to a channel.
type Session struct {
	engine      *engine // nil if the logon never reached one
	core        *channel.Session
	sink        Sink
	uncommitted atomic.Bool

	mu sync.Mutex
	outbox
}

// Do hands the channel a command, and copies what it keeps. One that stores
// something waits while the channel has too much to write.
func (s *Session) Do(cmd channel.Command) {
	e := s.engine
	if e == nil || !e.lock() {
		return
	}
	if need := channel.RoomFor(cmd); need > 0 && !e.awaitRoom(need) {
		return
	}
	e.core.Do(s.core, cmd)
	large := e.core.OpenBytes() >= kickBytes
	e.mu.Unlock()
	if s.uncommitted.Store(true); large {
		e.kick()
	}
}

// Commit starts the commands so far on their way. An edge calls it whenever it
// has run out of input. It may sync, and call the Sink, on the calling goroutine.
func (s *Session) Commit() {
	e := s.engine
	if e == nil {
		return
	}
	s.uncommitted.Store(false)
	e.mu.Lock()
	busy, small := e.failure.Load() == nil && e.core.Busy(), e.core.OpenBytes() <= inlineBytes
	e.mu.Unlock()
	if !busy {
		return
	}
	if e.crowd.join() || !small || !e.committing.TryLock() {
		e.kick()
		return
	}
	writer := s.claimWriter()
	e.crowd.gather()
	e.commit(nil)
	e.committing.Unlock()
	if writer {
		s.writeOwnAnswers()
	}
}

// Close says that the connection has ended. Only the first cause counts.
func (s *Session) Close(cause *fault.Error) {
	if e := s.engine; e != nil && e.lock() {
		e.core.Logoff(s.core, cause)
		e.mu.Unlock()
		e.kick()
	}
}

// stillSubscribed reports whether the channel still has a subscription.
func (s *Session) stillSubscribed(sub channel.SubID) bool {
	if !s.engine.lock() {
		return false
	}
	defer s.engine.mu.Unlock()
	return s.core.Subscribed(sub)
}
