package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A lot is read without the lock, and then entered under it.
const (
	lotValues = 2048
	lotBytes  = 1 << 20
)

// Scan asks the driver to find the values that are in a new view, since the channel has only
// their positions. Until NextLot returns nil, the driver reads each lot and gives it back as a
// command. Edges never see this event.
//
// Nothing is sent meanwhile, and updates take the place of what they replace. So the snapshot
// is that of the moment at which the scan ends, and the channel knows exactly what is in it.
// Subscribed waits for that moment, so what a client publishes after it comes as a change.
type Scan struct{ Sub SubID }

func (Scan) event() {}

// Subscription returns the subscription.
func (e Scan) Subscription() SubID { return e.Sub }

// A scan is the values that a view has yet to be held against.
type scan struct {
	among *posset.Set
	rest  message.Range

	answer      Subscribed
	ignoresGaps bool // the member's own setting; no Gap may precede the answer
}

// answerSubscribe sends the answer to a call, or leaves that to the end of its view's scan.
func (c *Channel) answerSubscribe(s *Session, answer Subscribed) {
	if m := s.members[answer.Sub]; answer.Err == nil && m != nil && m.view() != nil {
		answer.Matcher = m.view().scan.answer.Matcher
		m.view().scan.answer = answer
		c.send(s, Scan{answer.Sub})
		return
	}
	c.send(s, answer)
}

// newScan narrows a scan to the keys that one of the matchers names, if any does.
func (v *lastValues) newScan(c *Channel, matchers ...*match.Matcher) scan {
	all := message.Range{From: 1, To: c.head}
	for _, m := range matchers {
		if values, named := v.valuesOf(m); named {
			return scan{among: &values, rest: all}
		}
	}
	return scan{among: &v.durable.owed, rest: all}
}

// A Lot is some of the values that a Scan is for.
type Lot struct {
	sub       SubID
	filter    *match.Matcher
	positions message.Ranges

	// Read sets these.
	passed  []message.Position
	missing message.Ranges
	err     error
	end     message.Position
}

// NextLot returns the next values to read for a Scan, or nil once there are none.
func (c *Channel) NextLot(s *Session, e Scan) *Lot {
	m := s.members[e.Sub]
	if m == nil {
		return nil
	}
	v := m.view()
	if positions := v.scan.among.First(lotValues, v.scan.rest); len(positions) > 0 {
		return &Lot{sub: e.Sub, filter: v.filter, positions: positions}
	}
	m.backlog.owed, v.waiting, v.entering = v.waiting, posset.Set{}, posset.Set{}
	c.send(s, v.scan.answer)
	m.ignoresGaps = v.scan.ignoresGaps
	v.phase, v.snapshotBelow, v.scan = viewSnapshot, c.head, scan{}
	c.schedule(m)
	return nil
}

// Read finds the values that pass. It may be called while the channel is in use. The
// function reads the log, and skips what that does not have.
func (l *Lot) Read(read func(want message.Ranges, visit func(message.Chunk) bool) error) {
	l.end = l.positions.End()
	if l.filter == nil {
		l.passed = slices.AppendSeq(make([]message.Position, 0, lotValues), l.positions.All())
		return
	}
	var found message.Ranges
	bytes := 0
	l.err = read(l.positions, func(chunk message.Chunk) bool {
		for p, m := range chunk.All() {
			if l.filter.Match(m) {
				l.passed = append(l.passed, p)
			}
		}
		found, bytes = found.Add(chunk.Range()), bytes+len(chunk.Messages)
		return bytes < lotBytes
	})
	if bytes >= lotBytes {
		l.end = found.End()
	}
	l.missing, _ = l.positions.First(everything, l.end).Remove(found)
}

// A value that has been replaced or dropped since the lot was made counts for nothing.
func (l *Lot) handle(c *Channel, s *Session) {
	m := s.members[l.sub]
	if m == nil {
		return
	}
	v, owed := m.view(), &m.durable.owed
	if l.err != nil || len(owed.Within(l.missing...)) > 0 {
		Missing{Sub: l.sub, Positions: l.missing.Add(message.Only(l.end - 1)), Cause: l.err}.handle(c, s)
		return
	}
	var current message.Ranges
	for _, p := range l.passed {
		if owed.Contains(p) {
			v.set.holders.add(p, v)
			current = current.AddOne(p)
		}
	}
	v.waiting.Add(current...)
	v.entering.Add(current...)
	v.scan.rest.From = l.end
}
