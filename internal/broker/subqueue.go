package broker

import (
	"maps"
	"math"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

const (
	maxFoldedRanges = 256  // beyond which a Deliver takes in no other
	maxReadRanges   = 4096 // that the log is asked for at once
)

// A subQueue is what waits to be written for one subscription. The session's mu
// guards it, but only the writer takes from the queue.
type subQueue struct {
	sub       channel.SubID
	events    []channel.SubscriptionEvent
	credit    int // bytes of messages that the client has room for
	metered   bool
	confirmed bool // the channel has accepted the subscription
	halted    bool // the channel is about to end it
	ready     bool // it is in the sendQueue's ready list or parked, or the writer has it
	need      int  // bytes of memory that its next message was refused, if it was
}

// Credit lets a subscription be sent more bytes of messages. One that is never
// given credit needs none; else the first must come before Subscribe.
func (s *Session) Credit(sub channel.SubID, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	q := s.subs[sub]
	if q == nil {
		if len(s.subs) >= 2*limit.Subscriptions {
			// Credit that crossed the end of its subscription has left empty subQueues.
			maps.DeleteFunc(s.subs, func(_ channel.SubID, q *subQueue) bool { return !q.confirmed })
		}
		q = s.subQueue(sub)
	}
	q.metered, q.credit = true, min(q.credit+min(bytes, math.MaxInt32), math.MaxInt32)
	s.offer(q)
	s.startWriter()
}

func (s *Session) subQueue(sub channel.SubID) *subQueue {
	q := s.subs[sub]
	if q == nil {
		if s.subs == nil {
			s.subs = map[channel.SubID]*subQueue{}
		}
		q = &subQueue{sub: sub}
		s.subs[sub] = q
	}
	return q
}

func (s *Session) dropSub(sub channel.SubID) {
	if q := s.subs[sub]; q != nil {
		q.events = nil
		delete(s.subs, sub)
	}
}

func (s *Session) enqueue(event channel.SubscriptionEvent) {
	q := s.subQueue(event.Subscription())
	q.push(event)
	s.offer(q)
}

// push folds an event into the back of the queue where it can, so that a reader that
// has fallen behind lone messages costs little and catches up in bulk. The front is
// left alone, as the writer may have it.
func (q *subQueue) push(event channel.SubscriptionEvent) {
	next, delivers := event.(channel.Deliver)
	_, progresses := event.(channel.Progress)
	if back := len(q.events) - 1; back > 0 && (delivers || progresses) {
		if _, outdated := q.events[back].(channel.Progress); outdated {
			q.events = q.events[:back]
		}
	}
	if back := len(q.events) - 1; back > 0 && delivers {
		if last, ok := q.events[back].(channel.Deliver); ok && continues(last, next) {
			last.Positions = last.Positions.Union(next.Positions)
			q.events[back] = last
			return
		}
	}
	q.events = append(q.events, event)
}

// continues reports whether next can be sent as a part of last.
func continues(last, next channel.Deliver) bool {
	n := len(last.Positions)
	return n < maxFoldedRanges && last.Positions[n-1].To <= next.Positions[0].From &&
		last.Deliveries == next.Deliveries && last.Filter == next.Filter && last.Leaving == next.Leaving &&
		(next.Number == 0 || next.Number == last.Number+uint64(last.Positions.Len()))
}

// allowance returns how many bytes of messages q may be sent now.
func (q *subQueue) allowance() int {
	if q.metered {
		return q.credit
	}
	return math.MaxInt
}

// blocked reports whether q has nothing that can be written now.
func (q *subQueue) blocked() bool {
	if q.halted || len(q.events) == 0 {
		return true
	}
	_, messages := q.events[0].(channel.Deliver)
	return messages && q.allowance() <= 0
}

func (s *Session) offer(q *subQueue) {
	if !q.ready && !q.blocked() {
		q.ready, s.ready = true, append(s.ready, q)
	}
}

// pump gives a subQueue its turn at the Sink, and returns the bytes that it read.
func (s *Session) pump(q *subQueue, out *buffered) (read int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sent := false; read < flushBytes && !q.blocked(); {
		if !out.fits(max(q.need, eventOverhead)) {
			if q.need > budget.Allowance && !sent { // else it would go before those that are parked
				s.park(q)
				return read
			}
			out.full = true
			break
		}
		event, allowance := q.events[0], q.allowance()
		s.mu.Unlock()
		var t transfer
		scanning := false
		switch e := event.(type) {
		case channel.Deliver:
			t = transfer{session: s, out: out, Deliver: e, maxRead: flushBytes - read, maxSent: allowance}
			t.run()
		case channel.Scan:
			scanning, t.read = s.scan(e), flushBytes
		default:
			s.sink.Event(event)
			out.bytes += eventOverhead
		}
		s.mu.Lock()
		read, q.credit, q.halted = read+t.read+eventOverhead, q.credit-t.sent, t.halted
		q.need, sent = t.need, sent || t.sent > 0
		switch {
		case len(q.events) == 0: // dropped meanwhile
		case scanning:
		case len(t.Positions) > 0:
			q.events[0] = t.Deliver
		default:
			q.events[0], q.events = nil, q.events[1:]
		}
	}
	q.ready = false
	s.offer(q)
	return read
}
