package channel

import (
	"container/list"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/limit"
	"github.com/callsign-mq/callsign/internal/match"
	"github.com/callsign-mq/callsign/internal/message"
)

// A member is one subscription of one session.
type member struct {
	session *Session
	sub     SubID
	feed    *feed
	durable *durable // nil for a replay or a live subscription

	window      int
	held        message.Ranges
	holding     int // held.Len()
	paused      bool
	ignoresGaps bool
	acksGaps    bool
	starved     bool // it is in one of the session's lists
	detached    bool
	place       int // among its durable's subscribers

	// Positions below history were put in the feed unseen, when it was made, and
	// filter picks from them as they are read.
	history  message.Position
	filter   *match.Matcher
	snapshot bool             // SnapshotEnd is still to be sent
	progress message.Position // the last Progress, or how far skipReplaced has got

	// For a shared durable.
	heard   time.Time     // of its last acknowledgement, or of getting work while idle
	turn    *list.Element // in the durable's line
	probed  bool
	suspect bool // it holds a message on its last try, and gets no other meanwhile
}

// room returns how many more messages m may be given.
func (m *member) room() int {
	if m.paused || m.probed || m.suspect {
		return 0
	}
	room := m.window - m.holding
	if s := m.session; s.logon.Window > 0 {
		room = min(room, s.logon.Window-s.held)
	}
	return max(0, room)
}

func clampWindow(window int) int { return min(max(window, 1), limit.Window) }

// letGo frees the room that positions take up in m's window, and returns those
// that it really held.
func (c *Channel) letGo(m *member, positions message.Ranges) (released message.Ranges) {
	m.held, released = m.held.Remove(positions)
	s, n := m.session, released.Len()
	if n == 0 {
		return nil
	}
	m.holding, s.held, m.suspect = m.holding-n, s.held-n, false
	m.feed.holding -= n
	for i, starved := range s.starved {
		for _, other := range starved {
			other.starved = false
			c.rouse(other)
		}
		s.starved[i] = starved[:0]
	}
	c.rouse(m)
	return released
}

// rouse has the next Cut look at a member that may have gained room.
func (c *Channel) rouse(m *member) {
	m.joinLine()
	c.wake(m.feed)
}

// giveBack returns messages from a member to its feed, for delivery at once. It
// returns those that the feed is still owed.
func (c *Channel) giveBack(m *member, positions message.Ranges) message.Ranges {
	back := m.feed.owed.Within(c.letGo(m, positions)...)
	m.feed.retry = m.feed.retry.Union(back)
	if d := m.sharedDurable(); d != nil {
		d.returned.noteHolder(back, m.session.logon.Name)
	}
	return back
}

// sharedDurable returns m's durable if that is shared, and else nil.
func (m *member) sharedDurable() *durable {
	if m.durable != nil && m.durable.typ == Shared {
		return m.durable
	}
	return nil
}

func (c *Channel) giveBackUnseen(m *member, positions message.Ranges) {
	back := c.giveBack(m, positions)
	if d := m.sharedDurable(); d != nil {
		c.move(d, moveUnseen, back)
	}
}

func (cmd Release) handle(c *Channel, s *Session) {
	switch m := s.members[cmd.Sub]; {
	case m == nil:
	case cmd.Unseen:
		c.giveBackUnseen(m, cmd.Positions)
	default:
		m.heard = c.now
		back := c.giveBack(m, cmd.Positions)
		if d := m.sharedDurable(); d != nil {
			c.retryReleased(d, back, cmd.Delay)
		}
	}
}

// adjust changes a member, if it is still there, and has its feed looked at.
func (c *Channel) adjust(s *Session, sub SubID, change func(*member)) {
	if m := s.members[sub]; m != nil {
		change(m)
		c.rouse(m)
	}
}

func (cmd SetWindow) handle(c *Channel, s *Session) {
	c.adjust(s, cmd.Sub, func(m *member) { m.window = clampWindow(cmd.Window) })
}

func (cmd Pause) handle(c *Channel, s *Session) {
	c.adjust(s, cmd.Sub, func(m *member) {
		m.paused = true
		c.tell(s, Paused(cmd))
	})
}

func (cmd Resume) handle(c *Channel, s *Session) {
	c.adjust(s, cmd.Sub, func(m *member) { m.paused = false })
}

func (cmd Ready) handle(c *Channel, s *Session) {
	c.adjust(s, cmd.Sub, func(m *member) { m.probed = false })
}

// Missing is the driver's report that the log does not have messages that a
// subscription was handed.
type Missing struct {
	Sub       SubID
	Positions message.Ranges
	Cause     error // nil if they are simply not there
}

func (cmd Missing) handle(c *Channel, s *Session) {
	m := s.members[cmd.Sub]
	if m == nil {
		return
	}
	if m.durable == nil && cmd.Cause == nil {
		c.outrun(m)
		return
	}
	// A durable's messages may leave the log once it has no more use for them.
	if cmd.Cause == nil && len(m.durable.owed.Within(cmd.Positions...)) == 0 {
		Ack{cmd.Sub, cmd.Positions}.handle(c, s)
		return
	}
	why := "it is not in the log"
	if cmd.Cause != nil {
		why = cmd.Cause.Error()
	}
	err := fault.New(fault.Damaged, "cannot read message %d: %s; run callsign verify", cmd.Positions[0].From, why)
	c.env.Logger.Error("delivery stopped", "name", s.logon.Name, "error", err)
	c.giveBackUnseen(m, slices.Clone(m.held))
	c.evict(m, err)
}

// detach ends a subscription. With blame, it failed on what it still holds.
func (c *Channel) detach(m *member, blame bool) {
	f, d := m.feed, m.durable
	delete(m.session.members, m.sub)
	switch {
	case f.durable == nil:
		c.letGo(m, slices.Clone(m.held))
	case blame && d.typ == Shared:
		c.retryAbandoned(m)
	default:
		c.giveBack(m, slices.Clone(m.held))
	}
	if d != nil && d.informed == m {
		d.informed, d.notices = nil, nil
		c.wake(&d.feed)
	}
	m.detached = true
	m.leaveLine()
	switch {
	case d == nil:
		f.members = nil
		c.stopCollecting(f)
	case d.values != nil:
		f.members, d.values.members = nil, without(d.values.members, m)
		d.values.watchers.Remove(f.matcher, f)
	default:
		f.members = without(f.members, m)
	}
	c.setEager(f)
	c.wake(f)
	delete(c.private, f)
	if d != nil && len(d.subscribers()) == 0 {
		c.note(&attended{d.id, false, c.uptimeNow()})
		c.setTimed(d)
	}
}

// with adds m to a durable's subscribers.
func with(members []*member, m *member) []*member {
	m.place = len(members)
	return append(members, m)
}

// without undoes with, in constant time.
func without(members []*member, m *member) []*member {
	last := len(members) - 1
	members[last].place = m.place
	members[m.place], members[last] = members[last], nil
	return members[:last]
}

// evict ends a subscription that did not ask for it.
func (c *Channel) evict(m *member, why *fault.Error) {
	c.detach(m, false)
	c.tell(m.session, Ended{m.sub, why})
}

func (c *Channel) evictAll(d *durable, why *fault.Error) {
	for _, m := range slices.Clone(d.subscribers()) {
		c.evict(m, why)
	}
}
