package broker

import (
	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A DirectSink is a Sink to which whoever commits can write short answers, which
// spares each of them a goroutine. Its Event must neither block nor call the session
// for a Result, or for a Published that accepts up to MaxDirectPublishes.
type DirectSink interface {
	Sink
	// TryFlush writes as much as can be written without waiting. If it reports false,
	// Flush is called next.
	TryFlush() bool
}

const (
	// MaxDirectPublishes bounds the publishes that are answered before a TryFlush.
	MaxDirectPublishes = 128
	// maxDirectWrites is how many sessions one goroutine writes to after a commit.
	maxDirectWrites = 256
)

// postAll posts a commit's events. It returns the sessions with short answers, which the
// caller must pass to writeDirectly. Neither blocks.
func postAll(mail []channel.AddressedEvent) (claimed []*Session) {
	for i, envelope := range mail {
		s, ok := envelope.To.(*Session)
		if !ok {
			envelope.To.Post(envelope.Event)
			continue
		}
		isClaimed := s.postAndClaim(envelope.Event)
		if isClaimed && claimed == nil {
			claimed = make([]*Session, 0, min(len(mail)-i, maxDirectWrites))
		}
		if isClaimed {
			claimed = append(claimed, s)
		}
	}
	return claimed
}

// postAndClaim is Post, but takes the Sink for the caller rather than start a goroutine
// for what may be a short answer. It reports whether it has.
func (s *Session) postAndClaim(event channel.Event) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue(event)
	if _, direct := s.sink.(DirectSink); direct && !s.writing && s.hasOnlyShortAnswers() {
		s.writing = true
		return true
	}
	s.startWriter()
	return false
}

// hasOnlyShortAnswers reports whether a DirectSink takes all that waits. The caller holds mu.
func (s *Session) hasOnlyShortAnswers() bool {
	if len(s.answers) == 0 || len(s.ready) > 0 {
		return false
	}
	bytes, publishes := 0, 0
	for _, event := range s.answers {
		switch e := event.(type) {
		case channel.Result:
		case channel.Published:
			if e.Err != nil {
				return false
			}
			publishes += e.Count
		default:
			return false
		}
		body, rest := answerBytes(event)
		bytes += body + rest
	}
	return bytes <= budget.Allowance && publishes <= MaxDirectPublishes
}

func writeDirectly(claimed []*Session) {
	for len(claimed) > maxDirectWrites {
		go writeDirectly(claimed[:maxDirectWrites])
		claimed = claimed[maxDirectWrites:]
	}
	for _, s := range claimed {
		s.writeDirectly()
	}
}

// writeDirectly follows postAndClaim. Whatever would block is left to a goroutine.
func (s *Session) writeDirectly() {
	var answers []channel.Event
	s.mu.Lock()
	if s.hasOnlyShortAnswers() {
		answers, s.answers = s.answers, nil
	}
	s.mu.Unlock()

	bytes := 0
	for _, event := range answers {
		body, rest := answerBytes(event)
		bytes += body + rest
		s.sink.Event(s.forSink(event))
	}
	if len(answers) > 0 && !s.sink.(DirectSink).TryFlush() {
		go func() {
			s.flush(&buffered{answers: bytes})
			s.writeAll()
		}()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.countAnswers(-bytes)
	if s.answers == nil && cap(answers) == 1 { // a client that waits for each answer will need it again
		answers[0], s.answers = nil, answers[:0]
	}
	s.writing = false
	s.startWriter()
}
