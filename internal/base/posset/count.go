package posset

import (
	"iter"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// Count returns how many positions of s lie within r.
func (s *Set) Count(r message.Range) int {
	const fewestToRank = 16 // a rank is counted from the bottom of the bitmap
	if r.From >= r.To {
		return 0
	}
	n := s.search(r.To) - s.search(r.From)
	switch {
	case s.bits == nil:
	case r.To-r.From >= fewestToRank:
		n += int(s.bits.Rank(uint64(r.To - 1)))
		if r.From > 0 {
			n -= int(s.bits.Rank(uint64(r.From - 1)))
		}
	default:
		for p := r.From; p < r.To; p++ {
			if s.bits.Contains(uint64(p)) {
				n++
			}
		}
	}
	return n
}

// Each yields the positions of s that lie within r, rising. The set must not change meanwhile.
func (s *Set) Each(r message.Range) iter.Seq[message.Position] {
	return func(yield func(message.Position) bool) {
		if s.bits != nil && uint64(r.From) <= s.bits.Maximum() {
			it := s.bits.Iterator()
			for it.AdvanceIfNeeded(uint64(r.From)); it.HasNext(); {
				if p := message.Position(it.Next()); p >= r.To || !yield(p) {
					return
				}
			}
		}
		for i := s.search(r.From); i < len(s.tail) && s.at(i) < r.To; i++ {
			if !yield(s.at(i)) {
				return
			}
		}
	}
}

// Delete takes p out of s, and reports whether it was there.
func (s *Set) Delete(p message.Position) (found bool) {
	if i := s.search(p); i < len(s.tail) && s.at(i) == p {
		s.cutTail(i, i+1)
		return true
	}
	if s.bits == nil {
		return false
	}
	found = s.bits.CheckedRemove(uint64(p))
	if s.bits.IsEmpty() {
		s.bits = nil
	}
	return found
}
