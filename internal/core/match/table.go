package match

import (
	"hash/maphash"
	"math/bits"
)

// A table maps keys to values by linear probing. It stands in for a Go map, whose
// look-ups wait for memory two or three times in a row once it outgrows the cache.
type table[V any] struct {
	slots []slot[V] // at most half are used, and their number is a power of two
	size  int
}

type slot[V any] struct {
	used  bool
	key   Key
	value V
}

// multiplier is secret, so that clients cannot choose values that collide.
var multiplier = maphash.String(maphash.MakeSeed(), "") | 1

func (t *table[V]) home(key Key) int {
	i, _ := bits.Mul64((key.Hi^key.Lo)*multiplier, uint64(len(t.slots)))
	return int(i)
}

// probe returns the index of the slot that has key, or would get it.
func (t *table[V]) probe(key Key) int {
	i := t.home(key)
	for t.slots[i].used && t.slots[i].key != key {
		i = (i + 1) & (len(t.slots) - 1)
	}
	return i
}

// prefetch starts to load the slots where a search for key begins, and nearly always ends.
// Nothing waits for its result, so the loads of many keys in a row overlap.
func (t *table[V]) prefetch(key Key) uint64 {
	i, mask := t.home(key), len(t.slots)-1
	return t.slots[i].key.Hi + t.slots[(i+1)&mask].key.Hi + t.slots[(i+2)&mask].key.Hi
}

// get returns nil if key is not there. The pointer lasts until t changes.
func (t *table[V]) get(key Key) *V {
	if t.size > 0 {
		if s := &t.slots[t.probe(key)]; s.used {
			return &s.value
		}
	}
	return nil
}

// add adds a key that is not there yet. The pointer lasts until t changes.
func (t *table[V]) add(key Key) *V {
	t.size++
	if 2*t.size > len(t.slots) {
		t.resize(max(2, 2*len(t.slots)))
	}
	s := &t.slots[t.probe(key)]
	s.used, s.key = true, key
	return &s.value
}

// remove removes a key that is there, and moves up those that it had displaced.
func (t *table[V]) remove(key Key) {
	hole, mask := t.probe(key), len(t.slots)-1
	for i := (hole + 1) & mask; t.slots[i].used; i = (i + 1) & mask {
		if (i-t.home(t.slots[i].key))&mask >= (i-hole)&mask {
			t.slots[hole], hole = t.slots[i], i
		}
	}
	t.slots[hole] = slot[V]{}
	t.size--
	if 8*t.size < len(t.slots) {
		t.resize(len(t.slots) / 2)
	}
}

func (t *table[V]) resize(slots int) {
	old := t.slots
	t.slots = make([]slot[V], slots)
	for _, s := range old {
		if s.used {
			t.slots[t.probe(s.key)] = s
		}
	}
}
