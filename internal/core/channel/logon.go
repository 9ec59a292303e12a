package channel

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
)

// perRequestRunID stands for all requests under one name.
const perRequestRunID RunID = 1

// NewRunID returns a random one.
func NewRunID() RunID { return perRequestRunID + 1 + RunID(rand.Uint64N(1<<64-2)) }

var assignedName = regexp.MustCompile(`^callsign-[a-z]+-[0-9a-f]{12}-[0-9]+$`)

// CheckName refuses a name that no client may log on with.
func CheckName(name string) *fault.Error {
	switch {
	case len(name) > limit.NameBytes:
		return fault.New(fault.BadName, "the name has %d bytes; the limit is %d", len(name), limit.NameBytes)
	case !utf8.ValidString(name):
		return fault.New(fault.BadName, "the name %q is not UTF-8", name)
	}
	return nil
}

// AwkwardName reports whether a name is allowed but hard to follow in logs.
func AwkwardName(name string) bool {
	return strings.ContainsFunc(name, func(r rune) bool {
		return r == '[' || r == ']' || unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
	})
}

// ReadAhead returns l with what Logon would otherwise read from the store. It may be
// called while the channel is in use.
func (c *Channel) ReadAhead(l Logon) Logon {
	if l.Name != "" && len(l.Name) <= limit.NameBytes {
		l.stored = new(c.readEntry(nameKey(l.Name)))
	}
	return l
}

func (l *Logon) storedName() storedEntry {
	if l.stored == nil {
		return storedEntry{}
	}
	return *l.stored
}

// Logon opens a session. One that is refused has already ended.
func (c *Channel) Logon(l Logon, events EventQueue) *Session {
	s := &Session{logon: l, events: events, since: c.now.UnixNano()}
	if l.Protocol.PerRequest {
		s.logon.RunID = perRequestRunID
		if l.Name == "" {
			c.sessions[s] = true
			c.send(s, Welcome{Epoch: c.Epoch()})
			c.sessionBegan(s)
			return s
		}
	}
	if l.Name == "" {
		s.logon.Name = c.assignName(l.Protocol.Name)
	}
	key := c.keyFor(s.logon)
	if l.Name == "" {
		l.stored = &storedEntry{key: nameKey(key), saves: c.saves.Load()} // a new name is not in the store
	}
	s.logon.stored = nil
	defer c.useEntry(l.storedName())()
	err := c.mayLogOn(l.Identity, s.logon.Name, l.Name == "")
	if err == nil {
		err = c.admitName(s.logon, key, l.Name == "")
	}
	if err == nil {
		err = c.roomForName(key, l.Name == "")
	}
	if err != nil {
		s.ended = true
		c.report(s, err, "")
		c.send(s, Closed{err})
		return s
	}
	c.welcome(s, key, l.Name == "")
	c.sessionBegan(s)
	return s
}

// assignName returns a name for the next logon. That logon's generation is on disk
// before its welcome leaves, so the name never repeats.
func (c *Channel) assignName(protocol string) string {
	return fmt.Sprintf("callsign-%s-%012x-%d", protocol, uint64(c.epoch().id>>16), c.generation+1)
}

// keyFor says whose memory a logon gets. Where clients may share a name, each
// program has its own, so that its resends are still recognised.
func (c *Channel) keyFor(l Logon) string {
	switch {
	case c.persistent():
		return l.Name
	case !l.Protocol.SharesNames && !l.Protocol.PerRequest:
		return fmt.Sprintf("%016x%s", 0, l.Name)
	}
	return fmt.Sprintf("%016x%s", uint64(l.RunID), l.Name)
}

// sameEpoch reports whether n's last logon is known to be the last. After a
// restore, later ones may have been lost.
func (c *Channel) sameEpoch(n *name) bool { return n.generation > c.epoch().generation }

func sameUser(a, b string) bool { return a == b || a == "" || b == "" }

