package channel

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/callsign-mq/callsign/internal/codec"
	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
)

// The store's keys. Numbers in them are big-endian.
//
//	'c'                           totals
//	'd' id(8)                     a durable: its definition, owed set and progress
//	'k' id(8) key(16)             the position of a last value
//	'm' length(2) map 0x00 key    a map's value
//	'n' name                      a name
//	'x' length(2) client 0 name   a tombstone
//
// A later release may add fields at a value's end, and raises checkpointVersion.
const (
	prefixTotals    = 'c'
	prefixDurable   = 'd'
	prefixValue     = 'k'
	prefixMap       = 'm'
	prefixName      = 'n'
	prefixTombstone = 'x'
)

// checkpointVersion is in the totals, which every checkpoint writes. Version 1 has none.
const checkpointVersion = 2

func nameKey(name string) []byte { return append([]byte{prefixName}, name...) }

func idKey(prefix byte, id DurableID) []byte {
	return binary.BigEndian.AppendUint64([]byte{prefix}, uint64(id))
}

// mapBound returns the key before (edge 0) or after (edge 1) a map's values.
func mapBound(name string, edge byte) []byte {
	return append(append(binary.BigEndian.AppendUint16([]byte{prefixMap}, uint16(len(name))), name...), edge)
}

func mapKey(name, key string) []byte { return append(mapBound(name, 0), key...) }

func (t *totals) fields(c *codec.Coder) {
	codec.Uint(c, &t.index)
	codec.Uint(c, &t.term)
	codec.Uint(c, &t.head)
	codec.Uint(c, &t.bytes)
	codec.Uint(c, &t.duplicates)
	codec.Uint(c, &t.stamp)
	codec.Uint(c, &t.uptime)
	codec.Uint(c, &t.generation)
	codec.Uint(c, &t.assigned)
	codec.Uint(c, &t.lastDurable)
	codec.List(c, &t.epochs, func(e *epoch) {
		codec.Uint(c, &e.id)
		codec.Uint(c, &e.first)
		codec.Uint(c, &e.generation)
	})
	if c.More() {
		t.version = checkpointVersion
		codec.Uint(c, &t.version)
		codec.Uint(c, &t.tombstoneCount)
	}
}

func (t *tally) fields(c *codec.Coder) {
	codec.Uint(c, &t.messages)
	codec.Uint(c, &t.bytes)
}

// progressFields codes what follows a durable's definition and owed set.
func (d *durable) progressFields(c *codec.Coder) {
	d.collected.fields(c)
	d.followed.fields(c)
	codec.Bool(c, &d.attended)
	codec.Uint(c, &d.idleSince)
	codec.Uint(c, &d.dropped)
	codec.Uint(c, &d.acknowledged)
	codec.Uint(c, &d.sent)
	d.dead.Code(c)
	codeByPosition(c, &d.tries)
	if c.More() {
		codec.String(c, &d.creator)
		codec.String(c, &d.predecessor)
		codeByPosition(c, &d.notBefore)
	}
}

// codeByPosition codes a count, and each position with its value.
func codeByPosition[V codec.Integer](c *codec.Coder, table *map[message.Position]V) {
	var positions []message.Position
	if len(*table) > 0 {
		positions = slices.Sorted(maps.Keys(*table))
	}
	codec.List(c, &positions, func(p *message.Position) {
		codec.Uint(c, p)
		value := (*table)[*p]
		codec.Uint(c, &value)
		if *table == nil {
			*table = map[message.Position]V{}
		}
		(*table)[*p] = value
	})
}

// changes is the recorded state that the store does not have yet.
type changes struct {
	durables   int // how many are unsaved
	names      map[string]*name
	maps       map[string]*mapDelta
	tombstones tombstones
	bytes      int // roughly, of names and maps
}

func newChanges() changes {
	return changes{names: map[string]*name{}, maps: map[string]*mapDelta{}, tombstones: tombstones{}}
}

// UnsavedBytes returns roughly how much memory the next checkpoint will free.
func (c *Channel) UnsavedBytes() int { return c.fresh.bytes }

// A Writer changes the store. It copies its arguments.
type Writer interface {
	Set(key, value []byte)
	Delete(key []byte)
	DeleteRange(from, to []byte)
}

// A Checkpoint brings the store up to the batch with its Index. It shares
// nothing with the channel that the channel will change.
type Checkpoint struct {
	Index uint64

	entries  []entry
	durables []durableChange
	maps     map[string]*mapDelta
}

