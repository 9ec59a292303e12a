package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
)

// share deals a shared durable's messages to its members, in turn and evenly.
func (c *Channel) share(d *durable) {
	if c.redeliver(d) {
		c.deal(d)
	}
	for _, m := range d.members {
		m.queueForRoom(m.holding > 0)
	}
}

// nextMember returns the next member in turn that fits, or nil.
func (d *durable) nextMember(fits func(*member) bool) *member {
	for range d.members {
		d.turn = (d.turn + 1) % len(d.members)
		if m := d.members[d.turn]; m.room() > 0 && fits(m) {
			return m
		}
	}
	return nil
}

func anyMember(*member) bool    { return true }
func idleMember(m *member) bool { return m.holding == 0 }

// deal hands out messages that have never been delivered.
func (c *Channel) deal(d *durable) {
	before := d.cursor
	for {
		room, takers := 0, 0
		for _, m := range d.members {
			if r := m.room(); r > 0 {
				room, takers = room+r, takers+1
			}
		}
		ahead, _ := d.waiting(room, posset.End)
		left := ahead.Len()
		if left == 0 {
			break
		}
		for ; takers > 0 && left > 0; takers-- {
			m := d.nextMember(anyMember)
			if m == nil {
				break
			}
			positions, _ := d.take(min(m.room(), (left+takers-1)/takers), posset.End)
			c.give(m, positions, 1)
			left -= positions.Len()
		}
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