// admitName decides whether a logon may have its name. It disturbs no holder.
func (c *Channel) admitName(l Logon, key string, assigning bool) *fault.Error {
	if err := CheckName(l.Name); err != nil {
		return err
	}
	if l.RunID == 0 {
		return fault.New(fault.Protocol, "a logon needs a token")
	}
	n := c.findName(key)
	if n != nil && c.expireName(n) {
		n = nil
	}
	if err := c.checkOwner(l.Name, n, l.User); err != nil {
		return err
	}
	if n != nil && l.Resume && n.runID != l.RunID && c.sameEpoch(n) {
		return fault.New(fault.TakenOver, "another process has logged on as %q since this one did", l.Name)
	}
	if assigning {
		return nil
	}
	return c.checkNotExpired(l.Name, n)
}

func (c *Channel) checkNotExpired(name string, n *name) *fault.Error {
	if n == nil && c.persistent() && assignedName.MatchString(name) {
		return fault.New(fault.NameExpired,
			"the assigned name %q is gone, with its durables; connect anew, and choose a name if durables must last", name)
	}
	return nil
}

func (c *Channel) checkOwner(name string, n *name, user string) *fault.Error {
	holders := c.sessionsByName[name]
	if len(holders) > 0 && !sameUser(holders[len(holders)-1].logon.User, user) ||
		n != nil && c.hasState(n) && !sameUser(n.user, user) {
		return fault.New(fault.NameOwned, "%q is in use by another user; choose another name, or have an administrator hand it over", name)
	}
	return nil
}

// takeOver ends the sessions that a logon replaces.
func (c *Channel) takeOver(l Logon, key string) {
	if c.online[key] == nil {
		return
	}
	for _, old := range slices.Clone(c.sessionsByName[l.Name]) {
		switch {
		case old.name.key != key || old.logon.Protocol.PerRequest && l.Protocol.PerRequest:
		case old.logon.RunID == l.RunID:
			c.end(old, fault.New(fault.Disconnected, "the client has reconnected from %s", l.Address), "")
		default:
			c.end(old, fault.New(fault.TakenOver, "another process logged on as %q from %s", l.Name, l.Address), l.Address)
		}
	}
}

func (c *Channel) welcome(s *Session, key string, assigning bool) {
	l := s.logon
	c.takeOver(l, key)
	before := c.findName(key)
	resumed := before != nil && before.runID == l.RunID && c.sameEpoch(before)
	if before == nil && AwkwardName(l.Name) {
		c.env.Logger.Warn("name has control characters or square brackets", "name", l.Name)
	}
	if !c.persistent() && l.Protocol.SharesNames && len(c.sessionsByName[l.Name]) > 0 {
		c.env.Logger.Info("name is shared by several connections", "name", l.Name, "address", l.Address)
	}
	c.recordSync(&loggedOn{key, l.User, assigning, l.RunID, l.Protocol.Name, l.Address})
	n := c.findName(key)
	n.lastEvent = max(n.lastEvent, n.reserved)
	if l.Resume && !resumed && (c.persistent() || l.QueuesEvents) {
		n.lastEvent = max(n.lastEvent, numberBeyondLostFuture(c.now))
	}

	s.name, c.sessions[s], c.online[key] = n, true, n
	c.sessionsByName[l.Name] = append(c.sessionsByName[l.Name], s)
	c.send(s, Welcome{Name: l.Name, Resumed: resumed, Logons: n.logons, LastSeq: n.lastSeq, Writer: n.writer, Epoch: c.Epoch()})
}

// numberBeyondLostFuture returns an event number above any that a program can
// have been given in a stretch of the log that is lost, whose late
// acknowledgements would otherwise hit new events. It counts microseconds, which
// outrun any one client, and has at most the 15 digits that a float64 keeps.
func numberBeyondLostFuture(now time.Time) uint64 {
	origin := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	return 1<<40 + uint64(max(0, now.Sub(origin).Microseconds()))
}

// numberEvents returns the first of count fresh event numbers.
func (c *Channel) numberEvents(n *name, count int) uint64 {
	const ahead = 1 << 14
	first := n.lastEvent + 1
	n.lastEvent += uint64(count)
	if n.lastEvent > n.reserved {
		c.recordSync(&eventNumbersReserved{n.key, n.lastEvent + ahead})
	}
	return first
}
