package broker

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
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

// A MeteredSink is a Sink whose memory counts against a server's budget. Only its
// Flush, and Event for Published, may wait for the client. One whose Interrupt does
// not end a write to the client must also be a budget.Peer.
type MeteredSink interface {
	Sink
	// Budget may return nil, for no bound.
	Budget() *budget.Budget
	// Flow says how the client is getting on with reading. Any goroutine may call it.
	Flow() budget.Flow
	// Overhead returns about how many bytes each of a subscription's messages grows by.
	Overhead(channel.SubID) int
}

// A Delivery is messages for one subscription.
type Delivery struct {
	Sub channel.SubID
	message.Chunk
	Deliveries int    // as in channel.Deliver
	Number     uint64 // as in channel.Deliver, of the first message
}

// A Session joins one connection to a channel.
type Session struct {
	engine      *engine // nil if the logon never reached one
	core        *channel.Session
	sink        Sink
	uncommitted atomic.Bool
	overdrawn   atomic.Bool // its answers have outgrown the budget
	turn        turn
	bulk        uint8 // see isLight

	mu sync.Mutex
	sendQueue
	unread unread
	life   *lifetime
}

// Do hands the channel a command, and copies what it keeps. One that stores
// something waits while the channel has too much to write, and one that is answered
// waits while there is no memory for the answer.
func (s *Session) Do(cmd channel.Command) {
	if channel.HasBodyForAnswer(cmd) {
		s.doWithBody(cmd)
		return
	}
	for {
		var rest func() channel.Command
		s.run(cmd, func(core *channel.Channel) { rest = core.Do(s.core, cmd) })
		if rest == nil {
			return
		}
		runtime.Gosched() // whoever waits for the channel's lock goes first
		cmd = rest()
	}
}

// doWithBody does a command once whoever gets its answer has memory for that.
func (s *Session) doWithBody(cmd channel.Command) {
	var receiver *Session
	var bytes int
	var grant *budget.Grant
	defer func() { grant.Release() }()
	accept := func(to channel.EventQueue, bodyBytes int) bool {
		receiver, bytes = to.(*Session), bodyBytes
		accepted := receiver.acceptBody(bytes, grant)
		if accepted {
			grant = nil
		}
		return accepted
	}
	for {
		var rest func() channel.Command
		done := true // also if the engine has stopped
		s.run(cmd, func(core *channel.Channel) { rest, done = core.DoIfAccepted(s.core, cmd, accept) })
		if rest != nil {
			done = s.finishWithBody(rest, accept)
		}
		if done {
			return
		}
		grant.Release() // the value has grown meanwhile
		grant = receiver.awaitBody(bytes, receiver != s)
	}
}

// finishWithBody does the rest of a command that had to read or check a body. Few do
// so at a time, since the budget has yet to count what they read.
func (s *Session) finishWithBody(rest func() channel.Command, accept func(channel.EventQueue, int) bool) (done bool) {
	if b := s.budget(); b != nil {
		b.BeginLogRead()
		defer b.EndLogRead()
	}
	cmd := rest()
	done = true
	s.engine.do(func(core *channel.Channel) { _, done = core.DoIfAccepted(s.core, cmd, accept) })
	s.uncommitted.Store(true)
	return done
}

// run waits until the core may take cmd, and has act hand it over, unless the engine
// has stopped.
func (s *Session) run(cmd channel.Command, act func(*channel.Channel)) {
	if s.engine == nil {
		return
	}
	if s.overdrawn.Load() && channel.IsAnswered(cmd) {
		s.overdrawn.Store(false)
		s.awaitReading(budget.Allowance, false)
	}
	s.engine.runCommand(s, cmd, act)
	s.uncommitted.Store(true)
}

// Commit starts the commands so far on their way. An edge calls it whenever it
// has run out of input. It may sync, and call the Sink, on the calling goroutine.
func (s *Session) Commit() {
	e := s.engine
	if e == nil {
		return
	}
	s.uncommitted.Store(false)
	writer := false
	e.commitOrRequest(func() { writer = s.claimWriter() })
	if writer {
		s.writeOwnAnswers()
	}
}

// Close says that the connection has ended. Only the first cause counts.
func (s *Session) Close(cause *fault.Error) {
	if e := s.engine; e != nil {
		e.do(func(core *channel.Channel) { core.Logoff(s.core, cause) })
		e.requestCommit()
	}
}

func (s *Session) budget() *budget.Budget {
	if sink, ok := s.sink.(MeteredSink); ok {
		return sink.Budget()
	}
	return nil
}

// Flow implements budget.Peer, for a session with a MeteredSink.
func (s *Session) Flow() budget.Flow { return s.sink.(MeteredSink).Flow() }

// Evict closes the session of a client that does not read. It does not block.
func (s *Session) Evict(cause *fault.Error) {
	go func() {
		s.Close(cause)
		if peer, ok := s.sink.(budget.Peer); ok {
			peer.Evict(cause)
		}
	}()
}

// stillSubscribed reports whether the channel still has a subscription.
func (s *Session) stillSubscribed(sub channel.SubID) (subscribed bool) {
	s.engine.do(func(*channel.Channel) { subscribed = s.core.Subscribed(sub) })
	return subscribed
}