// An entry sets a key or, with a nil value, deletes it.
type entry struct{ key, value []byte }

// A durableChange puts off all the work that it can, since publishers wait while
// one is made for each durable that has changed.
type durableChange struct {
	*definition
	owed     posset.Set
	progress []byte // nil if the durable was deleted
	values   *valueChange
}

type valueChange struct {
	replace bool
	updates []keyedPosition
}

// Checkpoint captures the changes since the last one. No record may be waiting
// for a Cut, the checkpoint may be stored only once that Cut's batch is, and
// Saved must come before the next.
func (c *Channel) Checkpoint() *Checkpoint {
	if len(c.records.Buffer()) > 0 {
		panic("channel: checkpoint with records outside any batch")
	}
	cp := &Checkpoint{
		Index: c.index, maps: c.fresh.maps,
		entries:  make([]entry, 0, 1+len(c.fresh.names)),
		durables: make([]durableChange, 0, c.fresh.durables),
	}
	// One buffer takes all values. If it moves as it grows, the old ones stay valid.
	out := codec.Encoder(make([]byte, 0, 64*len(c.fresh.names)+24*c.fresh.durables))
	encode := func(exists bool, fields func(*codec.Coder)) []byte {
		if !exists {
			return nil
		}
		start := len(out.Buffer())
		fields(out)
		return out.Buffer()[start:]
	}
	cp.entries = append(cp.entries, entry{[]byte{prefixTotals}, encode(true, c.fields)})
	for key, n := range c.fresh.names {
		cp.entries = append(cp.entries, entry{nameKey(key), encode(!n.deleted, n.fields)})
	}
	for client, byName := range c.fresh.tombstones {
		for name, t := range byName {
			cp.entries = append(cp.entries, entry{tombstoneKey(client, name), encode(t != nil, t.fields)})
		}
	}
	c.inOrder = slices.DeleteFunc(c.inOrder, func(d *durable) bool {
		if !d.unsaved {
			return false
		}
		d.unsaved = false
		cp.durables = append(cp.durables, durableChange{d.definition, d.owed.Clone(), encode(!d.deleted, d.progressFields), d.values.takeChanges()})
		return d.deleted
	})
	c.saving, c.fresh = c.fresh, newChanges()
	return cp
}

func (v *lastValues) takeChanges() *valueChange {
	if v == nil {
		return nil
	}
	change := &valueChange{v.pruned, v.changed}
	v.changed, v.pruned = nil, false
	return change
}

// Saved says that the store has the last Checkpoint.
func (c *Channel) Saved() { c.saving = changes{} }

// Write writes the checkpoint.
func (cp *Checkpoint) Write(w Writer) {
	put := func(key, value []byte) {
		if value == nil {
			w.Delete(key)
		} else {
			w.Set(key, value)
		}
	}
	for _, e := range cp.entries {
		put(e.key, e.value)
	}
	var scratch []byte
	for i := range cp.durables {
		d := &cp.durables[i]
		if d.values != nil {
			d.writeValues(w)
		}
		if d.progress == nil {
			w.Delete(idKey(prefixDurable, d.id))
			continue
		}
		out := codec.Encoder(scratch[:0])
		d.fields(out)
		d.owed.Code(out)
		scratch = append(out.Buffer(), d.progress...)
		w.Set(idKey(prefixDurable, d.id), scratch)
	}
	for name, delta := range cp.maps {
		if delta.destroyed {
			w.DeleteRange(mapBound(name, 0), mapBound(name, 1))
		}
		for key, value := range delta.values {
			put(mapKey(name, key), value)
		}
	}
}

func (d *durableChange) writeValues(w Writer) {
	prefix := idKey(prefixValue, d.id)
	if d.values.replace {
		w.DeleteRange(prefix, idKey(prefixValue, d.id+1))
	}
	d.values.updates = current(d.values.updates, &d.owed)
	// The store takes keys several times faster in their order.
	slices.SortFunc(d.values.updates, func(a, b keyedPosition) int { return cmp.Compare(a.key.Hi, b.key.Hi) })
	key, value := slices.Clone(prefix), []byte(nil)
	for _, u := range d.values.updates {
		key = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key[:len(prefix)], u.key.Hi), u.key.Lo)
		value = binary.AppendUvarint(value[:0], uint64(u.position))
		w.Set(key, value)
	}
}
