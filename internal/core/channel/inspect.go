package channel

// The iterators in this file may be left waiting between two elements while the
// channel goes on, so that a long list never holds its lock for long. What exists
// throughout is yielded; what comes or goes meanwhile may or may not be.

import (
	"fmt"
	"iter"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// Stats sums a channel up.
type Stats struct {
	Stored      uint64 // messages, ever
	StoredBytes uint64
	Duplicates  uint64
	Connections int
	Durables    int
	// Delayed counts the messages that wait to be due. NextDue is zero if there are none, and
	// may for a moment be earlier than the first of them.
	Delayed      int
	DelayedBytes uint64
	NextDue      time.Time
	LastDelayed  uint64 // the Number of the last message that was delayed
}

// Stats returns the channel's totals, in constant time.
func (c *Channel) Stats() Stats {
	stats := Stats{
		Stored: uint64(c.head - 1), StoredBytes: c.bytes, Duplicates: c.duplicates, Connections: len(c.sessions), Durables: len(c.byID),
		Delayed: c.delayed.count, DelayedBytes: c.delayed.bytes, LastDelayed: c.delayed.last,
	}
	if c.delayed.count > 0 && c.firstDelayed.Due > 0 {
		stats.NextDue = c.firstDelayed.Time()
	}
	return stats
}

// DurableInfo describes a durable.
type DurableInfo struct {
	ID      DurableID
	Name    string // the full name
	Client  string // whose it is, if it is dynamic and standard
	Type    api.DurableType
	Static  bool
	Retired bool // static, but no longer configured
	Session bool // it is the one of a session with topic filters
	Key     string
	Matcher string
	Backlog int
	// Bytes is the size of the backlog's bodies and envelopes, and DeadBytes that of the dead
	// letters. Both are rounded by up to 5 %.
	DeadBytes uint64
	Bytes     uint64
	Oldest    message.Position // zero with no backlog
	Dead      int
	LastDead  message.Position // the highest of the dead letters, or zero
	Retrying  int              // of Backlog, those that wait for a retry
	// Keys counts, on a shared durable with a key, the keys that have messages with members or
	// next in line. StuckKeys counts those whose oldest message has failed.
	Keys, StuckKeys int
	Keyless         uint64 // messages without the key that it has come to since the channel started
	Dropped         uint64
	Members         []MemberInfo
}

// MemberInfo describes a subscriber to a durable.
type MemberInfo struct {
	Name    string
	Address string
	Holding int
}

// Durables yields every durable, oldest first.
func (c *Channel) Durables() iter.Seq[DurableInfo] {
	return func(yield func(DurableInfo) bool) {
		for _, d := range c.inOrder {
			if !d.deleted && !yield(c.describe(d)) {
				return
			}
		}
	}
}

// DescribeDurable returns a durable, if there is one.
func (c *Channel) DescribeDurable(id DurableID) (info DurableInfo, err *fault.Error) {
	err = c.withDurable(id, func(d *durable) { info = c.describe(d) })
	return info, err
}

func (c *Channel) describe(d *durable) DurableInfo {
	info := DurableInfo{
		ID: d.id, Name: d.fullName(), Client: d.client, Type: d.typ, Static: d.static, Retired: d.retired,
		Key: d.keyField, Matcher: d.matchText, Backlog: c.backlogLen(d), Dead: d.dead.Len(), Dropped: d.dropped,
		Retrying: d.dispatcher.retrying(), Session: d.isStream(),
	}
	if keyed, ok := d.dispatcher.(*keyedDispatcher); ok {
		keyed.review(c)
		info.Keys, info.StuckKeys, info.Keyless = len(keyed.keys), len(keyed.stuck), keyed.keyless
		for range keyed.unsortedRetries {
			info.StuckKeys++
		}
	}
	if info.Dead > 0 {
		info.LastDead, info.DeadBytes = d.dead.Max(), d.deadBytes
	}
	if info.Backlog > 0 {
		info.Oldest = d.owed.Min()
		info.Bytes = d.owedBytes
	}
	for _, m := range d.subscribers() {
		info.Members = append(info.Members, MemberInfo{m.session.logon.Name, m.session.logon.Address, m.holding})
	}
	return info
}

// NameInfo describes a name.
type NameInfo struct {
	Name        string
	User        string
	Address     string // of its last logon
	Assigned    bool
	LastSeq     Seq
	Duplicates  uint64
	Durables    int
	Connections []ConnectionInfo
}

// ConnectionInfo describes a session.
type ConnectionInfo struct {
	Name          string
	User          string
	Protocol      string
	Address       string
	Since         time.Time
	Subscriptions int
}

func (s *Session) describe() ConnectionInfo {
	return ConnectionInfo{s.logon.Name, s.logon.User, s.logon.Protocol.Name, s.logon.Address, time.Unix(0, s.since), len(s.members)}
}

// Connections yields every session that has a name, in no order.
func (c *Channel) Connections() iter.Seq[ConnectionInfo] {
	return func(yield func(ConnectionInfo) bool) {
		for s := range c.sessions {
			if s.name != nil && !yield(s.describe()) {
				return
			}
		}
	}
}

// UnsavedNames yields, in no order and perhaps twice, the names that StoredNames
// may not have yet. Names only move from here to there, so ask here first.
func (c *Channel) UnsavedNames() iter.Seq[string] {
	return func(yield func(string) bool) {
		if !c.persistent() {
			return
		}
		for _, table := range [...]map[string]*name{c.unsaved.names, c.saving.names} {
			for text, n := range table {
				if !n.deleted && !yield(text) {
					return
				}
			}
		}
	}
}

// StoredNames yields, in order, the checkpointed names after a given one. It reads
// them without the lock.
func (c *Channel) StoredNames(after string, unlock Yield) iter.Seq[string] {
	return func(yield func(string) bool) {
		for n := range c.storedNames(after, unlock) {
			if !yield(n.Name) {
				return
			}
		}
	}
}

// A NameUser is a name, with the user and the address of its last logon.
type NameUser struct{ Name, User, Address string }

// NameUsers yields every name that the channel stores, in no order and perhaps twice.
func (c *Channel) NameUsers(unlock Yield) iter.Seq[NameUser] {
	return func(yield func(NameUser) bool) {
		for text := range c.UnsavedNames() {
			if n := c.cachedName(text); n != nil && !yield(NameUser{text, n.user, n.address}) {
				return
			}
		}
		c.storedNames("", unlock)(yield)
	}
}

func (c *Channel) storedNames(after string, unlock Yield) iter.Seq[NameUser] {
	const atOnce = 1024
	return func(yield func(NameUser) bool) {
		for more := c.env.Store != nil; more; {
			var names []NameUser
			var err error
			open := unlock(func() { names, err = c.readNames(after, atOnce) })
			if !open {
				return
			}
			if err != nil {
				c.fail(fmt.Errorf("read the checkpoint: %w", err))
				return
			}
			for _, stored := range names {
				n := c.cachedName(stored.Name)
				if n != nil {
					stored.User, stored.Address = n.user, n.address
				}
				if (n == nil || !n.deleted) && !yield(stored) {
					return
				}
				after = stored.Name
			}
			more = len(names) == atOnce
		}
	}
}

// readNames may be called while the channel is in use.
func (c *Channel) readNames(after string, most int) (names []NameUser, err error) {
	err = c.env.Store.Scan(append(nameKey(after), 0), []byte{prefixName + 1}, func(key, value []byte) bool {
		var n name
		n.fields(codec.Decoder(value)) // one that is malformed is noticed when it is used
		names = append(names, NameUser{string(key[1:]), n.user, n.address})
		return len(names) < most
	})
	return names, err
}

// A NameEntry is what the store had for a name.
type NameEntry struct {
	from  *Channel
	entry storedEntry
}

// ReadName reads a name from the store, without the lock.
func (c *Channel) ReadName(text string, yield Yield) (e NameEntry, open bool) {
	open = yield(func() { e = NameEntry{c, c.readEntry(nameKey(text))} })
	return e, open
}

// WithName runs act, which then need not read that name from the store.
func (c *Channel) WithName(e NameEntry, act func()) {
	if e.from == c { // else the channel has been opened again
		defer c.useEntry(e.entry)()
	}
	act()
}

// DescribeName returns a name. Without persistence, only connected ones are known.
func (c *Channel) DescribeName(text string) (info NameInfo, known bool) {
	info = NameInfo{Name: text, Durables: len(c.owned[text])}
	n, _ := c.storedName(text)
	for _, s := range c.sessionsByName[text] {
		n, info.Connections = s.name, append(info.Connections, s.describe())
	}
	if n != nil {
		info.User, info.Address, info.Assigned, info.LastSeq, info.Duplicates = n.user, n.address, n.assigned, n.lastSeq, n.duplicates
	}
	return info, n != nil
}

// HeldBy counts the messages, dead letters included, in a name's own durables.
func (c *Channel) HeldBy(name string) (messages int) {
	for d := range c.owned[name] {
		messages += c.backlogLen(d) + d.dead.Len()
	}
	return messages
}

// IsOneOff reports whether a name is an assigned one with no durable.
func (c *Channel) IsOneOff(text string) bool {
	return len(c.owned[text]) == 0 && assignedName.MatchString(text)
}
