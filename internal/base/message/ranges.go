package message

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/callsign-mq/callsign/internal/base/codec"
)

// A Position is a message's ordinal in its channel, counted from 1.
type Position uint64

// A Range is the positions from From up to, but not including, To.
type Range struct{ From, To Position }

// Len returns the number of positions in r.
func (r Range) Len() int { return int(r.To - r.From) }

// Ranges is a set of positions as rising, non-empty ranges that do not touch.
// Like append, methods that return Ranges may reuse the receiver's memory.
type Ranges []Range

// Len returns the number of positions in rs.
func (rs Ranges) Len() int {
	n := 0
	for _, r := range rs {
		n += r.Len()
	}
	return n
}

// All yields each position, rising.
func (rs Ranges) All() iter.Seq[Position] {
	return func(yield func(Position) bool) {
		for _, r := range rs {
			for p := r.From; p < r.To; p++ {
				if !yield(p) {
					return
				}
			}
		}
	}
}

// search returns the index of the first range that ends after p.
func (rs Ranges) search(p Position) int {
	return sort.Search(len(rs), func(i int) bool { return rs[i].To > p })
}

// Contains reports whether p is in rs.
func (rs Ranges) Contains(p Position) bool {
	i := rs.search(p)
	return i < len(rs) && rs[i].From <= p
}

// AddOne adds p to rs.
func (rs Ranges) AddOne(p Position) Ranges { return rs.Add(Range{p, p + 1}) }

// Add adds r to rs. Adding at the end takes constant time.
func (rs Ranges) Add(r Range) Ranges {
	last := len(rs) - 1
	switch {
	case r.From >= r.To:
		return rs
	case last < 0 || rs[last].To < r.From:
		return append(rs, r)
	case rs[last].From <= r.From:
		rs[last].To = max(rs[last].To, r.To)
		return rs
	}
	i, _ := slices.BinarySearchFunc(rs, r.From, func(x Range, p Position) int { return cmp.Compare(x.To, p) })
	j := i
	for ; j < len(rs) && rs[j].From <= r.To; j++ {
		r = Range{min(r.From, rs[j].From), max(r.To, rs[j].To)}
	}
	return slices.Replace(rs, i, j, r)
}

// Union adds every position of other to rs. Its cost follows other, and the part
// of rs from where other starts.
func (rs Ranges) Union(other Ranges) Ranges {
	// Each Add in the middle moves the rest, so beyond a few, merge in one pass.
	const few = 8
	var later Ranges
	if len(other) > few {
		start := rs.search(other[0].From)
		rs, later = rs[:start], slices.Clone(rs[start:])
	}
	for _, r := range other {
		for ; len(later) > 0 && later[0].From <= r.From; later = later[1:] {
			rs = rs.Add(later[0])
		}
		rs = rs.Add(r)
	}
	for _, r := range later {
		rs = rs.Add(r)
	}
	return rs
}

// Remove takes the positions of other out of rs. It also returns, in memory of
// their own, those that were there. Its cost follows the part of rs that other
// spans, as long as that is at the front.
func (rs Ranges) Remove(other Ranges) (left, removed Ranges) {
	if len(rs) == 0 || len(other) == 0 {
		return rs, nil
	}
	start := rs.search(other[0].From)
	end := start
	var kept Ranges
	for ; end < len(rs) && len(other) > 0; end++ {
		r := rs[end]
		for len(other) > 0 && other[0].From < r.To {
			o := other[0]
			if o.To > r.From {
				kept = kept.Add(Range{r.From, o.From})
				removed = removed.Add(Range{max(r.From, o.From), min(r.To, o.To)})
				r.From = min(r.To, o.To)
			}
			if o.To > r.To {
				break
			}
			other = other[1:]
		}
		kept = kept.Add(r)
	}
	if start == 0 && len(kept) <= end {
		left = rs[end-len(kept):]
		copy(left, kept)
		return left, removed
	}
	return slices.Replace(rs, start, end, kept...), removed
}

// Code codes a count and then, for each range, its distance from the end of the
// one before (from 0 for the first) and its length. Decoding checks the order.
func (rs *Ranges) Code(c *codec.Coder) {
	const maxPosition = 1 << 62
	var end Position
	codec.List(c, rs, func(r *Range) {
		gap, length := r.From-end, r.To-r.From
		codec.Uint(c, &gap)
		codec.Uint(c, &length)
		if c.Decoding() {
			if gap == 0 || length == 0 || max(gap, length, end) > maxPosition {
				c.Fail()
			}
			*r = Range{end + gap, end + gap + length}
		}
		end = r.To
	})
}

// First returns, in memory of their own, the lowest n positions of rs below a bound.
func (rs Ranges) First(n int, below Position) (first Ranges) {
	for _, r := range rs {
		if n <= 0 || r.From >= below {
			break
		}
		r.To = min(r.To, below, r.From+Position(min(n, r.Len())))
		first, n = append(first, r), n-r.Len()
	}
	return first
}

// End returns the position after the highest, or zero if there is none.
func (rs Ranges) End() Position {
	if len(rs) == 0 {
		return 0
	}
	return rs[len(rs)-1].To
}
