package rest

import (
	"bytes"
	"cmp"
	"sync"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/message"
)

const (
	// theSub is a session's only subscription.
	theSub channel.SubID = 1
	// creditBytes bounds the messages that wait in memory for a slow client.
	creditBytes = 1 << 20
)

// A session lets a handler read a broker session's events one by one. Only the
// handler touches the response, so nothing writes to it once that has returned.
type session struct {
	core    *broker.Session
	welcome channel.Welcome
	ended   *fault.Error // why the session or its subscription is over
	probed  bool         // the channel has taken back what it held

	mu      sync.Mutex
	queue   []item
	arrived chan struct{}
}

// An item is an event or, if that is nil, messages.
type item struct {
	event channel.Event
	broker.Delivery
}

// logOn returns a session that has been welcomed. The caller must close it.
func (x *exchange) logOn(name string) (*session, *fault.Error) {
	s := &session{arrived: make(chan struct{}, 1)}
	var err *fault.Error
	if s.core, err = x.env.Logon(x.env.Basic, channel.Logon{Name: name, Protocol: channel.HTTP}, s); err != nil {
		return nil, err
	}
	s.core.Commit()
	s.welcome, err = await[channel.Welcome](s)
	return s, err
}

func (s *session) close() { s.core.Close(fault.New(fault.Closed, "the request is over")) }

// Event implements broker.Sink.
func (s *session) Event(e channel.Event) { s.push(item{event: e}) }

// Messages implements broker.Sink.
func (s *session) Messages(d broker.Delivery) {
	d.Messages = bytes.Clone(d.Messages)
	s.push(item{Delivery: d})
}

// Flush implements broker.Sink.
func (s *session) Flush() error {
	select {
	case s.arrived <- struct{}{}:
	default:
	}
	return nil
}

// Interrupt implements broker.Sink.
func (s *session) Interrupt() {}

func (s *session) push(it item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, it)
}

func (s *session) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.queue) == 0
}

// next waits for an item. It reports false once s.ended is set, or if there is
// no item and giveUp is closed.
func (s *session) next(giveUp <-chan struct{}) (item, bool) {
	for s.ended == nil && s.idle() {
		select {
		case <-s.arrived:
		case <-giveUp:
			return item{}, false
		}
	}
	if s.ended != nil {
		return item{}, false
	}
	s.mu.Lock()
	it := s.queue[0]
	s.queue[0], s.queue = item{}, s.queue[1:]
	s.mu.Unlock()
	switch e := it.event.(type) {
	case nil:
		s.core.Credit(theSub, len(it.Messages))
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
		if answer, ok = it.event.(E); ok {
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
	s.core.Credit(theSub, creditBytes)
	s.core.Do(channel.Subscribe{Sub: theSub, Call: call, Window: window, Paused: true})
	s.do(then...)
	answer, err := await[channel.Subscribed](s)
	if err != nil {
		return answer, err
	}
	return answer, answer.Err
}

// call sends commands, and waits for the next Result.
func (s *session) call(commands ...channel.Command) channel.Result {
	s.do(commands...)
	result, err := await[channel.Result](s)
	result.Err = cmp.Or(err, result.Err)
	return result
}

func ack(positions message.Ranges) channel.Ack { return channel.Ack{Sub: theSub, Positions: positions} }
