package channel

import (
	"cmp"
	"time"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// opMemory is how far behind its newest call a program may repeat an older one.
const opMemory = 1 << 22

// A name is what the channel remembers about a client's name. It is in memory
// only while it is connected or has changes that are not checkpointed.
type name struct {
	key        string // the name itself, on a persistent channel
	user       string
	address    string // of its last logon
	deleted    bool
	assigned   bool
	given      bool // to its user by an administrator, so it is that user's even without state
	connected  bool
	changedIn  uint32        // the checkpoint that is to have its changes; zero if it has none
	leftAt     time.Duration // in uptime
	generation uint64        // of its last logon, among the channel's
	logons     uint64
	lastSeq    Seq
	writer     uint64
	duplicates uint64

	// These belong to the program that has the run ID, and start again with the next.
	runID     RunID
	ops       *posset.Set // the calls that took effect; nil until there is one
	lastOp    Op
	reserved  uint64 // no event number above it has been used
	lastEvent uint64 // not recorded: after a restart it is reserved
}

func (n *name) fields(c *codec.Coder) {
	codec.String(c, &n.user)
	codec.Bool(c, &n.assigned)
	codec.Bool(c, &n.connected)
	codec.Uint(c, &n.leftAt)
	codec.Uint(c, &n.generation)
	codec.Uint(c, &n.logons)
	codec.Uint(c, &n.lastSeq)
	codec.Uint(c, &n.writer)
	codec.Uint(c, &n.duplicates)
	codec.Uint(c, &n.runID)
	if c.Decoding() {
		n.decodeOps(c)
	} else {
		n.doneOps().Code(c)
	}
	codec.Uint(c, &n.lastOp)
	codec.Uint(c, &n.reserved)
	if c.More() {
		codec.String(c, &n.address)
		codec.Bool(c, &n.given)
	}
}

var noOps posset.Set

// doneOps returns ops or an empty set, for reading only.
func (n *name) doneOps() *posset.Set { return cmp.Or(n.ops, &noOps) }

func (n *name) decodeOps(c *codec.Coder) {
	ops := new(posset.Set)
	ops.Code(c)
	if !ops.Empty() {
		n.ops = ops
	}
}

// cachedName returns the name, perhaps deleted, if memory is ahead of the store.
func (c *Channel) cachedName(key string) *name {
	for _, table := range [...]map[string]*name{c.online, c.unsaved.names, c.saving.names} {
		if n := table[key]; n != nil {
			return n
		}
	}
	return nil
}

// findName returns a name, or nil if the channel does not know it.
func (c *Channel) findName(key string) *name {
	if n := c.cachedName(key); n != nil {
		if n.deleted {
			return nil
		}
		return n
	}
	if value := c.get(nameKey(key)); value != nil {
		return c.decodeName(key, value)
	}
	return nil
}

func (c *Channel) decodeName(key string, value []byte) *name {
	n := &name{key: key}
	c.decodeEntry(nameKey(key), value, n.fields)
	return n
}

// changeName returns a name, made if need be, for a record to change.
func (c *Channel) changeName(key string) *name {
	if n := c.unsaved.names[key]; n != nil && !n.deleted {
		return n
	}
	n := c.findName(key)
	if n == nil {
		n = &name{key: key}
	}
	c.touchName(n)
	return n
}

// touchName puts a name that is not yet there in the next checkpoint.
func (c *Channel) touchName(n *name) {
	c.captureName(n)
	n.changedIn, c.unsaved.names[n.key] = c.checkpoints, n
	c.unsaved.bytes += len(n.key) + 256
}

// hasState reports whether anything is stored that another user must not get.
func (c *Channel) hasState(n *name) bool {
	return c.persistent() && (n.given || n.lastSeq > 0 || n.lastOp > 0 || len(c.owned[n.key]) > 0 || c.topics.sessions[n.key] != nil)
}

func (c *Channel) deleteName(n *name, cause LossCause, why string) {
	c.emptyName(n, cause, why)
	c.recordSync(&nameDeleted{key: n.key})
}

// emptyName deletes a name's durables and its topic session.
func (c *Channel) emptyName(n *name, cause LossCause, why string) {
	for _, d := range c.durablesOf(n.key) {
		c.remove(d, cause, why)
	}
	if t := c.topics.sessions[n.key]; t != nil && t.conn == nil {
		c.endTopicSession(t, why)
	}
}

type loggedOn struct {
	key               string
	user              string
	assigned          bool
	runID             RunID
	protocol, address string
}

func (*loggedOn) kind() recordKind { return kindLoggedOn }
func (r *loggedOn) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	codec.String(c, &r.user)
	codec.Bool(c, &r.assigned)
	codec.Uint(c, &r.runID)
	if c.More() {
		codec.String(c, &r.protocol)
		codec.String(c, &r.address)
	}
}

