package channel

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
)

// A Disconnect records why a connection ended or a logon was refused.
type Disconnect struct {
	Time     time.Time
	Name     string
	User     string
	Protocol string
	Address  string
	Cause    *fault.Error
	// Successor is the address of the process that took the name over.
	Successor string
}

func (d *Disconnect) fields(c *codec.Coder) {
	at := max(0, d.Time.UnixNano())
	if c.Decoding() {
		d.Cause = new(fault.Error)
	}
	codec.Uint(c, &at)
	codec.String(c, &d.Name)
	codec.String(c, &d.User)
	codec.String(c, &d.Protocol)
	codec.String(c, &d.Address)
	codec.Uint(c, &d.Cause.Code)
	codec.String(c, &d.Cause.Reason)
	codec.String(c, &d.Successor)
	if c.Decoding() {
		d.Time = time.Unix(0, at)
	}
}

// A disconnectKind is one of the lists of a history, so that a flood of one kind cannot push
// out the others.
type disconnectKind uint8

// These numbers are on disk.
const (
	endedByClient    disconnectKind = iota
	endedUnavailable                // the server stopped, crashed or was frozen, or the channel moved
	endedOtherwise
	neverNamed // a refused logon, or a request without a name
	disconnectKinds
)

const (
	// RecentDisconnects is how many disconnects of each kind a channel remembers.
	RecentDisconnects = 1000
	// disconnectTextBytes is how much is kept of a user or a reason.
	disconnectTextBytes = 2 * limit.NameBytes
	// disconnectPause is the time that each disconnect uses up where their rate is bounded.
	disconnectPause = 100 * time.Millisecond
)

// A disconnectList has the newest of a kind, oldest first. It only ever appends to its memory,
// so a copy stays valid.
type disconnectList struct {
	entries []Disconnect
	total   uint64 // ever added
}

func (l *disconnectList) add(d Disconnect) {
	l.entries = append(l.entries[max(0, len(l.entries)+1-RecentDisconnects):], d)
	l.total++
}

// disconnectHistory never causes a sync. A disconnect waits in memory for a batch that has
// another reason to be stored.
type disconnectHistory struct {
	recorded, waiting [disconnectKinds]disconnectList
	anyWaiting        bool
	saved             [disconnectKinds]uint64 // the totals of recorded at the last checkpoint
	// The uptimes up to which those that were recorded at a bounded rate have used time.
	neverNamedAfter, withoutRoomAfter time.Duration
}

// report notes the end of a session, or the refusal of its logon.
func (c *Channel) report(s *Session, cause *fault.Error, successor string) {
	cause = c.blameFreeze(cause)
	l := s.logon
	if len(l.Name) > limit.NameBytes { // it was refused, and could be of any size
		l.Name = cutReason(l.Name, limit.NameBytes) + "..."
	}
	d := Disconnect{c.now, l.Name, l.User, l.Protocol.Name, l.Address, cause, successor}
	c.counters.disconnected(cause.Code)
	c.env.Disconnected(d)
	switch {
	case s.name == nil:
		c.rememberDisconnect(neverNamed, d)
	case cause.Code == fault.Closed:
		c.rememberDisconnect(endedByClient, d)
	case cause.Code == fault.Unavailable:
		c.rememberDisconnect(endedUnavailable, d)
	default:
		c.rememberDisconnect(endedOtherwise, d)
	}
}

func (c *Channel) rememberDisconnect(kind disconnectKind, d Disconnect) {
	d.Time = time.Unix(0, d.Time.UnixNano()) // as it is read back
	if len(d.User) > disconnectTextBytes {
		d.User = cutReason(d.User, disconnectTextBytes)
	}
	if len(d.Cause.Reason) > disconnectTextBytes {
		d.Cause = fault.New(d.Cause.Code, "%s...", cutReason(d.Cause.Reason, disconnectTextBytes))
	}
	c.disconnects.waiting[kind].add(d)
	c.disconnects.anyWaiting = c.persistent()
}

// recordDisconnects adds those that wait to the open batch.
func (c *Channel) recordDisconnects() {
	h := &c.disconnects
	if !h.anyWaiting {
		return
	}
	h.anyWaiting = false
	for kind := range disconnectKinds {
		entries := h.waiting[kind].entries
		if len(entries) == 0 {
			continue
		}
		if !c.mayRecordDisconnects(kind) {
			h.anyWaiting = true
			continue
		}
		c.chargeDisconnects(kind)
		c.recordLazy(&disconnected{kind, entries})
		h.waiting[kind] = disconnectList{}
	}
}

// mayRecordDisconnects bounds what a client can make the channel write. Refused logons, which
// leave no other record, come at a bounded rate, and only while there is room. The end of a
// session costs as much as its logon has, so it is held back only on a full disk, and there only
// after as many as the history keeps.
func (c *Channel) mayRecordDisconnects(kind disconnectKind) bool {
	h, now := &c.disconnects, c.uptimeNow()
	if kind == neverNamed {
		return now >= h.neverNamedAfter && c.hasRoomForDisconnects(kind)
	}
	return h.withoutRoomAfter < now+RecentDisconnects*disconnectPause || c.hasRoomForDisconnects(kind)
}

