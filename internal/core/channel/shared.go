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
	line    list.List
	hasMore bool // it has left work for the next batch
	returned
}

// A pool is the dispatcher of a shared durable, with or without a key, as its members see it.
type pool interface {
	// entered and left follow each change to what a member holds.
	entered(c *Channel, m *member, positions message.Ranges)
	left(c *Channel, m *member, positions message.Ranges, how exit)
	// deliveredEarlier returns those of some positions that a name may settle without holding them.
	deliveredEarlier(c *Channel, name string, positions message.Ranges) message.Ranges
}

func newSharedDispatcher(d *durable) *sharedDispatcher {
	return &sharedDispatcher{standardDispatcher: standardDispatcher{d}, returned: returned{sentAtStart: d.sent}}
}

// pooled returns what a shared durable's dispatcher has with or without a key, or else nil.
func (d *durable) pooled() *sharedDispatcher {
	switch dispatcher := d.dispatcher.(type) {
	case *keyedDispatcher:
		return dispatcher.sharedDispatcher
	case *sharedDispatcher:
		return dispatcher
	}
	return nil
}

func (d *sharedDispatcher) entered(c *Channel, m *member, positions message.Ranges) {
	m.handouts.add(positions, c.uptimeNow())
}

func (d *sharedDispatcher) left(c *Channel, m *member, positions message.Ranges, how exit) {
	if how == takenBack {
		m.handouts.remove(positions)
		return
	}
	m.heard = c.uptimeNow()
	m.handouts.answer(positions, m.heard)
}

func (d *sharedDispatcher) attach(c *Channel, m *member, _ *match.Matcher) {
	m.pool = d
	m.ackWait = &deadline{fire: func(*slicer) { d.checkAckWait(c, m) }}
	d.join(m)
}

func (d *sharedDispatcher) detach(c *Channel, m *member, blame bool) {
	if blame {
		d.retryAbandoned(c, m, ParkedAbandoned)
	} else {
		d.takeBack(c, m, slices.Clone(m.held), takenBack)
	}
	d.leaveLine(m)
	d.members = removeMember(d.members, m)
	c.deadlines.cancel(m.ackWait)
}

func (d *sharedDispatcher) dispatch(c *Channel, _ *backlog) {
	d.redeliver(c)
	if d.mayDeal() {
		d.deal(c)
	}
}

// mayDeal reports whether new messages may be handed out.
func (d *sharedDispatcher) mayDeal() bool {
	return len(d.retry) == 0 && d.delayed.Len() < MaxWaitingRetries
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

// checkAckWait takes back all that a silent member holds, and what any other has passed
// over for too long. Acknowledgements do not move the deadline, which is cheaper to
// correct here.
func (d *sharedDispatcher) checkAckWait(c *Channel, m *member) {
	limit, since := c.uptimeNow()-d.policy.AckWait, m.heard
	switch {
	case m.holding == 0:
		return
	case m.heard <= limit:
		d.retryAbandoned(c, m, ParkedTimedOut)
	default:
		var passed message.Ranges
		passed, since = m.handouts.passedBy(limit, since)
		d.retryPassedOver(c, m, passed)
	}
	if m.holding > 0 {
		c.deadlines.set(m.ackWait, since+d.policy.AckWait)
		return
	}
	m.probed = true
	c.send(m.session, Probe{m.sub})
}

// Working says that a member of a shared durable is still at work on some messages, or
// with no positions on all that it holds. They get another AckWait. There is no answer.
type Working struct {
	Sub       SubID
	Positions message.Ranges
}

func (cmd Working) handle(c *Channel, s *Session) {
	if m := s.members[cmd.Sub]; m != nil {
		m.heard = c.uptimeNow()
		m.handouts.restart(cmd.Positions, m.heard)
	}
}

func (d *sharedDispatcher) policyChanged(c *Channel) {
	for _, m := range d.members {
		c.deadlines.set(m.ackWait, c.uptimeNow()) // checkAckWait finds the right time
	}
}

func (d *sharedDispatcher) acknowledge(c *Channel, m *member, held, named message.Ranges) {
	m.heard = c.uptimeNow()
	if held.Len() < named.Len() {
		held = held.Union(c.deliveredEarlier(m, named))
	}
	c.move(d.durable, moveSettled, held)
	c.wake(m.backlog)
}

func (d *sharedDispatcher) deliveredEarlier(c *Channel, name string, positions message.Ranges) message.Ranges {
	positions = deliverable(positions, d.sent)
	return d.givenTo(c, name, d.owed.Within(positions...).Union(d.dead.Within(positions...)))
}

// givenTo returns those of some delivered messages that may have gone to a name.
func (d *sharedDispatcher) givenTo(c *Channel, name string, pending message.Ranges) message.Ranges {
	if name == "" { // the edge vouches for the delivery, with a receipt for instance
		return pending
	}
	var earlier message.Ranges
	for p := range pending.All() {
		if p < d.sentAtStart || d.heldBy.At(p).contains(name) {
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
	if r.Unseen {
		c.move(d.durable, moveUnseen, d.takeBack(c, m, r.Positions, takenBack))
		return
	}
	m.heard = c.uptimeNow()
	d.retryReleased(c, m, r)
}
