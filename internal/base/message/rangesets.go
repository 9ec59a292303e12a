package message

import (
	"cmp"
	"slices"
)

// Only returns the range of one position.
func Only(p Position) Range { return Range{p, p + 1} }

// RangesOf returns the set of some positions, which it sorts.
func RangesOf(positions []Position) (rs Ranges) {
	slices.Sort(positions)
	for _, p := range positions {
		rs = rs.AddOne(p)
	}
	return rs
}

// JoinRanges returns the union of ranges that come in any order, in their own memory.
func JoinRanges(ranges []Range) Ranges {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.From, b.From) })
	rs := Ranges(ranges[:0])
	for _, r := range ranges {
		rs = rs.Add(r)
	}
	return rs
}

// Without returns, in memory of their own, the positions of rs that are not in other.
func (rs Ranges) Without(other Ranges) Ranges {
	left, _ := append(Ranges(nil), rs...).Remove(other)
	return left
}

// Within returns, in memory of their own, the positions of rs that lie within some ranges.
func (rs Ranges) Within(within ...Range) (common Ranges) {
	for _, r := range within {
		for i := rs.search(r.From); i < len(rs) && rs[i].From < r.To; i++ {
			common = common.Add(Range{max(rs[i].From, r.From), min(rs[i].To, r.To)})
		}
	}
	return common
}

// FirstWithin is Within for the lowest n positions in one range.
func (rs Ranges) FirstWithin(n int, r Range) (first Ranges) {
	for i := rs.search(r.From); n > 0 && i < len(rs) && rs[i].From < r.To; i++ {
		part := Range{max(rs[i].From, r.From), min(rs[i].To, r.To)}
		part.To = part.From + Position(min(n, part.Len()))
		first, n = first.Add(part), n-part.Len()
	}
	return first
}
