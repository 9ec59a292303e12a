package broker

import (
	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// flushBytes is how much leaves in one write.
const flushBytes = 256 << 10

// A sendQueue is what waits to be written to one connection. Messages wait as
// positions, so a slow reader costs no more than its window. Answers go first,
// then the subscriptions take turns. The session's mu guards it.
type sendQueue struct {
	answers []channel.Event
	subs    map[channel.SubID]*subQueue
	ready   []*subQueue
	short   *shortage // nil until there is one

	writing bool // some goroutine has the Sink; there is none while all is quiet
	closed  bool // Closed has been posted
}

// Post queues an event. It never blocks.
func (s *Session) Post(event channel.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue(event)
	s.startWriter()
}

// queue adds an event to what waits. The caller holds mu.
func (s *Session) queue(event channel.Event) {
	if s.closed {
		return
	}
	if e, ok := event.(channel.SubscriptionEvent); ok {
		s.enqueue(e)
	} else {
		s.answer(event)
	}
}

func (s *Session) answer(event channel.Event) {
	switch e := event.(type) {
	case channel.Published:
		if s.extendLastAnswer(e) {
			return
		}
	case channel.Subscribed:
		if e.Err != nil {
			s.dropSub(e.Sub)
		} else {
			s.subQueue(e.Sub).confirmed = true
		}
	case channel.Left:
		s.dropSub(e.Sub)
	case channel.Ended:
		s.dropSub(e.Sub)
	case channel.Closed:
		s.closed = true
		for sub := range s.subs {
			s.dropSub(sub)
		}
		if s.life != nil {
			s.life.end()
		}
		s.sink.Interrupt()
	}
	s.answers = append(s.answers, event)
	_, bytes := answerBytes(event)
	s.countAnswers(bytes)
}

func (s *Session) extendLastAnswer(e channel.Published) bool {
	if len(s.answers) == 0 || e.Err != nil || e.First == 0 {
		return false
	}
	last, ok := s.answers[len(s.answers)-1].(channel.Published)
	ok = ok && last.Err == nil && last.Duplicate == e.Duplicate && last.First+uint64(last.Count) == e.First
	if ok {
		last.Count += e.Count
		s.answers[len(s.answers)-1] = last
	}
	return ok
}

// startWriter starts a goroutine if there is work and none. The caller holds mu.
func (s *Session) startWriter() {
	if !s.writing && (len(s.answers) > 0 || len(s.ready) > 0) {
		s.writing = true
		go s.writeAll()
	}
}

// writeAll writes until nothing waits. The caller has the Sink.
func (s *Session) writeAll() {
	for s.write(false) {
	}
}

// claimWriter takes the Sink for the connection's reader, if nobody has it. A
// session with subscriptions is left alone: its socket may be full, and a reader
// that blocked there would never see the acknowledgements that could empty it.
func (s *Session) claimWriter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	claimed := !s.writing && len(s.subs) == 0
	s.writing = s.writing || claimed
	return claimed
}

// writeOwnAnswers follows claimWriter. It writes once, and leaves any more to a
// goroutine.
func (s *Session) writeOwnAnswers() {
	if s.write(true) {
		s.mu.Lock()
		s.writing = false
		s.startWriter()
		s.mu.Unlock()
	}
}

// write makes one pass over what waits. It reports false if there was nothing,
// and the caller no longer has the Sink, or if the session is over. The connection's
// reader writes only a few answers, which are unlikely to block it.
func (s *Session) write(byReader bool) bool {
	s.mu.Lock()
	if byReader && (len(s.subs) > 0 || s.unread.bytes > budget.Allowance) {
		s.mu.Unlock()
		return true
	}
	answers, ready, grant, last := s.answers, s.ready, s.takeGrant(), s.closed
	s.answers, s.ready = nil, nil
	s.writing = len(answers) > 0 || len(ready) > 0
	busy := s.writing
	s.mu.Unlock()
	if !busy {
		return false
	}
	out := buffered{budget: s.budget()}
	s.writeAnswers(answers, &out)
	if grant != nil {
		s.flush(&out)
		out.grant = grant
	}
	read := 0
	for _, q := range ready {
		read += s.pump(q, &out)
		if read >= flushBytes || out.full && out.bytes > 0 {
			s.flush(&out)
			read = 0
		}
	}
	s.flush(&out)
	if last && s.engine != nil {
		s.releaseAnswers()
		s.engine.forget(s)
	}
	return !last
}

func (s *Session) writeAnswers(answers []channel.Event, out *buffered) {
	for i, event := range answers {
		body, rest := answerBytes(event)
		if out.bytes > 0 && (out.bytes >= flushBytes || !out.fits(body+rest)) {
			s.flush(out)
		}
		s.sink.Event(s.forSink(event))
		answers[i] = nil
		out.bytes, out.answers = out.bytes+body+rest, out.answers+body+rest
	}
	if !out.fits(0) {
		s.flush(out)
	}
}

func (s *Session) flush(out *buffered) {
	if s.uncommitted.Load() {
		s.uncommitted.Store(false)
		s.engine.requestCommit()
	}
	err := s.sink.Flush()
	if out.answers > 0 {
		s.mu.Lock()
		s.countAnswers(-out.answers)
		s.mu.Unlock()
	}
	out.release()
	if err != nil {
		s.Close(fault.From(err, fault.Disconnected))
	} else if s.uncommitted.Swap(false) {
		s.engine.requestCommit()
	}
}
