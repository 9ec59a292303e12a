package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// changes is the recorded state that the store does not have yet.
type changes struct {
	durables     int  // how many are unsaved
	deletions    bool // some durables have been deleted
	names        map[string]*name
	maps         map[string]*mapDelta
	tombstones   tombstones
	topics       topicChanges
	parkings     map[DurableID]*parkingDelta
	delayed      *delayDelta // nil if there is none
	connections  connectionChanges
	bytes        int // roughly, of all but durables
	historyBytes int // those of bytes that are connections and disconnects
	records      int
	level        Unsaved
}

func newChanges() changes {
	return changes{
		names: map[string]*name{}, maps: map[string]*mapDelta{}, tombstones: tombstones{},
		topics: newTopicChanges(), parkings: map[DurableID]*parkingDelta{},
	}
}

// UnsavedBytes returns roughly how much memory the next checkpoint will free.
func (c *Channel) UnsavedBytes() int {
	// Delayed messages come as fast as any, and saving them copies them several times.
	const extraCopies = 3
	return c.unsaved.bytes + extraCopies*int(c.unsaved.delayed.size())
}

// UnsavedEntries returns how many names and durables the next checkpoint will write.
func (c *Channel) UnsavedEntries() int { return len(c.unsaved.names) + c.unsaved.durables }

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

	entries     []entry
	durables    []durableChange
	maps        map[string]*mapDelta
	ttls        ttlChanges
	topics      topicChanges
	parkings    map[DurableID]*parkingDelta
	delayed     *delayDelta
	sizes       sizeChanges
	connections connectionChanges
	disconnects disconnectChanges
	values      *codec.Coder // one buffer for all; if it moves as it grows, the old ones stay valid
}

// An entry sets a key or, with a nil value, deletes it.
type entry struct{ key, value []byte }

// A durableChange puts off all the work that it can, since publishers wait while
// one is made.
type durableChange struct {
	*definition
	owed     posset.Set
	progress []byte   // nil if the durable was deleted, or large is set
	large    *durable // a copy, if its progress would take long to encode
	values   *valueChange
}

// Checkpoint begins to capture the changes since the last one. No record may be
// waiting for an EndBatch. Complete must follow. The checkpoint may be stored only after
// its batch is, and Saved must come before the next.
func (c *Channel) Checkpoint() *Checkpoint {
	if len(c.records.Buffer()) > 0 {
		panic("channel: checkpoint with records outside any batch")
	}
	cp := &Checkpoint{
		Index: c.index, maps: c.unsaved.maps, ttls: c.ttls.takeChanges(), topics: c.unsaved.topics,
		parkings: c.unsaved.parkings, delayed: c.unsaved.delayed,
		sizes: c.sizes.takeChanges(), connections: c.unsaved.connections, disconnects: c.disconnects.takeChanges(),
		values: codec.Encoder(nil),
	}
	cp.entries = append(cp.entries, entry{[]byte{prefixTotals}, cp.encode(true, c.fields)})
	for client, byName := range c.unsaved.tombstones {
		for name, t := range byName {
			cp.entries = append(cp.entries, entry{tombstoneKey(client, name), cp.encode(t != nil, t.fields)})
		}
	}
	c.saving, c.unsaved, c.capturing = c.unsaved, newChanges(), cp
	c.checkpoints++
	return cp
}

// encode returns the value of something that exists, and else nil.
func (cp *Checkpoint) encode(exists bool, fields func(*codec.Coder)) []byte {
	if !exists {
		return nil
	}
	start := len(cp.values.Buffer())
	fields(cp.values)
	return cp.values.Buffer()[start:]
}

