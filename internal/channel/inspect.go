package channel

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/message"
)

// Stats sums a channel up.
type Stats struct {
	Stored      uint64 // messages, ever
	StoredBytes uint64
	Duplicates  uint64
	Connections int
	Durables    int
}

// Stats returns the channel's totals, in constant time.
func (c *Channel) Stats() Stats {
	return Stats{uint64(c.head - 1), c.bytes, c.duplicates, len(c.sessions), len(c.byID)}
}

// DurableInfo describes a durable.
type DurableInfo struct {
	ID      DurableID
	Name    string // the full name
	Client  string // whose it is, if it is dynamic and standard
	Type    Type
	Static  bool
	Retired bool // static, but no longer configured
	Key     string
	Matcher string
	Backlog int
	// Bytes is the backlog at the average size of the messages collected since
	// it was last empty.
	Bytes   uint64
	Oldest  message.Position // zero with no backlog
	Dead    int
	Dropped uint64
	Members []MemberInfo
}

// MemberInfo describes a subscriber to a durable.
type MemberInfo struct {
	Name    string
	Address string
	Holding int
}

// Durables yields every durable, in no order.
func (c *Channel) Durables() iter.Seq[DurableInfo] {
	return func(yield func(DurableInfo) bool) {
		for _, d := range c.byID {
			if !yield(c.describe(d)) {
				return
			}
		}
	}
}

func (c *Channel) describe(d *durable) DurableInfo {
	info := DurableInfo{
		ID: d.id, Name: d.fullName(), Client: d.client, Type: d.typ, Static: d.static, Retired: d.retired,
		Key: d.keyField, Matcher: d.matchText, Backlog: c.backlog(d), Dead: d.dead.Len(), Dropped: d.dropped,
	}
	if info.Backlog > 0 {
		info.Oldest = d.owed.Min()
		info.Bytes = uint64(float64(info.Backlog) * float64(d.collected.bytes) / float64(max(1, d.collected.messages)))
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
	Assigned    bool
	LastSeq     Seq
	Duplicates  uint64
	Durables    int
	Connections []ConnectionInfo
}

// ConnectionInfo describes a session.
type ConnectionInfo struct {
	Protocol      Protocol
	Address       string
	Since         time.Time
	Subscriptions int
}

// Names returns, in order, the first n names after a given one that keep
// accepts. Without persistence, only connected names are known.
func (c *Channel) Names(after string, n int, keep func(name string) bool) []NameInfo {
	var found []string
	consider := func(name string) bool {
		ok := name > after && keep(name)
		if ok {
			found = append(found, name)
		}
		return ok
	}
	for name := range c.holders {
		consider(name)
	}
	if c.persistent() {
		for _, table := range [...]map[string]*name{c.fresh.names, c.saving.names} {
			for name := range table {
				if !c.cachedName(name).deleted {
					consider(name)
				}
			}
		}
	}
	stored := 0
	c.scan(nameKey(after), []byte{prefixName + 1}, func(key, _ []byte) bool {
		if name := string(key[1:]); c.cachedName(name) == nil && consider(name) {
			stored++
		}
		return stored < n
	})
	slices.SortFunc(found, strings.Compare)
	found = slices.Compact(found)
	infos := make([]NameInfo, min(n, len(found)))
	for i := range infos {
		infos[i] = c.describeName(found[i])
	}
	return infos
}

func (c *Channel) describeName(text string) NameInfo {
	info := NameInfo{Name: text, Durables: len(c.owned[text])}
	n := c.findName(text)
	for _, s := range c.holders[text] {
		n = s.name
		info.Connections = append(info.Connections, ConnectionInfo{s.logon.Protocol, s.logon.Address, s.since, len(s.members)})
	}
	if n != nil {
		info.User, info.Assigned, info.LastSeq, info.Duplicates = n.user, n.assigned, n.lastSeq, n.duplicates
	}
	return info
}
