package callsign

import (
	"context"
	"iter"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/client/receiver"
)

// Messages returns the loop that reads the subscription. It blocks while there is
// no message, also through reconnects.
//
// The loop ends with no error after Close or Unsubscribe. It ends with an error if
// ctx ends, if the server ends the subscription, or if the client stops. Only a
// [GapError] is not final. After a break or an ended context, Messages may be
// called again; with [AckAuto], that loop starts with the message at which the last
// broke out, unless the program has acknowledged it.
func (s *Subscription) Messages(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) { s.loop(ctx, false, yield) }
}

// Snapshot is like Messages, but ends after the current values of a last-value
// durable. Messages then goes on with the updates. Without Snapshot, Messages
// yields both.
func (s *Subscription) Snapshot(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if s.durableType != LastValue {
			yield(Message{}, fault.New(fault.BadRequest, "only a last-value durable has a snapshot"))
			return
		}
		s.loop(ctx, true, yield)
	}
}

func (s *Subscription) loop(ctx context.Context, snapshot bool, yield func(Message, error) bool) {
	again, err := s.claim()
	if err != nil {
		yield(Message{}, err)
		return
	}
	defer s.unclaim()
	if snapshot && s.snapshotDone || again && !yield(s.current, nil) {
		return
	}
	for handled := again; ; {
		event, err := s.next(ctx, handled)
		handled = event == receiver.Delivered
		switch {
		case handled:
			if !s.yieldRun(ctx, yield) {
				return
			}
		case err != nil:
			if !yield(Message{}, err) || event != receiver.GapFound {
				return
			}
		case event == receiver.SnapshotEnded:
			s.snapshotDone = true
			if snapshot {
				return
			}
		case event == receiver.Over:
			return
		default:
			select {
			case <-s.arrived:
			case <-ctx.Done():
			}
		}
	}
}

// yieldRun yields the current message, and then those of the run that began after it, if any.
func (s *Subscription) yieldRun(ctx context.Context, yield func(Message, error) bool) (more bool) {
	m := s.current
	for taken := true; taken; taken = s.run.Next(&m.meta, &m.Body) {
		if !yield(m, nil) {
			return false
		}
		if !s.inRun || ctx.Err() != nil {
			break
		}
	}
	return true
}

// claim starts a loop, and reports whether the last one left a message unfinished.
func (s *Subscription) claim() (again bool, err error) {
	s.lock()
	defer s.mu.Unlock()
	if s.reading {
		return false, fault.New(fault.BadRequest, "another loop is reading this subscription")
	}
	s.reading, s.releaseFailed = true, false
	return s.mode == AckAuto && !s.receiver.Leaving() && s.receiver.Holds(&s.current.meta), nil
}

func (s *Subscription) unclaim() {
	s.lock()
	defer s.mu.Unlock()
	s.reading = false
}

// next settles the current message if the program has handled it, and takes what
// follows without blocking. A message that it finds becomes the current one.
func (s *Subscription) next(ctx context.Context, handled bool) (receiver.Event, error) {
	s.lock()
	defer s.unlock()
	m := &s.current
	if handled && s.mode == AckAuto && !s.releaseFailed {
		s.receiver.Ack(&m.meta)
	}
	s.releaseFailed = false
	if s.receiver.Leaving() && s.err == nil {
		return receiver.Over, nil
	}
	if err := ctx.Err(); err != nil {
		return receiver.Over, err
	}
	var event receiver.Event
	var body []byte
	if s.view == nil {
		event, body = s.receiver.Next(&m.meta)
	} else {
		event, body = s.view.next(s, &m.meta)
	}
	switch event {
	case receiver.Delivered:
		m.Body, m.sub = body, s
		if s.mode == AckNone {
			s.receiver.Ack(&m.meta)
		}
		s.inRun = s.mode == AckAuto && s.view == nil && s.receiver.BeginRun(&s.run)
	case receiver.GapFound:
		gap := GapError(s.receiver.TakeGap())
		return event, &gap
	case receiver.Malformed:
		return receiver.Over, fault.New(fault.Protocol, "the server sent a malformed message")
	case receiver.Empty:
		return event, s.err
	}
	return event, nil
}
