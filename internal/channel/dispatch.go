package channel

import (
	"math"

	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
)

// dispatch hands out the messages of every feed that something has happened to.
func (c *Channel) dispatch() {
	if c.open.Batch.Count > 0 {
		for f := range c.eager {
			c.wake(f)
		}
	}
	for i := 0; i < len(c.awake); i++ { //nolint:intrange // serving one feed may wake another
		f := c.awake[i]
		c.catchUp(f)
		if d := f.durable; d != nil {
			c.serveDurable(d)
		} else if len(f.members) > 0 {
			c.servePrivate(f.members[0])
		}
		f.awake = false
	}
	clear(c.awake)
	c.awake = c.awake[:0]
}

func (c *Channel) serveDurable(d *durable) {
	c.tellGap(d)
	switch {
	case len(d.members) == 0:
	case d.typ == Shared:
		c.share(d)
	default:
		c.serve(d.members[0])
	}
	// What subscribers hold is theirs already, so the bound is on what waits.
	if d.dropsOldest() {
		c.dropOldest(d, d.owed.Len()-d.holding-d.policy.MaxMessages)
	}
}

func (c *Channel) servePrivate(m *member) {
	if m.durable != nil {
		c.tellGap(m.durable)
	}
	c.serve(m)
}

// serve fills the window of a feed's only member.
func (c *Channel) serve(m *member) {
	before := m.holding
	for _, below := range [...]message.Position{m.history, posset.End} {
		for below > 0 {
			positions, _ := m.feed.take(m.room(), below)
			if len(positions) == 0 {
				break
			}
			c.give(m, positions, 0)
		}
		if m.snapshot && !m.feed.waits(m.history) {
			m.snapshot = false
			c.tell(m.session, SnapshotEnd{m.sub})
		}
	}
	m.queueForRoom(m.holding > before)
}

// waits reports whether a message below a position waits to be handed out.
func (f *feed) waits(below message.Position) bool {
	positions, _ := f.waiting(1, below)
	return len(positions) > 0
}

// queueForRoom has m woken when its session's window, if that is full, opens.
func (m *member) queueForRoom(served bool) {
	s := m.session
	if s.logon.Window == 0 || s.held < s.logon.Window || m.starved {
		return
	}
	list := &s.starved[0]
	if served {
		list = &s.starved[1]
	}
	m.starved, *list = true, append(*list, m)
}

func (c *Channel) give(m *member, positions message.Ranges, deliveries int) {
	s, n := m.session, positions.Len()
	if m.holding == 0 {
		m.heard = c.now
	}
	m.held, m.holding, s.held = m.held.Union(positions), m.holding+n, s.held+n
	m.feed.holding += n
	c.counters.Delivered += uint64(n)
	e := Deliver{Sub: m.sub, Positions: positions, Deliveries: deliveries}
	if positions[0].From < m.history {
		e.Filter = m.filter
	}
	if s.logon.Protocol == EFTL {
		e.Number = c.numberEvents(s.name, n)
	}
	c.tell(s, e)
}

// everything is a count that bounds nothing.
const everything = math.MaxInt
