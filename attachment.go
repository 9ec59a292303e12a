package callsign

import (
	"errors"
	"time"

	"github.com/callsign-mq/callsign/internal/client/receiver"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// This file joins a subscription to the client's present connection.

// lock takes the subscription's lock, and tells the receiver what the loop has done without it.
func (s *Subscription) lock() {
	s.mu.Lock()
	if !s.run.Open() {
		return
	}
	body, advanced := s.receiver.EndRun(&s.run, &s.current.meta)
	if advanced {
		s.current.Body = body
	}
}

// unlock gives up the lock, and sees to it that the server hears what is new. A
// timer does that for a few acknowledgements, so they leave even if the program
// then blocks.
func (s *Subscription) unlock() {
	now := s.receiver.Urgency() > s.scheduled && s.escalate()
	s.mu.Unlock()
	if now {
		s.flush()
	}
}

// escalate acts on a rise in urgency, and reports whether to flush now.
func (s *Subscription) escalate() bool {
	s.scheduled = s.receiver.Urgency()
	if s.scheduled == receiver.Soon {
		s.flushAfter(s.receiver.Delay())
	}
	return s.scheduled == receiver.Now
}

func (s *Subscription) flushAfter(d time.Duration) {
	if s.timer == nil {
		s.timer = time.AfterFunc(d, s.flush)
	} else {
		s.timer.Reset(d)
	}
}

func (s *Subscription) flush() {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	s.schedule()
}

// The methods below need the client's lock, and take the subscription's.

func (s *Subscription) schedule() {
	if l := s.client.link; l != nil {
		l.schedule(s)
		l.wakeWriter()
	}
}

// collect puts the subscription's frames on l, and reports whether a Sync must follow.
func (s *Subscription) collect(l *link) bool {
	s.lock()
	defer s.mu.Unlock()
	if s.ended {
		return false
	}
	emit := func(f wire.Frame) {
		if t, ok := f.(*wire.Transaction); ok {
			s.client.lastOp++
			t.Op = s.client.lastOp
			l.commits[t.Op] = s
		}
		l.put(f)
	}
	sync := s.receiver.Attached() && s.receiver.Collect(emit)
	if !s.receiver.Attached() {
		s.attach(l)
		sync = s.receiver.Collect(emit)
	}
	s.scheduled = receiver.Idle
	if s.receiver.Watchful() {
		s.flushAfter(receiver.ConfirmEvery)
	} else if s.timer != nil {
		s.timer.Stop()
	}
	return sync
}

// attach subscribes on l, where numbers must rise. The caller has both locks.
func (s *Subscription) attach(l *link) {
	if s.id <= l.lastSub {
		delete(l.subs, s.id)
		s.id = s.client.nextSubID()
	}
	l.lastSub, l.subs[s.id] = s.id, s
	s.attaches++
	l.put(s.receiver.Attach(s.id, l.epoch, l.measured))
}

func (c *Client) nextSubID() uint32 {
	c.lastSub++
	return c.lastSub
}

// update applies news from the server. A nil s is a subscription that has ended.
func (s *Subscription) update(apply func(*receiver.Receiver)) {
	if s == nil {
		return
	}
	s.lock()
	if !s.ended {
		apply(s.receiver)
	}
	now := s.receiver.Urgency() > s.scheduled && s.escalate()
	s.mu.Unlock()
	if now {
		s.schedule()
	}
	s.wakeLoop()
}

func (s *Subscription) subscribed(answer *wire.Subscribed) {
	s.update(func(r *receiver.Receiver) {
		r.Subscribed(answer)
		s.keyField = answer.Key
	})
	if answer.Warning != "" {
		s.client.options.logger.Warn(answer.Warning)
	}
	if !s.wasAccepted() {
		s.durable = answer.Durable
		if s.durable != "" {
			s.durableType = answer.DurableType
		}
		close(s.accepted)
	}
}

func (s *Subscription) detach() {
	s.lock()
	s.receiver.Detach()
	over := s.receiver.Leaving() && !s.receiver.AwaitsConfirmation()
	s.mu.Unlock()
	if over {
		s.end(nil)
	}
}

// end ends the subscription for good. A nil why means that it has left as asked.
func (s *Subscription) end(why error) {
	delete(s.client.subs, s)
	delete(s.client.stages, s)
	s.lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	if s.receiver.AwaitsConfirmation() {
		s.closeErr = why
	}
	if !s.receiver.Leaving() || !s.wasAccepted() {
		s.err = why
	}
	s.ended = true
	s.receiver.End()
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.bookmarks != nil {
		s.closeErr = errors.Join(s.closeErr, s.bookmarks.Close())
		s.bookmarks = nil
	}
	close(s.done)
	s.wakeLoop()
}
