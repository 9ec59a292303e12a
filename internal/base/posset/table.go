package posset

import (
	"fmt"
	"iter"
	"maps"
	"math/bits"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/message"
)

const pageSize = 64

// A Table is a map from positions to values, for callers that visit neighbours in turn.
// Those share a page, where a Go map would cost a cache miss for each. The zero Table is
// empty. It is for one goroutine at a time, even to read.
type Table[V any] struct {
	pages map[message.Position]*page[V] // by their first positions
	count int
	// last is the page at lastStart, or nil if there is none.
	last      *page[V]
	lastStart message.Position
}

// A page has the values of the positions that are present, and no room for the others.
type page[V any] struct {
	present uint64
	values  []V
}

// index returns the bit of a position and the place of its value.
func (pg *page[V]) index(p message.Position) (bit uint64, i int) {
	bit = 1 << (p % pageSize)
	return bit, bits.OnesCount64(pg.present & (bit - 1))
}

func (t *Table[V]) pageOf(p message.Position) *page[V] {
	if start := p - p%pageSize; start != t.lastStart {
		t.last, t.lastStart = t.pages[start], start
	}
	return t.last
}

// Len returns the number of positions that have a value.
func (t *Table[V]) Len() int { return t.count }

// Get returns the value of p, or the zero value if it has none.
func (t *Table[V]) Get(p message.Position) (value V, found bool) {
	if t.count == 0 { // so an empty table is never written to
		return value, false
	}
	if pg := t.pageOf(p); pg != nil {
		if bit, i := pg.index(p); pg.present&bit != 0 {
			return pg.values[i], true
		}
	}
	return value, false
}

// At is Get for a caller to whom the zero value means none.
func (t *Table[V]) At(p message.Position) V {
	value, _ := t.Get(p)
	return value
}

// Set gives p a value.
func (t *Table[V]) Set(p message.Position, value V) {
	pg := t.pageOf(p)
	if pg == nil {
		pg = t.addPage()
	}
	bit, i := pg.index(p)
	if pg.present&bit == 0 {
		pg.present |= bit
		pg.values = append(pg.values, value)
		copy(pg.values[i+1:], pg.values[i:])
		t.count++
	}
	pg.values[i] = value
}

// addPage adds the page at lastStart, with as much room as its predecessor uses.
func (t *Table[V]) addPage() *page[V] {
	if t.pages == nil {
		t.pages = map[message.Position]*page[V]{}
	}
	t.last = new(page[V])
	if before := t.pages[t.lastStart-pageSize]; before != nil {
		t.last.values = make([]V, 0, len(before.values))
	}
	t.pages[t.lastStart] = t.last
	return t.last
}

// Delete removes the value of p, if it has one.
func (t *Table[V]) Delete(p message.Position) {
	pg := t.pageOf(p)
	if pg == nil {
		return
	}
	bit, i := pg.index(p)
	if pg.present&bit == 0 {
		return
	}
	pg.present &^= bit
	t.count--
	switch {
	case pg.present == 0:
		delete(t.pages, t.lastStart)
		t.last = nil
	case i == 0:
		clear(pg.values[:1])
		pg.values = pg.values[1:]
	default:
		pg.values = slices.Delete(pg.values, i, i+1)
	}
}

// DeleteAll removes the values of some positions. Its cost follows the fewer of those and t's.
func (t *Table[V]) DeleteAll(positions message.Ranges) {
	switch {
	case t.count == 0:
	case t.count < positions.Len():
		for start, pg := range t.pages {
			for present := pg.present; present != 0; present &= present - 1 {
				if p := start + message.Position(bits.TrailingZeros64(present)); positions.Contains(p) {
					t.Delete(p)
				}
			}
		}
	default:
		for p := range positions.All() {
			t.Delete(p)
		}
	}
}

// All yields each position with its value, rising. What changes meanwhile may or may not show.
func (t *Table[V]) All() iter.Seq2[message.Position, V] {
	return func(yield func(message.Position, V) bool) {
		for _, start := range slices.Sorted(maps.Keys(t.pages)) {
			pg := t.pages[start]
			if pg == nil {
				continue
			}
			var values [pageSize]V
			present, n := pg.present, copy(values[:], pg.values)
			for _, value := range values[:n] {
				if !yield(start+message.Position(bits.TrailingZeros64(present)), value) {
					return
				}
				present &= present - 1
			}
		}
	}
}

// Clone returns a copy that another goroutine may use while t goes on changing.
func (t *Table[V]) Clone() Table[V] {
	pages := make(map[message.Position]*page[V], len(t.pages))
	for start, pg := range t.pages {
		pages[start] = &page[V]{pg.present, slices.Clone(pg.values)}
	}
	return Table[V]{pages: pages, count: t.count, last: pages[0]}
}

// String prints t as a Go map is printed.
func (t Table[V]) String() string { return fmt.Sprint(maps.Collect(t.All())) }
