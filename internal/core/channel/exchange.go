package channel

import (
	"maps"
	"math"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// set returns the IDs up to a highest one.
func (runs IDRuns) set(highest int) message.Ranges {
	ranges := make([]message.Range, 0, len(runs))
	for _, run := range runs {
		first := int(run.First)
		ranges = append(ranges, numberRange(uint64(max(1, first)), uint64(min(first+max(0, min(run.Count, highest)), highest+1))))
	}
	return message.JoinRanges(ranges)
}

// idsOf returns the IDs of a stream's numbers, in their order.
func idsOf(numbers message.Ranges) (ids IDRuns) {
	for _, r := range numbers {
		for r.From < r.To {
			first := StreamID(uint64(r.From))
			count := min(r.Len(), StreamIDs+1-int(first))
			ids, r.From = append(ids, IDRun{first, count}), r.From+message.Position(count)
		}
	}
	return ids
}

// numbersOf returns the numbers that IDs may stand for, among those that may have been sent.
func (t *topicSession) numbersOf(ids IDRuns) (numbers message.Ranges) {
	set, lowest := ids.set(StreamIDs), t.lowest()
	base := message.Position((lowest - 1) / StreamIDs * StreamIDs)
	for _, offset := range [...]message.Position{base, base + StreamIDs} {
		for _, r := range set {
			numbers = numbers.Add(message.Range{From: offset + r.From, To: offset + r.To})
		}
	}
	return numbers.Within(numberRange(lowest, max(lowest, t.mayHaveSent, t.conn.sentTo)))
}

func (cmd ConfirmDeliveries) handle(c *Channel, s *Session) {
	if t := c.topicSessionOf(s); t != nil {
		c.confirm(t, t.open.Within(t.numbersOf(cmd.IDs)...))
	}
}

// confirm must be on disk before the client hears of it. Once the client has forgotten an ID,
// it would take the message for a new one.
func (c *Channel) confirm(t *topicSession, numbers message.Ranges) {
	if len(numbers) > 0 {
		c.recordFor(t, &deliveriesFinished{t.key, numbers, false}, true)
		c.send(t.conn.session, DeliveriesConfirmed{idsOf(numbers)})
	}
}

func (cmd CompleteDeliveries) handle(c *Channel, s *Session) {
	if t := c.topicSessionOf(s); t != nil {
		numbers := t.numbersOf(cmd.IDs)
		c.counters.Acknowledged += uint64(c.releaseNumbers(t, numbers))
		c.complete(t, t.open.Within(numbers...).Union(t.confirmed.Within(numbers...)))
	}
}

func (cmd CompleteConfirmed) handle(c *Channel, s *Session) {
	t := c.topicSessionOf(s)
	if t == nil {
		return
	}
	if t.outOfStep && t.conn.releasedAll && cmd.IDs.set(StreamIDs).Contains(StreamIDs) {
		status := t.topicStatus
		status.outOfStep = false
		c.recordSync(&topicStatusSet{t.key, status})
	}
	numbers := t.confirmed.Within(t.numbersOf(cmd.IDs)...)
	c.counters.Acknowledged += uint64(c.releaseNumbers(t, numbers))
	c.complete(t, numbers)
}

func (cmd DropOversized) handle(c *Channel, s *Session) {
	t := c.topicSessionOf(s)
	if t == nil || t.backlog == nil {
		return
	}
	numbers := t.open.Within(t.numbersOf(cmd.IDs)...)
	var owed message.Ranges
	for run := range t.runsOf(numbers) {
		if run.retainedFor == nil && t.backlog.durable != nil {
			owed = owed.Add(run.positions)
		}
	}
	if len(owed) > 0 {
		c.drop(t.backlog.durable, LostToSize, owed)
	}
	if others := numbers.Len() - owed.Len(); others > 0 { // retained, or of a session without a durable
		c.counters.lost(LostToSize, others)
	}
	c.abandon(t, numbers)
}

// releaseAllIDs has a client forget the IDs that it may hold from a part of the log that is
// gone, or it would take new messages with those for duplicates. It reports whether it has.
// The client answers in order, so new messages need not wait for that.
func (c *Channel) releaseAllIDs(t *topicSession) bool {
	if !t.outOfStep || !t.exact || t.conn.releasedAll {
		return false
	}
	t.conn.releasedAll = true
	c.send(t.conn.session, DeliveriesConfirmed{IDRuns{{1, StreamIDs}}})
	return true
}

// complete needs no sync: an ID is used again only after a later record that has one.
func (c *Channel) complete(t *topicSession, numbers message.Ranges) {
	if len(numbers) == 0 {
		return
	}
	c.recordFor(t, &deliveriesFinished{t.key, numbers, true}, false)
	c.hasAcks = c.hasAcks || t.lasting
	if m := t.conn.session.members[StreamSub]; m != nil {
		c.schedule(m)
	}
}

// releaseNumbers frees their room in the window, and returns how many had any.
func (c *Channel) releaseNumbers(t *topicSession, numbers message.Ranges) int {
	if m := t.conn.session.members[StreamSub]; m != nil {
		return c.releaseWindow(m, numbers).Len()
	}
	return 0
}

func (cmd PublishOnce) handle(c *Channel, s *Session) {
	t, p, first := c.topicSessionOf(s), cmd.Publish, uint64(cmd.FirstID)
	if t == nil || p.count == 0 && !p.malformed {
		return
	}
	if p.malformed || first == 0 || first+uint64(p.count) > math.MaxUint16+1 {
		c.Logoff(s, fault.New(fault.Protocol, "malformed publish: bad framing, or an identifier outside 1 to 65535"))
		return
	}
	if !p.byOp && s.refusalUnseen {
		return
	}
	count, duplicate := p.validated, false
	if inUse := t.inUse.Within(numberRange(first, first+uint64(count))); len(inUse) > 0 {
		count = int(uint64(inUse[0].From) - first)
		if count == 0 {
			count, duplicate = inUse[0].Len(), true
		}
	}
	outcome := Published{First: p.first, Count: count, Duplicate: true}
	if duplicate {
		c.recordLazy(&duplicatesCounted{s.name.key, uint64(count)})
	} else {
		outcome = c.publishSome(s, p.head(count))
	}
	if !duplicate && outcome.Err == nil {
		stored := message.Ranges{numberRange(first, first+uint64(outcome.Count))}
		c.recordFor(t, &idsChanged{t.key, stored, true}, true)
	}
	c.answerPublish(s, outcome, p.OnRefusal)
	if s.ended {
		return
	}
	if rest := p.skip(outcome.Count); rest.count > 0 {
		c.unfinished = func() Command {
			return PublishOnce{rest.resume().(Publish), cmd.FirstID + ExchangeID(outcome.Count)}
		}
	}
}

// head returns p's first n messages, which must have been validated.
func (p Publish) head(n int) Publish {
	if n < p.count {
		p.messages, _ = p.messages.Cut(n)
		p.count, p.validated = n, n
	}
	return p
}

// The release must be on disk before the client hears of it. It then uses the ID for a
// new message, which a restarted channel would take for a duplicate.
func (cmd ReleaseIDs) handle(c *Channel, s *Session) {
	t := c.topicSessionOf(s)
	if t == nil {
		return
	}
	ids := cmd.IDs.set(math.MaxUint16)
	unknown, inUse := ids.Remove(t.inUse.Within(ids...))
	if len(inUse) > 0 {
		c.recordFor(t, &idsChanged{t.key, inUse, false}, true)
	}
	c.send(s, IDsReleased{slices.Clone(cmd.IDs), unknown})
}

// forgetIDsInUse follows a restore or a salvage. Their release may be in the part of the log
// that is gone, and storing a resend twice is better than dropping a new message. The
// IDs that clients hold are left to releaseAllIDs.
func (c *Channel) forgetIDsInUse() {
	for _, key := range slices.Sorted(maps.Keys(c.topics.sessions)) {
		t := c.topics.sessions[key]
		if len(t.inUse) > 0 {
			c.recordFor(t, &idsChanged{key, slices.Clone(t.inUse), false}, true)
		}
		if status := t.topicStatus; t.lasting {
			status.outOfStep = true
			c.recordSync(&topicStatusSet{key, status})
		}
	}
}

// idsChanged starts the use of IDs, in the batch of their messages, or ends it.
type idsChanged struct {
	key   string
	ids   message.Ranges
	inUse bool
}

func (*idsChanged) kind() recordKind { return kindIDsChanged }
func (r *idsChanged) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	r.ids.Code(c)
	codec.Bool(c, &r.inUse)
}

func (r *idsChanged) apply(c *Channel) {
	switch t := c.changeTopicSession(r.key); {
	case t == nil:
	case r.inUse:
		t.inUse = t.inUse.Union(r.ids)
	default:
		t.inUse, _ = t.inUse.Remove(r.ids)
	}
}
