package rest

import (
	"bytes"
	"cmp"
	"sync"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
)

const (
	// theSub is a session's first subscription. Only a call with receipts may have more.
	theSub channel.SubID = 1
	// creditBytes bounds the messages that are on their way to the handler.
	creditBytes = 1 << 20
)

// A session lets a handler read a broker session's events one by one. Only the
// handler touches the response, so nothing writes to it once that has returned.
type session struct {
	core    *broker.Session
	welcome channel.Welcome
	ended   *fault.Error // why the session or its subscription is over
	probed  bool         // the channel has taken back what it held

	transfer *edge.Transfer

	mu        sync.Mutex
	unwritten int       // bytes of messages and values that the handler has not finished with
	current   int       // how many of them are in the item that it has
	finished  sync.Cond // unwritten has fallen, or closing is set
	closing   bool
	queue     []item
	arrived   chan struct{}
}

// An item is an event or, if that is nil, messages.
type item struct {
	event channel.Event
	broker.Delivery
}

func (it item) bytes() int {
	if result, ok := it.event.(channel.Result); ok {
		return len(result.Body)
	}
	return len(it.Messages)
}

// open returns a session, which the caller must close. Its logon shares a commit with
// its first commands, so a refusal comes in place of their answers.
func (x *exchange) open(name string) (*session, *fault.Error) {
	s := &session{transfer: edge.TransferOf(x.r), arrived: make(chan struct{}, 1)}
	s.finished.L = &s.mu
	protocol := channel.Protocol{Name: "http", PerRequest: true, Envelopes: x.envelope}
	var err *fault.Error
	s.core, err = x.env.Logon(x.env.Authorization, channel.Logon{Name: name, Protocol: protocol}, s)
	return s, err
}

// logOn is open, but waits for the welcome.
func (x *exchange) logOn(name string) (*session, *fault.Error) {
	s, err := x.open(name)
	if err != nil {
		return nil, err
	}
	s.core.Commit()
	return s, s.awaitWelcome()
}

func (s *session) awaitWelcome() *fault.Error {
	_, err := await[channel.Welcome](s)
	return err
}

func (s *session) close() { s.core.Close(fault.New(fault.Closed, "the request is over")) }

// Event implements broker.Sink.
func (s *session) Event(e channel.Event) { s.push(item{event: e}) }

// Messages implements broker.Sink.
func (s *session) Messages(d broker.Delivery) {
	d.Messages, d.Senders.Runs = bytes.Clone(d.Messages), bytes.Clone(d.Senders.Runs)
	s.push(item{Delivery: d})
}

// Flush implements broker.Sink. It waits until the handler has written what is large,
// since the budget counts that only so long.
func (s *session) Flush() error {
	select {
	case s.arrived <- struct{}{}:
	default:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.unwritten > budget.Allowance && !s.closing {
		s.finished.Wait()
	}
	return nil
}

// Interrupt implements broker.Sink.
func (s *session) Interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = true
	s.finished.Signal()
}

// Budget implements broker.MeteredSink.
func (s *session) Budget() *budget.Budget { return s.transfer.Budget() }

// Flow implements broker.MeteredSink.
func (s *session) Flow() budget.Flow { return s.transfer.Flow() }

// Evict implements budget.Peer. Closing the session would not end a write to the client.
func (s *session) Evict(cause *fault.Error) { s.transfer.Evict(cause) }

// Overhead implements broker.MeteredSink. The handler adds to messages as it writes them.
func (s *session) Overhead(channel.SubID) int { return 0 }

func (s *session) push(it item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.queue); n > 0 && joinRefusals(&s.queue[n-1], it) {
		return
	}
	s.queue, s.unwritten = append(s.queue, it), s.unwritten+it.bytes()
}

// joinRefusals makes one event of two refused publishes. A reply has only the first reason.
func joinRefusals(last *item, next item) bool {
	a, _ := last.event.(channel.Published)
	b, _ := next.event.(channel.Published)
	if a.Err == nil || b.Err == nil {
		return false
	}
	a.Count += b.Count
	last.event = a
	return true
}

// finishItem says that the handler has no more use for the last item.
func (s *session) finishItem() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unwritten, s.current = s.unwritten-s.current, 0
	if s.unwritten <= budget.Allowance {
		s.finished.Signal()
	}
}

func (s *session) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.queue) == 0
}

// next waits for an item. It reports false once s.ended is set, or if there is
// no item and cancel is closed.
func (s *session) next(cancel <-chan struct{}) (item, bool) {
	s.finishItem()
	for s.ended == nil && s.idle() {
		select {
		case <-s.arrived:
		case <-cancel:
			return item{}, false
		}
	}
	if s.ended != nil {
		return item{}, false
	}
	s.mu.Lock()
	it := s.queue[0]
	s.queue[0], s.queue = item{}, s.queue[1:]
	s.current = it.bytes()
	s.mu.Unlock()
	switch e := it.event.(type) {
	case nil:
		s.core.Credit(theSub, len(it.Messages))
	case channel.Welcome:
		s.welcome = e
	case channel.Probe:
		s.probed = true
	case channel.Closed:
		s.ended = e.Err
	case channel.Ended:
		s.ended = e.Err
	}
	return it, s.ended == nil
}

// await skips to an answer that the channel owes. It needs no deadline, because
// a channel that cannot answer closes the session.
func await[E channel.Event](s *session) (answer E, err *fault.Error) {
	for {
		it, ok := s.next(nil)
		if !ok {
			return answer, s.ended
		}
		answer, ok = it.event.(E)
		if ok {
			return answer, nil
		}
	}
}

func (s *session) do(commands ...channel.Command) {
	for _, command := range commands {
		s.core.Do(command)
	}
	s.core.Commit()
}

// subscribe attaches the session, paused, and then gives it more commands.
func (s *session) subscribe(call channel.Call, window int, then ...channel.Command) (channel.Subscribed, *fault.Error) {
	return s.attach(channel.Subscribe{Call: call, Window: window}, then...)
}

// attach is subscribe for a command that sets more.
func (s *session) attach(cmd channel.Subscribe, then ...channel.Command) (channel.Subscribed, *fault.Error) {
	s.beginSubscription(cmd)
	s.do(then...)
	return s.awaitSubscribed()
}

func (s *session) beginSubscription(cmd channel.Subscribe) {
	cmd.Sub, cmd.Paused, cmd.AcksGaps = theSub, true, true
	s.core.Credit(theSub, creditBytes)
	s.core.Do(cmd)
}

func (s *session) awaitSubscribed() (channel.Subscribed, *fault.Error) {
	answer, err := await[channel.Subscribed](s)
	return answer, cmp.Or(err, answer.Err)
}

// call sends commands, and waits for the next Result.
func (s *session) call(commands ...channel.Command) channel.Result {
	s.do(commands...)
	result, err := await[channel.Result](s)
	result.Err = cmp.Or(err, result.Err)
	return result
}

func ack(positions message.Ranges) channel.Ack { return channel.Ack{Sub: theSub, Positions: positions} }
