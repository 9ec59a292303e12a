package channel

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/callsign-mq/callsign/internal/codec"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/match"
	"github.com/callsign-mq/callsign/internal/message"
)

// The store's keys. Numbers in them are big-endian.
//
//	'c'                           totals
//	'd' id(8)                     a durable
//	'k' id(8) key(16)             the position of a last value
//	'm' length(2) map 0x00 key    a map's value
//	'n' name                      a name
const (
	prefixTotals  = 'c'
	prefixDurable = 'd'
	prefixValue   = 'k'
	prefixMap     = 'm'
	prefixName    = 'n'
)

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
}

func (t *tally) fields(c *codec.Coder) {
	codec.Uint(c, &t.messages)
	codec.Uint(c, &t.bytes)
}

func (d *durable) fields(c *codec.Coder) {
	d.definition.fields(c)
	d.owed.Code(c)
	d.collected.fields(c)
	d.followed.fields(c)
	codec.Bool(c, &d.attended)
	codec.Uint(c, &d.idleSince)
	codec.Uint(c, &d.dropped)
	codec.Uint(c, &d.told)
	codec.Uint(c, &d.sent)
	d.dead.Code(c)
	var tried []message.Position
	if len(d.tries) > 0 {
		tried = slices.Sorted(maps.Keys(d.tries))
	}
	codec.List(c, &tried, func(p *message.Position) {
		codec.Uint(c, p)
		count := d.tries[*p]
		if codec.Uint(c, &count); d.tries == nil {
			d.tries = map[message.Position]int{}
		}
		d.tries[*p] = count
	})
}

// changes is the recorded state that the store does not have yet.
type changes struct {
	since    message.Position // head at the checkpoint before
	durables []*durable
	names    map[string]*name
	maps     map[string]*mapDelta
	bytes    int // roughly, of names and maps
}

func newChanges(since message.Position) changes {
	return changes{since: since, names: map[string]*name{}, maps: map[string]*mapDelta{}}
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

	entries []entry
	values  []valueChange
	maps    map[string]*mapDelta
}

// An entry sets a key or, with a nil value, deletes it.
type entry struct{ key, value []byte }

type valueChange struct {
	id        DurableID
	replace   bool
	keys      []match.Key
	positions []message.Position
}

// Checkpoint captures the changes since the last one. No record may be waiting
// for a Cut, the checkpoint may be stored only once that Cut's batch is, and
// Saved must come before the next.
func (c *Channel) Checkpoint() *Checkpoint {
	if len(c.records.Buffer()) > 0 {
		panic("channel: checkpoint with records outside any batch")
	}
	cp := &Checkpoint{Index: c.index, maps: c.fresh.maps, entries: make([]entry, 0, 1+len(c.fresh.names)+len(c.fresh.durables))}
	var scratch []byte
	add := func(key []byte, exists bool, fields func(*codec.Coder)) {
		e := entry{key: key}
		if exists {
			out := codec.Encoder(scratch[:0])
			fields(out)
			scratch = out.Buffer()
			e.value = slices.Clone(scratch)
		}
		cp.entries = append(cp.entries, e)
	}
	add([]byte{prefixTotals}, true, c.totals.fields)
	for key, n := range c.fresh.names {
		add(nameKey(key), !n.deleted, n.fields)
	}
	for _, d := range c.fresh.durables {
		d.unsaved = false
		add(idKey(prefixDurable, d.id), c.byID[d.id] == d, d.fields)
		if d.values != nil {
			cp.values = append(cp.values, d.values.takeChanges(d.id))
		}
	}
	c.saving, c.fresh = c.fresh, newChanges(c.head)
	return cp
}

func (v *lastValues) takeChanges(id DurableID) valueChange {
	change := valueChange{id: id, replace: v.pruned, keys: v.changed}
	if v.pruned {
		change.keys = slices.Collect(maps.Keys(v.newest))
	}
	change.positions = make([]message.Position, len(change.keys))
	for i, key := range change.keys {
		change.positions[i] = v.newest[key]
	}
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
	for _, change := range cp.values {
		prefix := idKey(prefixValue, change.id)
		if change.replace {
			w.DeleteRange(prefix, idKey(prefixValue, change.id+1))
		}
		key, value := slices.Clone(prefix), []byte(nil)
		for i, k := range change.keys {
			key = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key[:len(prefix)], k.Hi), k.Lo)
			value = binary.AppendUvarint(value[:0], uint64(change.positions[i]))
			w.Set(key, value)
		}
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

// Load reads the store into a new channel. Names and maps stay there until needed.
func (c *Channel) Load() error {
	decode := func(key, value []byte, fields func(*codec.Coder)) bool {
		in := codec.Decoder(value)
		if fields(in); in.Err() != nil {
			c.fail(fault.New(fault.Damaged, "the checkpoint's entry %q is malformed", key))
		}
		return c.broken == nil
	}
	if key := []byte{prefixTotals}; c.get(key) != nil {
		decode(key, c.get(key), c.totals.fields)
	}
	c.fresh.since = c.head
	c.scan([]byte{prefixDurable}, []byte{prefixDurable + 1}, func(key, value []byte) bool {
		d := new(durable)
		if !decode(key, value, d.fields) {
			return false
		}
		followed := d.followed
		c.install(d)
		d.followed = followed
		return true
	})
	for _, d := range c.byID {
		if d.values == nil {
			continue
		}
		d.values.pruned, d.values.newest = false, make(map[match.Key]message.Position, d.owed.Len())
		c.scan(idKey(prefixValue, d.id), idKey(prefixValue, d.id+1), func(key, value []byte) bool {
			k := match.Key{Hi: binary.BigEndian.Uint64(key[9:]), Lo: binary.BigEndian.Uint64(key[17:])}
			position, _ := binary.Uvarint(value)
			d.values.newest[k] = message.Position(position)
			return true
		})
	}
	return c.broken
}

// Index returns the index of the last batch that the state reflects.
func (c *Channel) Index() uint64 { return c.index }

func (c *Channel) get(key []byte) []byte {
	if c.env.Store == nil {
		return nil
	}
	value, _, err := c.env.Store.Get(key)
	if err != nil {
		c.fail(fmt.Errorf("read the checkpoint: %w", err))
	}
	return value
}

func (c *Channel) scan(from, to []byte, visit func(key, value []byte) bool) {
	if c.env.Store == nil {
		return
	}
	if err := c.env.Store.Scan(from, to, visit); err != nil {
		c.fail(fmt.Errorf("read the checkpoint: %w", err))
	}
}
