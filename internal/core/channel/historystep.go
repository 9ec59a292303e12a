package channel

import (
	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A historyStep reads a part of a durable's history, without the lock.
type historyStep struct {
	env      Env
	first    bool // of its caller's
	state    rewinding
	matcher  *match.Matcher
	keyField string // of a last-value durable
	now      int64

	found historyFound
	err   error
}

const (
	historyPerStep      = 16 << 10 // messages that are selected
	historyBytesPerStep = 64 << 20
)

func (c *Channel) nextHistoryStep(d *durable, first bool) *historyStep {
	step := &historyStep{env: c.env, first: first, state: d.rewinding, matcher: d.matcher, now: c.now.UnixMicro()}
	step.found.id = d.id
	if d.typ == api.LastValue {
		step.keyField = d.keyField
	}
	return step
}

func (s *historyStep) read() {
	if s.first || s.env.Log.Head() < s.state.history.To {
		s.env.Log.AwaitCommit()
		s.env.Log.AwaitCompaction() // the next one keeps the range
	}
	floor, _ := s.env.History.Floor()
	wanted, found := s.state.history, &s.found
	if floor > wanted.From && s.first {
		// The log keeps the range though its floor moves on, so only what is absent is lost.
		wanted.From = s.firstPresent(wanted)
		found.lost = uint64(wanted.From - s.state.history.From)
	}
	found.upTo = wanted.To
	if s.matcher == nil && s.keyField == "" && floor <= s.state.history.From {
		found.positions = found.positions.Add(wanted)
		return
	}
	bytes, selected := 0, 0
	s.err = s.env.Log.Read(message.Ranges{}.Add(wanted), func(chunk message.Chunk) bool {
		selected += s.pick(chunk)
		bytes += len(chunk.Messages)
		more := selected < historyPerStep && bytes < historyBytesPerStep
		if !more {
			found.upTo = chunk.Range().To
		}
		return more
	})
}

func (s *historyStep) firstPresent(within message.Range) message.Position {
	first := within.To
	_ = s.env.Log.Read(message.Ranges{within}, func(chunk message.Chunk) bool { // the read that follows meets any error
		first = chunk.First
		return false
	})
	return first
}

// pick adds the messages of a chunk that the durable would have collected, and returns how many.
func (s *historyStep) pick(chunk message.Chunk) (picked int) {
	found := &s.found
	for p, m := range chunk.All() {
		if !s.matcher.Match(m) {
			continue
		}
		ended := m.Expired(chunk.Time, s.now)
		if s.keyField != "" {
			ended = ended || isDelete(m)
			key, ok := match.KeyOf(m, s.keyField)
			if !ok || s.state.deletesOnly && !ended {
				continue
			}
			found.values = append(found.values, foundValue{key, ended})
		} else if ended {
			continue
		}
		found.positions, found.bytes = found.positions.AddOne(p), found.bytes+uint64(len(m.Body)+len(m.Envelope))
		picked++
	}
	return picked
}
