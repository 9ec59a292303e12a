package channel

import (
	"cmp"
	"container/list"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A sharedDispatcher deals a durable's messages to its members, in turn and evenly.
type sharedDispatcher struct {
	standardDispatcher
	// line has the members that may have room, in the order of their turns, so that
	// a message costs the same however many members there are.
	line list.List
	returned
}

func (d *sharedDispatcher) attach(c *Channel, m *member, _ *match.Matcher) {
	m.ackWait = &deadline{fire: func(*slicer) { d.checkAckWait(c, m) }}
	d.join(m)
}

func (d *sharedDispatcher) detach(c *Channel, m *member, blame bool) {
	if blame {
		d.retryAbandoned(c, m)
	} else {
		d.takeBack(c, m, slices.Clone(m.held))
	}
	d.leaveLine(m)
	d.members = removeMember(d.members, m)
	c.deadlines.cancel(m.ackWait)
}

func (d *sharedDispatcher) dispatch(c *Channel, _ *backlog) {
	d.redeliver(c)
	d.giveLastTries(c)
	if len(d.retry) == 0 && d.delayed.Len() < MaxWaitingRetries {
		d.deal(c)
	}
}

func (d *sharedDispatcher) schedule(m *member) {
	if m.turn == nil && !m.detached {
		m.turn = d.line.PushBack(m)
	}
}

func (d *sharedDispatcher) leaveLine(m *member) {
	if m.turn != nil {
		d.line.Remove(m.turn)
		m.turn = nil
	}
}

// nextMember returns the first member in line that has room and fits, or nil.
func (d *sharedDispatcher) nextMember(fits func(*member) bool) *member {
	for e := d.line.Front(); e != nil; {
		m := e.Value.(*member)
		e = e.Next()
		if m.freeWindow() == 0 {
			d.endTurn(m)
		} else if fits(m) {
			return m
		}
	}
	return nil
}

// endTurn sends m to the back of the line, or out of it if it has no room.
func (d *sharedDispatcher) endTurn(m *member) {
	if m.freeWindow() > 0 {
		d.line.MoveToBack(m.turn)
		return
	}
	d.leaveLine(m)
	m.queueForWindow(m.holding > 0)
}

// takesWork reports whether m is not being drained for a last try.
func (d *sharedDispatcher) takesWork(m *member) bool { return d.draining != m }

// deal hands out messages that have never been delivered.
func (d *sharedDispatcher) deal(c *Channel) {
	before := d.cursor
	left, takers := d.owed.Len()-d.holding, 0
	for m := d.nextMember(d.takesWork); m != nil; m = d.nextMember(d.takesWork) {
		takers = cmp.Or(min(takers, d.line.Len()), d.line.Len())
		// Members may hold messages that are no longer owed, so left can be too low.
		positions, _ := d.take(min(m.freeWindow(), max(1, (left+takers-1)/takers)), posset.End)
		if len(positions) == 0 {
			break
		}
		left, takers = left-positions.Len(), takers-1
		d.give(c, m, positions, 1)
		d.endTurn(m)
	}
	if d.cursor > before {
		c.recordSync(&handedOut{d.id, d.cursor})
	}
}

func (d *sharedDispatcher) give(c *Channel, m *member, positions message.Ranges, deliveries int) {
	if m.holding == 0 {
		m.heard = c.uptimeNow()
	}
	if m.ackWait.place == 0 {
		c.deadlines.set(m.ackWait, m.heard+d.policy.AckWait)
	}
	c.give(m, positions, deliveries)
}

// checkAckWait takes the messages back from a member that has been silent for too long.
// Acknowledgements do not move the deadline, which is cheaper to correct here.
func (d *sharedDispatcher) checkAckWait(c *Channel, m *member) {
	switch due := m.heard + d.policy.AckWait; {
	case m.holding == 0:
	case due > c.uptimeNow():
		c.deadlines.set(m.ackWait, due)
	default:
		d.retryAbandoned(c, m)
		m.probed = true
		c.send(m.session, Probe{m.sub})
	}
}

func (d *sharedDispatcher) policyChanged(c *Channel) {
	for _, m := range d.members {
		c.deadlines.set(m.ackWait, m.heard+d.policy.AckWait)
	}
}

func (d *sharedDispatcher) acknowledge(c *Channel, m *member, held, named message.Ranges) {
	m.heard = c.uptimeNow()
	if held.Len() < named.Len() {
		held = held.Union(d.deliveredEarlier(c, m.session.logon.Name, deliverable(named, d.sent)))
	}
	c.move(d.durable, moveSettled, held)
	c.wake(m.backlog)
}

// deliveredEarlier returns those of some positions that a name may acknowledge
// without holding them.
func (d *sharedDispatcher) deliveredEarlier(c *Channel, name string, positions message.Ranges) message.Ranges {
	pending := d.owed.Within(positions...).Union(d.dead.Within(positions...))
	if name == "" { // the edge vouches for the delivery, with a receipt for instance
		return pending
	}
	var earlier message.Ranges
	for p := range pending.All() {
		if p < d.sentAtStart || slices.Contains(d.heldBy[p], name) {
			earlier = earlier.AddOne(p)
		}
	}
	for _, other := range c.sessionsByName[name] { // per-request sessions share a name
		for _, m := range other.members {
			if m.durable == d.durable {
				_, held := slices.Clone(pending).Remove(m.held)
				earlier = earlier.Union(held)
			}
		}
	}
	return earlier
}

func (d *sharedDispatcher) release(c *Channel, m *member, r Release) {
	back := d.takeBack(c, m, r.Positions)
	if r.Unseen {
		c.move(d.durable, moveUnseen, back)
		return
	}
	m.heard = c.uptimeNow()
	d.retryReleased(c, back, r.Delay)
}
