package channel

import (
	"math"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A dispatcher hands a backlog's messages to members. There is one for each type of
// durable, and one for subscriptions without a durable. None of its state is recorded
// but a last-value durable's keys.
type dispatcher interface {
	// schedule says that m may have gained room.
	schedule(m *member)
	// dispatch fills the windows of f's members.
	dispatch(c *Channel, f *backlog)
	// acknowledge settles what m held, which has left its window, and whatever else of
	// named it has a right to.
	acknowledge(c *Channel, m *member, held, named message.Ranges)
	// release takes messages back that m has not handled.
	release(c *Channel, m *member, r Release)
	// detach takes m out with all that it holds. With blame, that counts as failed deliveries.
	detach(c *Channel, m *member, blame bool)
}

// A durableDispatcher is the dispatcher of one durable.
type durableDispatcher interface {
	dispatcher
	// attach gives m a backlog. Keys is the call's entry for a last-value key.
	attach(c *Channel, m *member, keys *match.Matcher)
	subscribers() []*member
	// cameBack returns the first n messages below a position that have been handed out
	// and that nobody holds now.
	cameBack(n int, below message.Position) message.Ranges
	// retrying returns how many of those wait for a time.
	retrying() int

	// start follows the loading of the durable, and policyChanged a new policy.
	start(c *Channel)
	policyChanged(c *Channel)
	// moved follows a record that has taken messages out of the durable.
	moved(c *Channel, how move, positions message.Ranges)
}

// newDispatcher returns the dispatcher for a durable's type.
func newDispatcher(d *durable) durableDispatcher {
	switch d.typ {
	case api.Shared:
		if d.keyField != "" {
			return newKeyedDispatcher(d)
		}
		return newSharedDispatcher(d)
	case api.LastValue:
		return d.values
	}
	return standardDispatcher{d}
}

// backlogsPerBatch bounds the backlogs that one EndBatch serves. The channel is Busy while more wait.
const backlogsPerBatch = 1024

// dispatch hands out the messages of the backlogs that something has happened to.
func (c *Channel) dispatch() {
	if c.open.Batch.Count > 0 {
		for b := range c.wakeOnBatch {
			c.wake(b)
		}
	}
	served := 0
	var unfinished []*backlog
	for ; served < min(len(c.awake), backlogsPerBatch); served++ { // serving one backlog may wake another
		b := c.awake[served]
		c.catchUp(b)
		if d := b.durable; d != nil {
			c.serveDurable(d)
			if pool := d.pooled(); pool != nil && pool.hasMore {
				pool.hasMore, unfinished = false, append(unfinished, b)
			}
		} else if len(b.members) > 0 {
			b.members[0].dispatcher.dispatch(c, b)
		}
		b.awake = false
	}
	c.awake = slices.Delete(c.awake, 0, served)
	for _, b := range unfinished {
		c.wake(b)
	}
}

func (c *Channel) serveDurable(d *durable) {
	c.sendGap(d)
	if len(d.members) > 0 && !d.lacksHistory() {
		d.dispatcher.dispatch(c, &d.backlog)
	}
	// What subscribers hold is theirs already, so the bound is on what waits.
	if d.dropsOldest() {
		c.dropOldest(d, d.owed.Len()-d.holding-d.policy.MaxMessages)
	}
}

// serve fills the window of a backlog's only member.
func (c *Channel) serve(m *member) {
	before := m.holding
	for _, below := range [...]message.Position{m.filterBelow, posset.End} {
		for below > 0 {
			positions, _ := m.backlog.take(m.freeWindow(), below)
			if len(positions) == 0 {
				break
			}
			c.give(m, positions, 0)
		}
		if m.snapshot && !m.backlog.waits(m.filterBelow) {
			m.snapshot = false
			c.send(m.session, SnapshotEnd{m.sub})
		}
	}
	m.queueForWindow(m.holding > before)
}

// waits reports whether a message below a position waits to be handed out.
func (b *backlog) waits(below message.Position) bool {
	positions, _ := b.waiting(1, below)
	return len(positions) > 0
}

// queueForWindow has m woken when its session's window, if that is full, opens.
func (m *member) queueForWindow(served bool) {
	s := m.session
	if s.logon.Window == 0 || s.held < s.logon.Window || m.starved {
		return
	}
	if s.starved == nil {
		s.starved = new([2][]*member)
	}
	list := &s.starved[0]
	if served {
		list = &s.starved[1]
	}
	m.starved, *list = true, append(*list, m)
}

func (c *Channel) give(m *member, positions message.Ranges, deliveries int) {
	c.send(m.session, c.handOut(m, positions, deliveries))
}

// handOut puts messages in a member's window, and returns the event for them.
func (c *Channel) handOut(m *member, positions message.Ranges, deliveries int) Deliver {
	s, n := m.session, positions.Len()
	m.held, m.holding, s.held = m.held.Union(positions), m.holding+n, s.held+n
	m.backlog.holding += n
	c.counters.Delivered += uint64(n)
	if m.pool != nil {
		m.pool.entered(c, m, positions)
	}
	e := Deliver{Sub: m.sub, Positions: positions, Deliveries: deliveries, reader: c.readerOf(m)}
	if positions[0].From < m.filterBelow {
		e.Filter = m.filter
	}
	if s.logon.Protocol.NumbersDeliveries {
		e.Number = c.numberEvents(s.name, n)
	}
	return e
}

// everything is a count that bounds nothing.
const everything = math.MaxInt
