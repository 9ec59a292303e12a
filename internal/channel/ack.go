package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/message"
)

func (cmd Ack) handle(c *Channel, s *Session) {
	m := s.members[cmd.Sub]
	if m == nil {
		return
	}
	m.heard = c.now
	settled := c.letGo(m, cmd.Positions)
	count := settled.Len()
	c.counters.Acknowledged += uint64(count)
	if count > 0 && !m.acksGaps && m.durable != nil && m.durable.informed == m {
		c.ackGapsBefore(m, settled.End()-1)
	}
	d := m.feed.durable
	if d == nil {
		m.feed.forget(settled)
		return
	}
	if count < cmd.Positions.Len() {
		settled = settled.Union(c.deliveredEarlier(d, s.logon.Name, slices.Clone(cmd.Positions)))
	}
	c.move(d, moveSettled, settled)
	c.wake(m.feed)
}

// deliveredEarlier returns those of some positions that a name may acknowledge
// without holding them. Who was given what is not recorded, so a message from before
// the channel started passes if it may have been delivered to anyone.
func (c *Channel) deliveredEarlier(d *durable, name string, positions message.Ranges) message.Ranges {
	limit := max(d.cursor, c.headAtStart)
	if d.typ == Shared {
		limit = d.sent
	}
	// A range that takes in messages which nobody has seen is no list of deliveries.
	positions = slices.DeleteFunc(positions, func(r message.Range) bool { return r.To > limit })
	if d.typ != Shared {
		return positions
	}
	pending := d.owed.Within(positions...).Union(d.dead.Within(positions...))
	if name == "" { // the edge vouches for the delivery, as HTTP does with a receipt
		return pending
	}
	var earlier message.Ranges
	for p := range pending.All() {
		if p < d.returned.sentAtStart || slices.Contains(d.returned.holders[p], name) {
			earlier = earlier.AddOne(p)
		}
	}
	for _, other := range c.holders[name] { // HTTP's requests share a name
		for _, m := range other.members {
			if m.durable == d {
				_, held := slices.Clone(pending).Remove(m.held)
				earlier = earlier.Union(held)
			}
		}
	}
	return earlier
}
