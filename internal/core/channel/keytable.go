package channel

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

const (
	// fewKeys is how many unused places a table of keys may have in any case.
	fewKeys = 1024
	// storedKeyBytes is the size of a key in the store, after its durable's prefix.
	storedKeyBytes = 16
)

// A keyTable leads from the keys of a last-value durable to the positions of their values.
type keyTable struct {
	// newest may also have keys whose value was dropped and is no longer owed.
	newest map[match.Key]message.Position
	// A Go map never shrinks. So once forgotten is high, newest is copied to successor,
	// which meanwhile gets every change too.
	forgotten int
	successor map[match.Key]message.Position
	pruning   bool

	unsaved valueChange
}

// A valueChange is what has happened to a table's keys since a checkpoint.
type valueChange struct {
	replace bool // no stored key is left
	removed chunkedList[match.Key]
	// Those of the updates that are still owed are the ones to store, which spares the
	// checkpoint a look-up for each.
	updates chunkedList[keyedPosition]
}

type keyedPosition struct {
	key      match.Key
	position message.Position
}

func emptyKeyTable() keyTable {
	return keyTable{newest: map[match.Key]message.Position{}, unsaved: valueChange{replace: true}}
}

func (v *lastValues) setKey(key match.Key, position message.Position) {
	updates := &v.unsaved.updates
	if updates.len() > 2*len(v.newest)+chunkItems {
		for _, u := range updates.takeOldest() {
			if v.durable.owed.Contains(u.position) {
				updates.add(u)
			}
		}
		v.work += 2 * chunkItems
	}
	updates.add(keyedPosition{key, position})
	v.newest[key] = position
	if v.successor != nil {
		v.successor[key] = position
	}
}

func (v *lastValues) forgetKey(c *Channel, key match.Key) {
	delete(v.newest, key)
	delete(v.successor, key)
	v.forgotten++
	v.unsaved.removed.add(key)
	c.unsaved.bytes += storedKeyBytes
}

// shrank follows a delete.
func (v *lastValues) shrank(c *Channel) {
	if v.durable.owed.Empty() || v.forgotten%fewKeys == 0 {
		v.dropped(c)
	}
	v.pruneIfSparse(c)
}

func (v *lastValues) pruneIfSparse(c *Channel) {
	if v.forgotten > 3*len(v.newest)+fewKeys {
		v.startPruning(c)
	}
}

// dropped forgets the keys whose values have been dropped, once they are most of all.
// Until the views have heard of a value, its key must still lead to it.
func (v *lastValues) dropped(c *Channel) {
	switch owed := &v.durable.owed; {
	case v.views.hasDrops():
	case owed.Empty() && len(v.newest) > 0:
		c.touch(&v.durable.backlog)
		v.keyTable = emptyKeyTable()
	case len(v.newest) > 2*owed.Len()+fewKeys:
		v.startPruning(c)
	}
}

func (v *lastValues) startPruning(c *Channel) {
	switch {
	case v.pruning:
	case c.started.IsZero():
		v.prune(c, &slicer{yield: NeverYield})
	default:
		v.pruning = true
		c.deadlines.set(&deadline{fire: func(job *slicer) {
			if v.pruning && v.successor == nil {
				v.prune(c, job)
			}
		}}, 0)
	}
}

// prune copies the keys that have a value to a new map, and forgets the others.
func (v *lastValues) prune(c *Channel, job *slicer) {
	d := v.durable
	v.successor, v.forgotten = map[match.Key]message.Position{}, 0
	stale := 0
	for key, position := range v.newest {
		if d.owed.Contains(position) || v.views.awaitsDrop(position) {
			v.successor[key] = position
		} else {
			c.touch(&d.backlog)
			v.forgetKey(c, key)
			stale++
		}
		open := job.spend(keyWork / 2)
		if !open || v.successor == nil { // the table has been emptied meanwhile
			return
		}
	}
	v.newest, v.successor, v.forgotten, v.pruning = v.successor, nil, v.forgotten-stale, false
	v.pruneIfSparse(c)
}

// takeChanges returns what the next checkpoint is to store, or nil for a durable of another type.
func (v *lastValues) takeChanges() *valueChange {
	if v == nil {
		return nil
	}
	change := v.unsaved
	v.unsaved = valueChange{}
	return &change
}

// unsavedKeys returns about how many keys the next checkpoint will set or delete.
func (t *keyTable) unsavedKeys() int {
	return min(t.unsaved.updates.len(), len(t.newest)) + t.unsaved.removed.len()
}

// write stores the change to a durable that is owed the given positions.
func (change *valueChange) write(w Writer, id DurableID, owed *posset.Set) {
	prefix := idKey(prefixValue, id)
	if change.replace {
		w.DeleteRange(prefix, idKey(prefixValue, id+1))
	}
	key, value := slices.Clone(prefix), []byte(nil)
	keyOf := func(k match.Key) []byte {
		key = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key[:len(prefix)], k.Hi), k.Lo)
		return key
	}
	// The store takes keys several times faster in their order. Removals come first, since
	// a key may have come back.
	for _, k := range slices.SortedFunc(change.removed.all(), func(a, b match.Key) int { return cmp.Compare(a.Hi, b.Hi) }) {
		w.Delete(keyOf(k))
	}
	current := make([]keyedPosition, 0, min(change.updates.len(), owed.Len()))
	for u := range change.updates.all() {
		if owed.Contains(u.position) {
			current = append(current, u)
		}
	}
	slices.SortFunc(current, func(a, b keyedPosition) int { return cmp.Compare(a.key.Hi, b.key.Hi) })
	for _, u := range current {
		value = binary.AppendUvarint(value[:0], uint64(u.position))
		w.Set(keyOf(u.key), value)
	}
}

func (c *Channel) loadValues(d *durable) {
	prefix := idKey(prefixValue, d.id)
	d.values.keyTable = keyTable{newest: make(map[match.Key]message.Position, d.owed.Len())}
	c.scan(prefix, idKey(prefixValue, d.id+1), func(key, value []byte) bool {
		position, size := binary.Uvarint(value)
		if !c.require(key, size > 0 && len(key) == len(prefix)+storedKeyBytes) {
			return false
		}
		hash := key[len(prefix):]
		d.values.newest[match.Key{Hi: binary.BigEndian.Uint64(hash), Lo: binary.BigEndian.Uint64(hash[8:])}] = message.Position(position)
		return true
	})
}
