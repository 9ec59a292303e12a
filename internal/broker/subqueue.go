package broker

import (
	"maps"
	"math"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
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
	ready     bool // it is in the sendQueue's ready or parked list, or the writer has it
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
		last.Deliveries == next.Deliveries && last.Filter == next.Filter &&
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
		if deliver, ok := event.(channel.Deliver); ok {
			t = transfer{session: s, out: out, Deliver: deliver, maxRead: flushBytes - read, maxSent: allowance}
			t.run()
		} else {
			s.sink.Event(event)
			out.bytes += eventOverhead
		}
		s.mu.Lock()
		read, q.credit, q.halted = read+t.read+eventOverhead, q.credit-t.sent, t.halted
		q.need, sent = t.need, sent || t.sent > 0
		switch {
		case len(q.events) == 0: // dropped meanwhile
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

// A transfer moves the front of a Deliver from the log to the Sink.
type transfer struct {
	channel.Deliver // what is still to go
	session         *Session
	out             *buffered
	need            int // as in subQueue
	maxRead, read   int
	maxSent, sent   int
	skipped         channel.Skipped
	halted          bool
}

func (t *transfer) run() {
	s, spent, gapEnd := t.session, false, message.Position(math.MaxUint64)
	// The log walks the ranges while advance shortens them, so it gets a copy.
	want := append(message.Ranges(nil), t.Positions[:min(len(t.Positions), maxReadRanges)]...)
	end := want[len(want)-1].To
	overhead := 0
	if t.out.budget != nil {
		overhead = s.sink.(MeteredSink).Overhead(t.Sub)
		t.out.budget.BeginLogRead()
	}
	err := s.engine.read(want, func(chunk message.Chunk) bool {
		if chunk.First != t.Positions[0].From {
			gapEnd = chunk.First
			return false
		}
		whole := chunk.Count
		if credit := t.maxSent - t.sent; len(chunk.Messages) > credit {
			// Only the last message may overdraw the credit.
			chunk.Messages, _, chunk.Count = chunk.Messages.CutBytes(credit)
		}
		var head message.Chunk
		head, t.need = t.out.add(chunk, overhead)
		if head.Count > 0 {
			t.send(head)
			t.advance(head.Count)
		}
		spent = head.Count < whole || t.read >= t.maxRead || t.sent >= t.maxSent
		return !spent
	})
	if t.out.budget != nil {
		t.out.budget.EndLogRead()
	}
	if len(t.skipped.Positions) > 0 {
		s.Do(t.skipped)
	}
	if spent {
		return
	}
	var missing message.Ranges
	for end = min(end, gapEnd); len(t.Positions) > 0 && t.Positions[0].From < end; {
		r := message.Range{From: t.Positions[0].From, To: min(t.Positions[0].To, end)}
		missing = append(missing, r)
		t.advance(r.Len())
	}
	if len(missing) > 0 {
		s.Do(channel.Missing{Sub: t.Sub, Positions: missing, Cause: err})
		// Nothing may follow a hole that the channel does not excuse.
		t.halted = !s.stillSubscribed(t.Sub)
	}
}

// advance moves past n positions of the first range.
func (t *transfer) advance(n int) {
	t.Positions[0].From += message.Position(n)
	if t.Positions[0].Len() == 0 {
		t.Positions = t.Positions[1:]
	}
	if t.Number != 0 {
		t.Number += uint64(n)
	}
}

func (t *transfer) send(chunk message.Chunk) {
	t.read += len(chunk.Messages)
	t.Select(chunk, &t.skipped, t.emit)
}

// emit sends messages from the first of the ranges that are still to go.
func (t *transfer) emit(chunk message.Chunk) {
	d := Delivery{Sub: t.Sub, Chunk: chunk, Deliveries: t.Deliveries}
	if t.Number != 0 {
		d.Number = t.Number + uint64(chunk.First-t.Positions[0].From)
	}
	t.sent += len(chunk.Messages)
	t.session.sink.Messages(d)
}
