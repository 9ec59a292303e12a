package broker

import (
	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/fault"
)

const (
	// maxAnswerBytes bounds the answers that wait for a client that does not read.
	maxAnswerBytes = 64 << 20
	eventOverhead  = 128
	// flushBytes is how much of the subscriptions' messages leaves in one write.
	flushBytes = 256 << 10
)

// An outbox is what waits to be written to one connection. Messages wait as
// positions, so a slow reader costs no more than its window. Answers go first,
// then the subscriptions take turns. The session's mu guards it.
type outbox struct {
	answers     []channel.Event
	answerBytes int
	streams     map[channel.SubID]*stream
	ready       []*stream

	writing bool // some goroutine has the Sink; there is none while all is quiet
	closed  bool // Closed has been posted
}

// Post queues an event. It never blocks.
func (s *Session) Post(event channel.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	if e, ok := event.(channel.StreamEvent); ok {
		s.enqueue(e)
	} else {
		s.answer(event)
	}
	s.startWriter()
}

func (s *Session) answer(event channel.Event) {
	switch e := event.(type) {
	case channel.Published:
		if s.extendLastAnswer(e) {
			return
		}
	case channel.Result:
		s.answerBytes += len(e.Body)
	case channel.Subscribed:
		if e.Err != nil {
			s.dropStream(e.Sub)
		} else {
			s.stream(e.Sub).confirmed = true
		}
	case channel.Left:
		s.dropStream(e.Sub)
	case channel.Ended:
		s.dropStream(e.Sub)
	case channel.Closed:
		s.closed = true
		for sub := range s.streams {
			s.dropStream(sub)
		}
		s.sink.Interrupt()
	}
	s.answers = append(s.answers, event)
	if s.answerBytes += eventOverhead; s.answerBytes > maxAnswerBytes && !s.closed {
		s.answerBytes = 0
		go s.Close(fault.New(fault.TooSlow, "the client does not read its answers"))
	}
}

func (s *Session) extendLastAnswer(e channel.Published) bool {
	if len(s.answers) == 0 || e.Err != nil || e.First == 0 {
		return false
	}
	last, ok := s.answers[len(s.answers)-1].(channel.Published)
	if ok = ok && last.Err == nil && last.Duplicate == e.Duplicate && last.First+uint64(last.Count) == e.First; ok {
		last.Count += e.Count
		s.answers[len(s.answers)-1] = last
	}
	return ok
}

// startWriter starts a goroutine if there is work and none. The caller holds mu.
func (s *Session) startWriter() {
	if !s.writing && (len(s.answers) > 0 || len(s.ready) > 0) {
		s.writing = true
		go func() {
			for s.write() {
			}
		}()
	}
}

// claimWriter takes the Sink for the connection's reader, if nobody has it. A
// session with subscriptions is left alone: its socket may be full, and a reader
// that blocked there would never see the acknowledgements that could empty it.
func (s *Session) claimWriter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	claimed := !s.writing && len(s.streams) == 0
	s.writing = s.writing || claimed
	return claimed
}

// writeOwnAnswers follows claimWriter. It writes once, and leaves any more to a
// goroutine.
func (s *Session) writeOwnAnswers() {
	s.mu.Lock()
	subscribed := len(s.streams) > 0
	s.mu.Unlock()
	if subscribed || s.write() {
		s.mu.Lock()
		s.writing = false
		s.startWriter()
		s.mu.Unlock()
	}
}

// write makes one pass over what waits. It reports false if there was nothing,
// and the caller no longer has the Sink, or if the session is over.
func (s *Session) write() bool {
	s.mu.Lock()
	answers, ready, last := s.answers, s.ready, s.closed
	s.answers, s.ready, s.answerBytes = nil, nil, 0
	s.writing = len(answers) > 0 || len(ready) > 0
	busy := s.writing
	s.mu.Unlock()
	if !busy {
		return false
	}
	for _, event := range answers {
		s.sink.Event(event)
	}
	buffered := 0
	for _, st := range ready {
		if buffered += s.pump(st); buffered >= flushBytes {
			s.flush()
			buffered = 0
		}
	}
	s.flush()
	if last && s.engine != nil {
		s.engine.forget(s)
	}
	return !last
}

func (s *Session) flush() {
	if s.uncommitted.Load() {
		s.uncommitted.Store(false)
		s.engine.kick()
	}
	if err := s.sink.Flush(); err != nil {
		s.Close(fault.From(err, fault.Disconnected))
	} else if s.uncommitted.Swap(false) {
		s.engine.kick()
	}
}
