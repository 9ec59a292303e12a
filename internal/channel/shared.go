package channel

import (
	"container/list"
	"slices"

	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
)

// share deals a shared durable's messages to its members, in turn and evenly.
func (c *Channel) share(d *durable) {
	if c.redeliver(d) {
		c.deal(d)
	}
}

func (m *member) joinLine() {
	if d := m.feed.durable; d != nil && d.typ == Shared && m.turn == nil && !m.detached {
		if d.line == nil {
			d.line = list.New()
		}
		m.turn = d.line.PushBack(m)
	}
}

func (m *member) leaveLine() {
	if m.turn != nil {
		m.durable.line.Remove(m.turn)
		m.turn = nil
	}
}

// nextMember returns the first member in line that has room and fits, or nil.
func (d *durable) nextMember(fits func(*member) bool) *member {
	for e := d.line.Front(); e != nil; {
		m := e.Value.(*member)
		if e = e.Next(); m.room() == 0 {
			m.endTurn()
		} else if fits(m) {
			return m
		}
	}
	return nil
}

// endTurn sends m to the back of the line, or out of it if it has no room.
func (m *member) endTurn() {
	if m.room() > 0 {
		m.durable.line.MoveToBack(m.turn)
		return
	}
	m.leaveLine()
	m.queueForRoom(m.holding > 0)
}

func anyMember(*member) bool    { return true }
func idleMember(m *member) bool { return m.holding == 0 }

// deal hands out messages that have never been delivered.
func (c *Channel) deal(d *durable) {
	before := d.cursor
	left, takers := d.owed.Len()-d.holding, 0
	for m := d.nextMember(anyMember); m != nil; m = d.nextMember(anyMember) {
		if takers = min(takers, d.line.Len()); takers == 0 {
			takers = d.line.Len()
		}
		// Members may hold messages that are no longer owed, so left can be too low.
		positions, _ := d.take(min(m.room(), max(1, (left+takers-1)/takers)), posset.End)
		if len(positions) == 0 {
			break
		}
		left, takers = left-positions.Len(), takers-1
		c.give(m, positions, 1)
		m.endTurn()
	}
	if d.cursor > before {
		c.emit(&handedOut{d.id, d.cursor})
	}
}

// redeliver hands out the messages that came back, and reports whether none is
// left. A message on its last try goes to a member that holds nothing else: a
// worker that dies takes its whole window with it, and only a message that
// fails alone is known to be the cause. Until some member is free for it,
// nothing newer is handed out.
func (c *Channel) redeliver(d *durable) bool {
	for len(d.retry) > 0 {
		count := d.deliveries(d.retry[0].From)
		lastTry := d.policy.MaxDeliveries > 0 && count > 0 && count+1 >= d.policy.MaxDeliveries
		fits := anyMember
		if lastTry {
			fits = idleMember
		}
		m := d.nextMember(fits)
		if m == nil {
			return false
		}
		n := 1
		if !lastTry {
			n = d.alike(count, min(m.room(), maxRedeal))
		}
		positions, _ := d.take(n, posset.End)
		c.move(d, moveRedelivered, positions)
		c.give(m, positions, count+1)
		m.suspect = lastTry
		m.endTurn()
	}
	return true
}

// maxRedeal is how many returned messages one member gets in a turn.
const maxRedeal = 16

// alike returns how many returned messages in a row, up to most, have been
// delivered count times.
func (d *durable) alike(count, most int) (n int) {
	for p := range d.retry.All() {
		if n == most || d.deliveries(p) != count {
			break
		}
		n++
	}
	return n
}

// parkIfSpent makes a dead letter of a message that has just failed alone.
func (c *Channel) parkIfSpent(d *durable, p message.Position) {
	if count := d.deliveries(p); d.policy.MaxDeliveries > 0 && count >= d.policy.MaxDeliveries {
		c.move(d, moveParked, message.Ranges{}.AddOne(p))
		c.env.Logger.Warn("message parked as a dead letter", "durable", d.fullName(), "position", p, "deliveries", count)
	}
}

// reclaim takes messages back from members that have been silent for too long.
func (c *Channel) reclaim(d *durable) {
	for _, m := range d.members {
		if m.holding > 0 && c.now.Sub(m.heard) >= d.policy.AckWait {
			c.giveBack(m, slices.Clone(m.held), true)
			m.probed = true
			c.tell(m.session, Probe{m.sub})
		}
	}
}