func (c *Channel) chargeDisconnects(kind disconnectKind) {
	h, now := &c.disconnects, c.uptimeNow()
	used := time.Duration(len(h.waiting[kind].entries)) * disconnectPause
	if kind == neverNamed {
		h.neverNamedAfter = now + used
	} else if !c.hasRoomForDisconnects(kind) {
		h.withoutRoomAfter = max(h.withoutRoomAfter, now) + used
	}
}

// hasRoomForDisconnects takes the newest that waits for all, so that no batch looks at each.
func (c *Channel) hasRoomForDisconnects(kind disconnectKind) bool {
	entries := c.disconnects.waiting[kind].entries
	lacks, _ := c.lacksStateRoom(len(entries) * entries[len(entries)-1].bytes())
	return !lacks
}

func (d *Disconnect) bytes() int {
	return entryBytes + len(d.Name) + len(d.User) + len(d.Address) + len(d.Cause.Reason) + len(d.Successor)
}

type disconnected struct {
	list    disconnectKind
	entries []Disconnect
}

func (*disconnected) kind() recordKind { return kindDisconnected }
func (r *disconnected) fields(c *codec.Coder) {
	codec.Uint(c, &r.list)
	codec.List(c, &r.entries, func(d *Disconnect) { d.fields(c) })
	if r.list >= disconnectKinds {
		c.Fail()
	}
}

func (r *disconnected) apply(c *Channel) {
	h := &c.disconnects
	for _, d := range r.entries {
		h.recorded[r.list].add(d)
		if h.recorded[r.list].total-h.saved[r.list] <= RecentDisconnects {
			c.unsaved.bytes += d.bytes()
			c.unsaved.historyBytes += d.bytes()
		}
	}
}

// Disconnects is a channel's history of disconnects at one moment. It may be used while the
// channel goes on.
type Disconnects struct {
	recorded, waiting [disconnectKinds]disconnectList
}

// Disconnects returns the history, in constant time. A channel that has not been started has one too.
func (c *Channel) Disconnects() Disconnects {
	return Disconnects{c.disconnects.recorded, c.disconnects.waiting}
}

// List returns them all, newest first.
func (h *Disconnects) List() (all []Disconnect) {
	for kind := range disconnectKinds {
		recorded, waiting := h.recorded[kind].entries, h.waiting[kind].entries
		all = append(append(all, recorded[max(0, len(recorded)+len(waiting)-RecentDisconnects):]...), waiting...)
	}
	slices.Reverse(all)
	slices.SortStableFunc(all, func(a, b Disconnect) int { return b.Time.Compare(a.Time) })
	return all
}

// disconnectKey reuses a fixed set of keys, so that no entry is ever deleted.
func disconnectKey(kind disconnectKind, number uint64) []byte {
	return binary.BigEndian.AppendUint16([]byte{prefixDisconnect, byte(kind)}, uint16(number%RecentDisconnects))
}

// A storedDisconnect is the value of such a key.
type storedDisconnect struct {
	number uint64 // within its kind, from 1
	Disconnect
}

func (d *storedDisconnect) fields(c *codec.Coder) {
	codec.Uint(c, &d.number)
	d.Disconnect.fields(c)
}

// disconnectChanges has the entries that a checkpoint has to write.
type disconnectChanges [disconnectKinds]disconnectList

func (h *disconnectHistory) takeChanges() (changes disconnectChanges) {
	for kind, l := range h.recorded {
		fresh := int(min(l.total-h.saved[kind], uint64(len(l.entries))))
		changes[kind], h.saved[kind] = disconnectList{l.entries[len(l.entries)-fresh:], l.total}, l.total
	}
	return changes
}

func (changes *disconnectChanges) write(w Writer) {
	for kind, l := range changes {
		for i, d := range l.entries {
			stored, out := storedDisconnect{l.total - uint64(len(l.entries)-1-i), d}, codec.Encoder(nil)
			stored.fields(out)
			w.Set(disconnectKey(disconnectKind(kind), stored.number), out.Buffer())
		}
	}
}

func (c *Channel) loadDisconnects() {
	var found [disconnectKinds][]storedDisconnect
	c.scan([]byte{prefixDisconnect}, []byte{prefixDisconnect + 1}, func(key, value []byte) bool {
		var d storedDisconnect
		c.decodeEntry(key, value, d.fields)
		if !c.require(key, len(key) > 1 && disconnectKind(key[1]) < disconnectKinds) {
			return false
		}
		found[key[1]] = append(found[key[1]], d)
		return true
	})
	h := &c.disconnects
	for kind, entries := range found {
		slices.SortFunc(entries, func(a, b storedDisconnect) int { return cmp.Compare(a.number, b.number) })
		for _, d := range entries {
			h.recorded[kind].add(d.Disconnect)
			h.recorded[kind].total, h.saved[kind] = d.number, d.number
		}
	}
}
