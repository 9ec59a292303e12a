package channel

import (
	"container/list"

	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
)

// share deals a shared durable's messages to its members, in turn and evenly.
func (c *Channel) share(d *durable) {
	c.redeliver(d)
	c.giveLastTries(d)
	if len(d.retry) == 0 && d.returned.delayed.Len() < MaxWaitingRetries {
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

func idleMember(m *member) bool { return m.holding == 0 }

// takesWork reports whether m is not being drained for a last try.
func takesWork(m *member) bool { return m.durable.returned.draining != m }

// deal hands out messages that have never been delivered.
func (c *Channel) deal(d *durable) {
	before := d.cursor
	left, takers := d.owed.Len()-d.holding, 0
	for m := d.nextMember(takesWork); m != nil; m = d.nextMember(takesWork) {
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

// redeliver hands out the messages that came back and have waited. It sets aside the
// suspects that have one try left.
func (c *Channel) redeliver(d *durable) {
	for len(d.retry) > 0 {
		first := d.retry[0].From
		if d.needsLoneTry(first) {
			positions, _ := d.take(1, posset.End)
			d.returned.lastTries.Add(positions...)
			continue
		}
		c.giveLastTries(d)
		m := d.nextMember(takesWork)
		if m == nil {
			return
		}
		positions, _ := d.take(d.alike(d.deliveries(first), min(m.room(), maxRedeal)), posset.End)
		c.giveAgain(m, positions)
		m.endTurn()
	}
}

func (d *durable) needsLoneTry(p message.Position) bool {
	count := d.deliveries(p)
	return d.policy.MaxDeliveries > 0 && count > 0 && count+1 >= d.policy.MaxDeliveries && d.returned.suspects.Contains(p)
}

// giveLastTries hands each suspect to a member that holds nothing else: a worker that
// dies takes its whole window with it, and only a message that fails alone is known
// to be the cause. If no member is idle, one is drained while the others carry on.
func (c *Channel) giveLastTries(d *durable) {
	waiting := &d.returned.lastTries
	for !waiting.Empty() {
		m := d.nextMember(idleMember)
		if m == nil {
			break
		}
		positions := waiting.First(1, message.Range{To: posset.End})
		waiting.Remove(positions...)
		c.giveAgain(m, positions)
		m.suspect = true
		m.endTurn()
	}
	switch m := d.returned.draining; {
	case waiting.Empty():
		d.returned.draining = nil
	case m == nil || m.detached || m.paused || m.probed:
		d.returned.draining = d.nextMember(func(*member) bool { return true })
	}
}

func (c *Channel) giveAgain(m *member, positions message.Ranges) {
	d := m.durable
	count := d.deliveries(positions[0].From)
	c.move(d, moveRedelivered, positions)
	c.give(m, positions, count+1)
}

// maxRedeal is how many returned messages one member gets in a turn.
const maxRedeal = 16

// alike returns how many returned messages in a row, up to most, have been
// delivered count times.
func (d *durable) alike(count, most int) (n int) {
	for p := range d.retry.All() {
		if n == most || d.deliveries(p) != count || d.needsLoneTry(p) {
			break
		}
		n++
	}
	return n
}

// reclaim takes messages back from members that have been silent for too long.
func (c *Channel) reclaim(d *durable) {
	for _, m := range d.members {
		if m.holding > 0 && c.now.Sub(m.heard) >= d.policy.AckWait {
			c.retryAbandoned(m)
			m.probed = true
			c.tell(m.session, Probe{m.sub})
		}
	}
}
