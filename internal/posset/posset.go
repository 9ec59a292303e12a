// Package posset is a compressed set of positions, shaped for backlogs: new
// positions arrive at the top, and are read and removed mostly at the bottom.
package posset

import (
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/callsign-mq/callsign/internal/codec"
	"github.com/callsign-mq/callsign/internal/message"
)

// End is above every position.
const End = message.Position(math.MaxUint64)

// recentMax is how many appended positions wait outside the bitmap. Reaching
// into a bitmap costs several cache misses, which a publish to one of 100,000
// durables cannot afford each time.
const recentMax = 32

// A Set is a set of positions. The zero Set is empty. Even its queries may
// rearrange it, so it is for one goroutine at a time.
type Set struct {
	recent []uint64 // rising, and above all of bits
	bits   *roaring64.Bitmap
}

// Append adds p, which must be above every position in s.
func (s *Set) Append(p message.Position) {
	if len(s.recent) == recentMax {
		s.bitmap()
	}
	s.recent = append(s.recent, uint64(p))
}

// bitmap returns the whole set as a bitmap.
func (s *Set) bitmap() *roaring64.Bitmap {
	if s.bits == nil {
		s.bits = roaring64.New()
	}
	if len(s.recent) > 0 {
		s.bits.AddMany(s.recent)
		s.recent = s.recent[:0]
	}
	return s.bits
}

// Add adds the positions of rs.
func (s *Set) Add(rs ...message.Range) {
	for _, r := range rs {
		if r.Len() == 1 {
			s.bitmap().Add(uint64(r.From))
		} else {
			s.bitmap().AddRange(uint64(r.From), uint64(r.To))
		}
	}
}

// AddSet adds the positions of other.
func (s *Set) AddSet(other *Set) {
	if other.bits != nil {
		s.bitmap().Or(other.bits)
	}
	s.bitmap().AddMany(other.recent)
}

// Remove takes out the positions of rs.
func (s *Set) Remove(rs ...message.Range) {
	for _, r := range rs {
		if len(s.recent) > 0 && uint64(r.To) > s.recent[0] {
			i, _ := slices.BinarySearch(s.recent, uint64(r.From))
			j, _ := slices.BinarySearch(s.recent, uint64(r.To))
			s.recent = slices.Delete(s.recent, i, j)
		}
		switch {
		case s.bits == nil || s.bits.IsEmpty():
		case r.Len() == 1:
			s.bits.Remove(uint64(r.From))
		default:
			s.bits.RemoveRange(uint64(r.From), min(uint64(r.To), s.bits.Maximum()+1))
		}
	}
}

// Contains reports whether p is in s.
func (s *Set) Contains(p message.Position) bool {
	return slices.Contains(s.recent, uint64(p)) || s.bits != nil && s.bits.Contains(uint64(p))
}

// Len returns the number of positions in s.
func (s *Set) Len() int {
	if s.bits == nil {
		return len(s.recent)
	}
	return len(s.recent) + int(s.bits.GetCardinality())
}

// Min returns the lowest position, or End if s is empty.
func (s *Set) Min() message.Position {
	switch {
	case s.bits != nil && !s.bits.IsEmpty():
		return message.Position(s.bits.Minimum())
	case len(s.recent) > 0:
		return message.Position(s.recent[0])
	}
	return End
}

// Empty reports whether s has no positions.
func (s *Set) Empty() bool { return s.Min() == End }

// First returns the lowest n positions of s that lie within r.
func (s *Set) First(n int, r message.Range) message.Ranges {
	var found message.Ranges
	if s.bits != nil && !s.bits.IsEmpty() {
		found = firstOf(s.bits, n, r)
		n -= found.Len()
	}
	for _, raw := range s.recent {
		if p := message.Position(raw); n > 0 && r.From <= p && p < r.To {
			found = found.AddOne(p)
			n--
		}
	}
	return found
}

func firstOf(bits *roaring64.Bitmap, n int, r message.Range) message.Ranges {
	to := min(uint64(r.To), bits.Maximum()+1)
	if n <= 0 || uint64(r.From) >= to {
		return nil
	}
	it := bits.Iterator()
	it.AdvanceIfNeeded(uint64(r.From))
	first := it.PeekNext()
	if first >= to {
		return nil
	}
	// An unbroken stretch is recognised by counting, without a walk.
	if span := min(uint64(n), to-first); span == 1 || bits.Rank(first+span-1)-bits.Rank(first) == span-1 {
		return message.Ranges{{From: message.Position(first), To: message.Position(first + span)}}
	}
	var found message.Ranges
	for ; n > 0 && it.HasNext() && it.PeekNext() < to; n-- {
		found = found.AddOne(message.Position(it.Next()))
	}
	return found
}

// Within returns the positions of s that lie within rs.
func (s *Set) Within(rs ...message.Range) message.Ranges {
	var found message.Ranges
	for _, r := range rs {
		if r.Len() != 1 {
			found = found.Union(s.First(math.MaxInt, r))
		} else if s.Contains(r.From) {
			found = found.Add(r)
		}
	}
	return found
}

// Code codes the bitmap in the Roaring format (empty for none), and then the
// recent positions, each as its distance from the one before.
func (s *Set) Code(c *codec.Coder) {
	var raw []byte
	var err error
	if !c.Decoding() && s.bits != nil && !s.bits.IsEmpty() {
		s.bits.RunOptimize()
		raw, err = s.bits.ToBytes()
	}
	if codec.Bytes(c, &raw); c.Decoding() && len(raw) > 0 {
		s.bits = roaring64.New()
		err = s.bits.UnmarshalBinary(raw)
	}
	if err != nil {
		c.Fail()
	}
	var last uint64
	codec.List(c, &s.recent, func(p *uint64) {
		step := *p - last
		codec.Uint(c, &step)
		last += step
		*p = last
	})
}
