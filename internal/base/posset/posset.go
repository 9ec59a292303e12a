// Package posset is a compressed set of positions, shaped for backlogs: new
// positions arrive at the top, and are read and removed mostly at the bottom.
package posset

import (
	"math"
	"slices"
	"sort"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// End is above every position.
const End = message.Position(math.MaxUint64)

// Appended positions wait in a list, because reaching into a bitmap costs several
// cache misses, which a publish to one of 100,000 durables cannot afford. Dense
// ones move on in small lots. Sparse ones stay much longer: a bitmap would spend
// some 80 bytes on each lone position, and the list spends 4.
const (
	denseLot  = 64
	denseGap  = 512 // the most that dense positions are apart, on average
	sparseLot = 4096
)

// A Set is a set of positions. The zero Set is empty. It is for one goroutine at
// a time.
type Set struct {
	// What Append reads comes before bits, so that it spans few cache lines.
	lent  bool     // a clone reads tail, so what is in it must stay as it is
	early uint8    // by how much its dense lots are smaller
	tail  []uint32 // offsets from base: rising, and above all of bits
	base  message.Position
	bits  *roaring64.Bitmap // nil or not empty
}

// Stagger makes s allocate at other moments than sets with other numbers. Thousands that
// take the same positions would otherwise all grow in one step.
func (s *Set) Stagger(number uint64) { s.early = uint8(number % (denseLot / 2)) }

// Clone returns a copy that another goroutine may use while s goes on changing.
func (s *Set) Clone() Set {
	s.lent = len(s.tail) > 0 || s.lent
	clone := Set{tail: slices.Clip(s.tail), base: s.base, lent: true}
	if s.bits != nil {
		clone.bits = s.bits.Clone()
	}
	return clone
}

func (s *Set) at(i int) message.Position { return s.base + message.Position(s.tail[i]) }

// search returns how many positions of the tail are below p.
func (s *Set) search(p message.Position) int {
	if len(s.tail) == 0 || p <= s.base {
		return 0
	}
	return sort.Search(len(s.tail), func(i int) bool { return s.at(i) >= p })
}

// Append adds p, which must be above every position in s.
func (s *Set) Append(p message.Position) {
	n, offset := message.Position(len(s.tail)), p-s.base
	if n >= denseLot-message.Position(s.early) && offset < n*denseGap || n >= sparseLot || offset > math.MaxUint32 {
		s.fold()
	}
	if len(s.tail) == 0 {
		s.base = p
	}
	s.tail = append(s.tail, uint32(p-s.base))
}

// fold moves the tail into the bitmap.
func (s *Set) fold() {
	if len(s.tail) > 0 {
		s.addTailOf(s)
		s.clearTail()
	}
}

func (s *Set) clearTail() {
	s.tail = s.tail[:0]
	if s.lent || cap(s.tail) > 2*denseLot {
		s.tail, s.lent = nil, false
	}
}

func (s *Set) addTailOf(other *Set) {
	var lot [denseLot]uint64
	for offsets := range slices.Chunk(other.tail, len(lot)) {
		for i, offset := range offsets {
			lot[i] = uint64(other.base) + uint64(offset)
		}
		s.bitmap().AddMany(lot[:len(offsets)])
	}
}

// bitmap returns the bitmap, for a caller that adds to it.
func (s *Set) bitmap() *roaring64.Bitmap {
	if s.bits == nil {
		s.bits = roaring64.New()
	}
	return s.bits
}

// Add adds the positions of rs.
func (s *Set) Add(rs ...message.Range) {
	for _, r := range rs {
		s.fold()
		if r.Len() == 1 {
			s.bitmap().Add(uint64(r.From))
		} else if r.From < r.To {
			s.bitmap().AddRange(uint64(r.From), uint64(r.To))
		}
	}
}

// AddSet adds the positions of other.
func (s *Set) AddSet(other *Set) {
	s.fold()
	if other.bits != nil {
		s.bitmap().Or(other.bits)
	}
	s.addTailOf(other)
}

// AppendSet adds the positions of other, which must be above every position in s. It
// may change how other is laid out, so that the next call is quicker.
func (s *Set) AppendSet(other *Set) {
	const few = 8
	if other.bits != nil || len(other.tail) > few {
		if len(other.tail) > 0 {
			other.fold()
			other.bits.RunOptimize() // or thousands of sets would all outgrow their arrays in one call
		}
		s.AddSet(other)
		return
	}
	for i := range other.tail {
		s.Append(other.at(i))
	}
}

// Remove takes out the positions of rs.
func (s *Set) Remove(rs ...message.Range) {
	for _, r := range rs {
		if r.From >= r.To {
			continue
		}
		s.cutTail(s.search(r.From), s.search(r.To))
		if s.bits == nil {
			continue
		}
		if r.Len() == 1 {
			s.bits.Remove(uint64(r.From))
		} else {
			s.bits.RemoveRange(uint64(r.From), uint64(r.To))
		}
		if s.bits.IsEmpty() {
			s.bits = nil
		}
	}
}

func (s *Set) cutTail(i, j int) {
	switch {
	case i == j:
	case j-i == len(s.tail):
		s.clearTail()
	case i == 0:
		s.tail = s.tail[j:]
	case s.lent:
		s.tail, s.lent = slices.Concat(s.tail[:i], s.tail[j:]), false
	default:
		s.tail = slices.Delete(s.tail, i, j)
	}
}

// Contains reports whether p is in s.
func (s *Set) Contains(p message.Position) bool {
	i := s.search(p)
	return i < len(s.tail) && s.at(i) == p || s.bits != nil && s.bits.Contains(uint64(p))
}

// Len returns the number of positions in s.
func (s *Set) Len() int {
	if s.bits == nil {
		return len(s.tail)
	}
	return len(s.tail) + int(s.bits.GetCardinality())
}

// Min returns the lowest position, or End if s is empty.
func (s *Set) Min() message.Position {
	switch {
	case s.bits != nil:
		return message.Position(s.bits.Minimum())
	case len(s.tail) > 0:
		return s.at(0)
	}
	return End
}

// Bottom returns a position at or below Min. It spares a sparse set a cache miss.
func (s *Set) Bottom() message.Position {
	if s.bits == nil && len(s.tail) > 0 {
		return s.base
	}
	return s.Min()
}

// Max returns the highest position, or zero if s is empty.
func (s *Set) Max() message.Position {
	switch {
	case len(s.tail) > 0:
		return s.at(len(s.tail) - 1)
	case s.bits != nil:
		return message.Position(s.bits.Maximum())
	}
	return 0
}

// Empty reports whether s has no positions.
func (s *Set) Empty() bool { return s.bits == nil && len(s.tail) == 0 }

// First returns the lowest n positions of s that lie within r.
func (s *Set) First(n int, r message.Range) message.Ranges {
	var found message.Ranges
	if s.bits != nil && n > 0 {
		found = firstOf(s.bits, n, r)
		n -= found.Len()
	}
	for i := s.search(r.From); n > 0 && i < len(s.tail) && s.at(i) < r.To; i, n = i+1, n-1 {
		found = found.AddOne(s.at(i))
	}
	return found
}

func firstOf(bits *roaring64.Bitmap, n int, r message.Range) message.Ranges {
	to := min(uint64(r.To), bits.Maximum()+1)
	if uint64(r.From) >= to {
		return nil
	}
	it := bits.Iterator()
	it.AdvanceIfNeeded(uint64(r.From))
	first := it.PeekNext()
	if first >= to {
		return nil
	}
	// An unbroken stretch is recognised by counting, without a walk.
	span := min(uint64(n), to-first)
	if last := first + span - 1; span == 1 || bits.Contains(last) && bits.Rank(last)-bits.Rank(first) == span-1 {
		return message.Ranges{{From: message.Position(first), To: message.Position(last + 1)}}
	}
	var found message.Ranges
	for ; n > 0 && it.HasNext() && it.PeekNext() < to; n-- {
		found = found.AddOne(message.Position(it.Next()))
	}
	return found
}

// Within returns the positions of s that lie within rs.
func (s *Set) Within(rs ...message.Range) message.Ranges {
	const fewestToWalk = 16 // a walk starts at the bottom of the bitmap
	var found message.Ranges
	for _, r := range rs {
		if r.To-r.From >= fewestToWalk {
			found = found.Union(s.First(math.MaxInt, r))
			continue
		}
		for p := r.From; p < r.To; p++ {
			if s.Contains(p) {
				found = found.AddOne(p)
			}
		}
	}
	return found
}
