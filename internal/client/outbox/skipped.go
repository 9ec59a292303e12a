package outbox

import (
	"slices"
	"sort"
)

// maxSkips bounds the memory of a program that leaves a gap after every number.
const maxSkips = 1 << 16

// A skip is the numbers between two that were stored one after the other.
type skip struct{ after, before uint64 }

// skips are the latest gaps among the numbers that this outbox has had stored, rising.
type skips []skip

func (s *skips) add(after, before uint64) {
	if len(*s) == 2*maxSkips {
		*s = slices.Delete(*s, 0, maxSkips)
	}
	*s = append(*s, skip{after, before})
}

// search returns the index of the first skip that ends above seq.
func (s skips) search(seq uint64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].before > seq })
}

// noteSkips records the gaps before and among the messages stored up to through.
func (o *Outbox) noteSkips(through uint64) {
	previous := o.counts.LastSeq
	for i := 0; i < len(o.batches) && o.batches[i].First <= through; i++ {
		b := &o.batches[i]
		if b.First > previous+1 {
			o.skips.add(previous, b.First)
		}
		previous = max(previous, b.last())
	}
}

// Skipped reports whether the server would call seq a duplicate although it never
// stored it, because this outbox left it out or had it refused, and went on.
func (o *Outbox) Skipped(seq uint64) bool {
	if seq > o.counts.LastSeq {
		return false
	}
	i := o.skips.search(seq)
	return i < len(o.skips) && o.skips[i].after < seq
}

// rewind goes back to a server whose highest number is lower than it was.
func (o *Outbox) rewind(lastSeq uint64) {
	from := max(lastSeq, o.firstLastSeq)
	lost, kept := o.counts.LastSeq-from, o.skips.search(lastSeq)
	for _, s := range o.skips[kept:] {
		lost -= s.before - max(s.after, from) - 1
	}
	o.counts.Stored -= min(lost, o.counts.Stored)
	o.counts.LastSeq, o.firstLastSeq, o.skips = lastSeq, min(lastSeq, o.firstLastSeq), o.skips[:kept]
}