func (r *loggedOn) apply(c *Channel) {
	c.generation++
	n := c.changeName(r.key)
	if n.connected {
		c.setConnection(n, nil)
	}
	if r.assigned && !n.assigned {
		n.assigned = true
		c.assigned++
	}
	if n.runID != r.runID {
		n.runID, n.ops, n.lastOp, n.reserved, n.lastEvent = r.runID, nil, 0, 0, 0
	}
	if r.user != "" {
		n.user = r.user
	}
	n.connected, n.address, n.generation, n.logons = true, r.address, c.generation, n.logons+1
	c.setConnection(n, &connection{r.key, r.user, r.protocol, r.address})
}

type loggedOff struct {
	key string
	at  time.Duration
}

func (*loggedOff) kind() recordKind { return kindLoggedOff }
func (r *loggedOff) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	codec.Uint(c, &r.at)
}

func (r *loggedOff) apply(c *Channel) {
	n := c.changeName(r.key)
	if n.connected {
		c.setConnection(n, nil)
	}
	n.connected, n.leftAt, c.uptime = false, r.at, max(c.uptime, r.at)
}

// numbered raises a name's highest number. It shares a batch with the messages.
type numbered struct {
	key    string
	last   Seq
	writer uint64
}

func (*numbered) kind() recordKind { return kindNumbered }
func (r *numbered) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	codec.Uint(c, &r.last)
	codec.Uint(c, &r.writer)
}

func (r *numbered) apply(c *Channel) {
	n := c.changeName(r.key)
	n.lastSeq, n.writer = r.last, r.writer
}

// opsDone marks calls as having taken effect. It shares a batch with the effect.
type opsDone struct {
	key   string
	first Op
	count int
}

func (*opsDone) kind() recordKind { return kindOpsDone }
func (r *opsDone) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	codec.Uint(c, &r.first)
	codeCount(c, &r.count)
}

func (r *opsDone) apply(c *Channel) {
	n, first := c.changeName(r.key), message.Position(r.first)
	if n.ops == nil {
		n.ops = new(posset.Set)
	}
	n.ops.Add(message.Range{From: first, To: first + message.Position(r.count)})
	n.lastOp = max(n.lastOp, r.first+Op(r.count)-1)
	if last := message.Position(n.lastOp); last > 2*opMemory && n.ops.Min() < last-2*opMemory {
		n.ops.Remove(message.Range{From: n.ops.Min(), To: last - opMemory})
	}
}

type duplicatesCounted struct {
	key   string
	count uint64
}

func (*duplicatesCounted) kind() recordKind { return kindDuplicatesCounted }
func (r *duplicatesCounted) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	codec.Uint(c, &r.count)
}

func (r *duplicatesCounted) apply(c *Channel) {
	c.changeName(r.key).duplicates += r.count
	c.duplicates += r.count
}

// eventNumbersReserved sets event numbers aside before they are used.
type eventNumbersReserved struct {
	key  string
	upTo uint64
}

func (*eventNumbersReserved) kind() recordKind { return kindEventNumbersReserved }
func (r *eventNumbersReserved) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	codec.Uint(c, &r.upTo)
}
func (r *eventNumbersReserved) apply(c *Channel) { c.changeName(r.key).reserved = r.upTo }

type nameDeleted struct {
	key  string
	bare bool // it has no tombstones to lose, so the store need not be searched
}

func (*nameDeleted) kind() recordKind { return kindNameDeleted }
func (r *nameDeleted) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	if c.More() {
		codec.Bool(c, &r.bare)
	}
}

func (r *nameDeleted) apply(c *Channel) {
	n := c.changeName(r.key)
	n.deleted = true
	if n.assigned {
		c.assigned--
	}
	if c.env.Store == nil {
		delete(c.unsaved.names, r.key)
	}
	if !r.bare {
		c.dropTombstonesOf(r.key)
	}
}

type nameGiven struct{ key, user string }

func (*nameGiven) kind() recordKind { return kindNameGiven }
func (r *nameGiven) fields(c *codec.Coder) {
	codec.String(c, &r.key)
	codec.String(c, &r.user)
}

func (r *nameGiven) apply(c *Channel) {
	n := c.changeName(r.key)
	n.user, n.given = r.user, true
}
