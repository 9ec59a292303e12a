package channel

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A member is one subscription of one session.
type member struct {
	session    *Session
	sub        SubID
	backlog    *backlog
	durable    *durable // nil for a replay or a live subscription
	dispatcher dispatcher

	window      int
	held        message.Ranges
	holding     int // held.Len()
	paused      bool
	ignoresGaps bool
	acksGaps    bool
	serial      bool // see Subscribe.Serial
	starved     bool // it is in one of the session's lists
	detached    bool
	observer    bool // see attachObserver
	place       int  // among its durable's subscribers

	// Positions below filterBelow were put in the backlog unmatched, when it was made, and
	// filter picks from them as they are read.
	filterBelow message.Position
	filter      *match.Matcher
	snapshot    bool             // SnapshotEnd is still to be sent
	progress    message.Position // the last Progress, or how far skipReplaced has got

	// For a shared durable.
	pool      pool
	handouts  handouts
	extension extension
	heard     time.Duration // the uptime of its last acknowledgement, or of getting work while idle
	ackWait   *deadline
	turn      *list.Element // in the durable's line
	probed    bool
	onLastTry bool // it holds a message on its last try, and gets no other meanwhile
}

// freeWindow returns how many more messages m may be given.
func (m *member) freeWindow() int {
	if m.paused || m.probed || m.onLastTry {
		return 0
	}
	room := m.window - m.holding
	if s := m.session; s.logon.Window > 0 {
		room = min(room, s.logon.Window-s.held)
	}
	return max(0, room)
}

// isHeldBack reports whether what m holds is likely to keep other messages from it.
func (m *member) isHeldBack() bool {
	return m.freeWindow() < m.holding || m.serial || m.pool != nil && m.durable.keyField != ""
}

func clampWindow(window int) int { return min(max(window, 1), limit.Window) }

// An exit is a way in which messages leave a member's window.
type exit uint8

const (
	takenBack exit = iota // with no word from the member
	givenBack             // by the member, which has failed on them
	finished              // by the member, for good
)

// releaseWindow is leaveWindow for messages that the member has not answered.
func (c *Channel) releaseWindow(m *member, positions message.Ranges) (released message.Ranges) {
	return c.leaveWindow(m, positions, takenBack)
}

// leaveWindow frees the room that positions take up in m's window, and returns those
// that it really held.
func (c *Channel) leaveWindow(m *member, positions message.Ranges, how exit) (released message.Ranges) {
	m.held, released = m.held.Remove(positions)
	s, n := m.session, released.Len()
	if n == 0 {
		return nil
	}
	c.windowOpened = c.windowOpened || m.isHeldBack()
	m.holding, s.held, m.onLastTry = m.holding-n, s.held-n, false
	m.backlog.holding -= n
	if m.pool != nil {
		m.pool.left(c, m, released, how)
	}
	if s.starved != nil {
		c.scheduleStarved(s)
	}
	c.schedule(m)
	return released
}

// scheduleStarved follows a gain of room in a session's window.
func (c *Channel) scheduleStarved(s *Session) {
	for i, starved := range s.starved {
		for _, other := range starved {
			other.starved = false
			c.schedule(other)
		}
		s.starved[i] = starved[:0]
	}
}

// schedule has the next EndBatch look at a member that may have gained room.
func (c *Channel) schedule(m *member) {
	m.dispatcher.schedule(m)
	c.wake(m.backlog)
}

// giveBack returns messages from a member to its backlog, for delivery at once. It
// returns those that the backlog is still owed.
func (c *Channel) giveBack(m *member, positions message.Ranges) message.Ranges {
	return m.backlog.retryAtOnce(c.releaseWindow(m, positions))
}

// retryAtOnce returns those of some messages, which nobody holds now, that b is still owed.
func (b *backlog) retryAtOnce(positions message.Ranges) message.Ranges {
	back := b.owed.Within(positions...)
	b.retry = b.retry.Union(back)
	return back
}

func (cmd Ack) handle(c *Channel, s *Session) {
	if m := s.members[cmd.Sub]; m != nil {
		c.acknowledge(m, cmd.Positions)
	}
}

func (c *Channel) acknowledge(m *member, positions message.Ranges) {
	held := c.leaveWindow(m, positions, finished)
	c.counters.Acknowledged += uint64(held.Len())
	if len(held) > 0 && !m.acksGaps && m.durable != nil && m.durable.informed == m {
		c.ackGapsBefore(m, held.End()-1)
	}
	m.dispatcher.acknowledge(c, m, held, positions)
}

// deliveredEarlier returns those of some messages, which a member does not hold, that it may
// settle because its name has been given them.
func (c *Channel) deliveredEarlier(m *member, positions message.Ranges) message.Ranges {
	switch d := m.backlog.durable; {
	case d == nil:
		return nil
	case m.pool != nil:
		return m.pool.deliveredEarlier(c, m.session.logon.Name, positions)
	default:
		return d.owed.Within(deliverable(positions, c.deliveredBelow(d))...)
	}
}

// deliveredBelow returns how far a standard durable may have been delivered. How far an
// earlier run had got is not recorded, so that is anything from before the start.
func (c *Channel) deliveredBelow(d *durable) message.Position {
	return max(d.cursor, min(c.headAtStart, cmp.Or(d.rewoundTo, posset.End)))
}

// adjust changes a member, if it is still there, and has its backlog looked at.
func (c *Channel) adjust(s *Session, sub SubID, change func(*member)) {
	if m := s.members[sub]; m != nil {
		change(m)
		c.schedule(m)
	}
}

func (cmd SetWindow) handle(c *Channel, s *Session) {
	c.adjust(s, cmd.Sub, func(m *member) { m.window = clampWindow(cmd.Window) })
}

func (cmd Pause) handle(c *Channel, s *Session) {
	c.adjust(s, cmd.Sub, func(m *member) {
		m.paused = true
		c.send(s, Paused(cmd))
	})
}

func (cmd Resume) handle(c *Channel, s *Session) {
	c.adjust(s, cmd.Sub, func(m *member) { m.paused = false })
}

func (cmd Ready) handle(c *Channel, s *Session) {
	c.adjust(s, cmd.Sub, func(m *member) { m.probed = false })
}

// detach ends a subscription. With blame, what it still holds counts as failed deliveries.
func (c *Channel) detach(m *member, blame bool) {
	delete(m.session.members, m.sub)
	m.dispatcher.detach(c, m, blame)
	m.detached = true
	c.setWakeOnPublish(m.backlog)
	c.wake(m.backlog)
	d := m.durable
	if d == nil || m.observer {
		return
	}
	if d.informed == m {
		d.informed, d.notices = nil, nil
		c.wake(&d.backlog)
	}
	if len(d.subscribers()) == 0 {
		c.recordLazy(&attended{d.id, false, c.uptimeNow()})
		c.setIdleDeadline(d)
	}
}

// addMember adds m to a durable's subscribers.
func addMember(members []*member, m *member) []*member {
	m.place = len(members)
	return append(members, m)
}

// removeMember undoes addMember, in constant time.
func removeMember(members []*member, m *member) []*member {
	last := len(members) - 1
	members[last].place = m.place
	members[m.place], members[last] = members[last], nil
	return members[:last]
}

// evict ends a subscription that did not ask for it.
func (c *Channel) evict(m *member, why *fault.Error) {
	c.detach(m, false)
	c.send(m.session, Ended{m.sub, why})
}

func (c *Channel) evictAll(d *durable, why *fault.Error) {
	for _, m := range slices.Concat(d.subscribers(), d.observers()) {
		c.evict(m, why)
	}
}
