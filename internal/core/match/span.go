package match

import (
	"math"
	"slices"
)

// A span is the values from one bound up to, but not including, another.
type span struct{ from, to value }

var (
	everything = span{value{kind: kindAbsent}, value{kind: kindEnd}}
	present    = span{value{kind: kindNull}, value{kind: kindEnd}}
	missing    = span{value{kind: kindAbsent}, value{kind: kindNull}}
	numbers    = span{value{kind: kindNumber, number: math.Inf(-1)}, value{kind: kindNumber, number: math.Inf(1), past: true}}
	texts      = span{value{kind: kindString}, value{kind: kindComposite}}
)

func point(v value) span { return span{v, v.justAfter()} }

func (s span) isPoint() bool { return s == point(s.from) }

// spans are rising, not empty, and do not overlap.
type spans []span

func (ss spans) contain(v *value) bool {
	low, high := 0, len(ss)
	for low < high {
		switch mid := (low + high) / 2; {
		case compare(v, &ss[mid].from) < 0:
			high = mid
		case compare(v, &ss[mid].to) >= 0:
			low = mid + 1
		default:
			return true
		}
	}
	return false
}

func (ss spans) arePoints() bool {
	return !slices.ContainsFunc(ss, func(s span) bool { return !s.isPoint() })
}

func (ss spans) intersect(other spans) spans {
	var both spans
	for _, a := range ss {
		for _, b := range other {
			if compare(&a.from, &b.from) > 0 {
				b.from = a.from
			}
			if compare(&a.to, &b.to) < 0 {
				b.to = a.to
			}
			if compare(&b.from, &b.to) < 0 {
				both = append(both, b)
			}
		}
	}
	return both
}

// union joins spans that come in any order, in their own memory.
func union(list []span) spans {
	slices.SortFunc(list, func(a, b span) int { return compare(&a.from, &b.from) })
	joined := list[:0]
	for _, s := range list {
		last := len(joined) - 1
		if last < 0 || compare(&joined[last].to, &s.from) < 0 {
			joined = append(joined, s)
		} else if compare(&joined[last].to, &s.to) < 0 {
			joined[last].to = s.to
		}
	}
	return joined
}