// Complete captures the names and durables of the checkpoint that has been begun, in slices. One
// that is about to change meanwhile is captured first, so all are as they were then.
func (c *Channel) Complete(yield Yield) {
	job := &slicer{yield: yield}
	// Allocating megabytes can take tens of milliseconds while the collector runs.
	var durables []durableChange
	var entries []entry
	var values []byte
	count, names, others := c.saving.durables, len(c.saving.names), len(c.capturing.entries)
	open := job.unlocked(func() {
		durables, entries, values = make([]durableChange, 0, count), make([]entry, 0, names+others), make([]byte, 0, 32*count+80*names)
	})
	if !open {
		return
	}
	c.capturing.durables, c.capturing.values = append(durables, c.capturing.durables...), codec.Encoder(values)
	c.capturing.entries = append(entries, c.capturing.entries...)
	for _, n := range c.saving.names {
		c.captureName(n)
		if !job.spend(changeWork) {
			return
		}
	}
	for i := 0; i < len(c.inOrder) && len(c.capturing.durables) < c.saving.durables; i++ {
		work := 1
		if b := &c.inOrder[i].backlog; b.changedIn != 0 {
			c.captureBeforeChange(b)
			work = changeWork
		}
		if !job.spend(work) {
			return
		}
	}
	if !c.captureTopicSessions(job) {
		return
	}
	c.capturing = nil
	if c.saving.deletions {
		// Those that are left waiting in the middle of the old list go on in it.
		c.inOrder = slices.DeleteFunc(slices.Clone(c.inOrder), func(d *durable) bool { return d.deleted && d.changedIn == 0 })
	}
}

// touch must precede any change to a durable's recorded state. It puts the durable in
// the next checkpoint.
func (c *Channel) touch(b *backlog) {
	if b.changedIn != c.checkpoints && b.durable != nil {
		c.captureBeforeChange(b)
		b.changedIn = c.checkpoints
		c.unsaved.durables++
	}
}

// captureName is captureBeforeChange for a name.
func (c *Channel) captureName(n *name) {
	if n.changedIn != 0 && n.changedIn != c.checkpoints {
		cp := c.capturing
		n.changedIn, cp.entries = 0, append(cp.entries, entry{nameKey(n.key), cp.encode(!n.deleted, n.fields)})
	}
}

// captureBeforeChange adds a durable to the checkpoint that has been begun, if that is
// still waiting for it.
func (c *Channel) captureBeforeChange(b *backlog) {
	if b.changedIn == 0 || b.changedIn == c.checkpoints {
		return
	}
	const fewPositions = 256
	d, cp := b.durable, c.capturing
	d.changedIn = 0
	change := durableChange{definition: d.definition, owed: d.owed.Clone(), values: d.values.takeChanges()}
	if d.deleted || d.tries.Len()+d.notBefore.Len() <= fewPositions {
		change.progress = cp.encode(!d.deleted, d.progressFields)
	} else {
		large := *d
		large.rareState = new(*d.rareState)
		large.dead, large.tries, large.notBefore = d.dead.Clone(), d.tries.Clone(), d.notBefore.Clone()
		large.purged = d.purged.Clone()
		change.large = &large
	}
	cp.durables = append(cp.durables, change)
}

// Saved says that the store has the last Checkpoint.
func (c *Channel) Saved() {
	c.saving = changes{}
	c.saves.Add(1)
}

// Bytes returns about how much Write writes of what there can be much of, and rather more than less.
func (cp *Checkpoint) Bytes() (size int) {
	const framing = 8 // of an entry, in the store's batch
	for _, e := range cp.entries {
		size += framing + len(e.key) + len(e.value)
	}
	for i := range cp.durables {
		d := &cp.durables[i]
		coded := int(d.owed.CodedBytes())
		size += entryBytes + d.textBytes() + len(d.progress) + coded + coded/2
		if d.values != nil {
			size += lastValueBytes * (min(d.values.updates.len(), d.owed.Len()) + d.values.removed.len())
		}
	}
	for _, delta := range cp.maps {
		size += delta.bytes
	}
	return size + cp.topics.bytes + int(cp.delayed.size())
}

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
	cp.ttls.write(w)
	cp.sizes.write(w)
	cp.connections.write(w)
	cp.disconnects.write(w)
	var scratch []byte
	for i := range cp.durables {
		d := &cp.durables[i]
		if d.values != nil {
			d.values.write(w, d.id, &d.owed)
		}
		if d.large != nil {
			d.progress = cp.encode(true, d.large.progressFields)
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
	cp.topics.write(w)
	writeParkings(w, cp.parkings)
	cp.delayed.write(w)
	for name, delta := range cp.maps {
		if delta.destroyed {
			w.DeleteRange(mapBound(name, 0), mapBound(name, 1))
		}
		for key, value := range delta.values {
			put(mapKey(name, key), value)
		}
	}
}
