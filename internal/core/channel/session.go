package channel

import (
	"cmp"
	"maps"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A Session is one logon. It is the logon's generation too: once it has ended,
// neither its commands nor its clean-up can touch a later holder of the name.
type Session struct {
	logon  Logon
	events EventQueue
	since  int64         // in Unix nanoseconds
	name   *name         // nil for a per-request session without one
	topics *topicSession // nil unless it has opened one
	access sessionAccess

	ended         bool
	refusalUnseen bool          // a publish by Seq was refused and AckRefusal has not come
	refused       *refusedCalls // nil until there is one

	members map[SubID]*member
	held    int // unacknowledged messages over all members
	// Members that wait for room in the session's window: first those that got
	// nothing last time, then those that got some.
	starved *[2][]*member // nil until there are any

	*asker // nil until its first request
}

// Subscribed reports whether the session still has a subscription.
func (s *Session) Subscribed(sub SubID) bool { return s.members[sub] != nil }

// Logoff ends a session. Only the first cause counts.
func (c *Channel) Logoff(s *Session, cause *fault.Error) { c.end(s, cause, "") }

// LogoffAll ends every session.
func (c *Channel) LogoffAll(cause *fault.Error) {
	for _, s := range c.sortedSessions() {
		c.end(s, cause, "")
	}
	c.disconnects.neverNamedAfter = 0
	c.recordDisconnects()
	c.logLosses()
}

func (c *Channel) end(s *Session, cause *fault.Error, successor string) {
	if s.ended {
		return
	}
	s.ended = true
	for _, m := range s.sortedMembers() {
		// A server that is stopping says nothing against the messages.
		c.detach(m, cause.Code != fault.Unavailable)
	}
	delete(c.sessions, s)
	if s.asker != nil && c.inboxes[s.inbox] == s {
		delete(c.inboxes, s.inbox)
	}
	if s.name != nil {
		c.leaveName(s, cause)
	}
	if s.topics != nil {
		c.leaveTopicSession(s.topics, cause)
	}
	c.sessionEnded(s, cause)
	if !s.logon.Protocol.PerRequest || cause.Code != fault.Closed {
		c.report(s, cause, successor)
	}
	c.flushAcks()
	c.send(s, Closed{cause})
}

func (c *Channel) leaveName(s *Session, cause *fault.Error) {
	rest := slices.DeleteFunc(c.sessionsByName[s.logon.Name], func(h *Session) bool { return h == s })
	c.sessionsByName[s.logon.Name] = rest
	if len(rest) == 0 {
		delete(c.sessionsByName, s.logon.Name)
	}
	if slices.ContainsFunc(rest, func(h *Session) bool { return h.name == s.name }) {
		return
	}
	c.recordLazy(&loggedOff{s.name.key, c.uptimeNow()})
	delete(c.online, s.name.key)
	if !c.persistent() && s.logon.Protocol.SharesNames && cause.Code == fault.Closed {
		c.deleteName(s.name, LostToDeletion, "its client has left")
	}
}

// The sorted views keep the order of records and events independent of Go's
// map order, so that a seeded run repeats exactly.

func (c *Channel) sortedSessions() []*Session {
	return slices.SortedFunc(maps.Keys(c.sessions), func(a, b *Session) int {
		return cmp.Or(cmp.Compare(a.logon.Name, b.logon.Name), cmp.Compare(a.logon.RunID, b.logon.RunID))
	})
}

func (s *Session) sortedMembers() []*member {
	return slices.SortedFunc(maps.Values(s.members), func(a, b *member) int { return cmp.Compare(a.sub, b.sub) })
}

func (cmd Sync) handle(c *Channel, s *Session) {
	c.flushAcks()
	c.send(s, Result{Op: cmd.Op, Kind: OfSync})
}
