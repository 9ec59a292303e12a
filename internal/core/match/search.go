package match

import (
	"math"
	"runtime"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// A search has two stages. The first reads messages and lists the buckets to
// probe, and the second probes them. In a large index each probe waits for main
// memory, which takes longer than all the rest; done together, they wait once.
const probesAtOnce = 64

// A target is one of the messages being searched for.
type target struct {
	ordinal int
	body    []byte
}

type probe[T comparable] struct {
	target
	buckets *table[bucket[T]]
	key     Key
}

type hit[T comparable] struct {
	target
	value T
}

// Match visits each value whose matcher selects the message, and does not
// allocate. It finds them all first, so visit may use and change the index.
func (x *Index[T]) Match(body []byte, visit func(T)) {
	if in := x.in; in != nil {
		in.prepare(target{0, body})
		in.finish(math.MaxInt, 1, func(_ int, _ []byte, v T) int {
			visit(v)
			return 0
		})
	}
}

// MatchAll is Match for each message in turn, and is quicker in a large index. It
// also gives visit the message's Fields and its place in the block. It looks a few messages
// ahead, so a change that visit makes to the index does not apply at once.
//
// Visit returns the work that it has done, in any unit in which a visit is about 1.
// MatchAll begins no message once maxWork is done, and returns how many it finished.
func (x *Index[T]) MatchAll(messages message.Block, maxWork int, visit func(i int, body []byte, v T) (work int)) (done int) {
	for x.in != nil && len(messages) > 0 && maxWork > 0 {
		in, prepared := x.in, done
		for ; len(messages) > 0 && len(in.probes) < probesAtOnce; prepared++ {
			e, rest, ok := messages.Next()
			messages = rest
			if ok {
				in.prepare(target{prepared, e.Fields()})
			} else {
				messages = nil
			}
		}
		done, maxWork = in.finish(maxWork, prepared, visit)
		if done < prepared {
			break
		}
	}
	return done
}

func (in *index[T]) prepare(t target) {
	in.reading.start(&in.fields, t.body)
	in.listProbes(t, &in.shapes, Key{})
}

func (in *index[T]) listProbes(t target, s *shape[T], key Key) {
	if s.buckets.size > 0 {
		in.probes = append(in.probes, probe[T]{t, &s.buckets, key})
	}
	if !s.longer.empty() {
		eachFound(&in.reading, &s.longer, func(f *field, longer *shape[T]) {
			in.listProbes(t, longer, extend(key, &f.value))
		})
	}
}

// finish searches for the prepared messages, which end before the given ordinal. It
// returns the ordinal at which it stopped, and what is left of maxWork.
func (in *index[T]) finish(maxWork, end int, visit func(int, []byte, T) int) (stopped, workLeft int) {
	var loaded uint64
	for i := range in.probes {
		loaded += in.probes[i].buckets.prefetch(in.probes[i].key)
	}
	runtime.KeepAlive(loaded)
	for i := range in.probes {
		p := &in.probes[i]
		if len(in.hits) >= maxWork && p.ordinal != in.probes[i-1].ordinal {
			end = p.ordinal
			break
		}
		switch b := p.buckets.get(p.key); {
		case b == nil:
		case b.branch == nil:
			in.hits = append(in.hits, hit[T]{p.target, b.sole})
		default:
			in.searchBranch(p.target, b.branch)
		}
	}
	in.reading.end()
	clear(in.probes)
	hits := in.hits
	in.probes, in.hits = in.probes[:0], nil // visit may search again
	for i, h := range hits {
		if maxWork <= 0 && h.ordinal != hits[i-1].ordinal {
			end = h.ordinal
			break
		}
		maxWork -= visit(h.ordinal, h.body, h.value)
	}
	clear(hits)
	in.hits = hits[:0]
	return end, maxWork
}

func (in *index[T]) searchBranch(t target, b *branch[T]) {
	for _, it := range b.groups.items {
		if g := it.key; g.check.Match(t.body) {
			for _, member := range g.members.items {
				in.hits = append(in.hits, hit[T]{t, member.key})
			}
		}
	}
	if b.ranges.empty() {
		return
	}
	if !in.reading.isOf(t.body) {
		in.reading.start(&in.fields, t.body)
	}
	eachFound(&in.reading, &b.ranges, func(f *field, tree *spanTree[branch[T]]) {
		tree.root.containing(&f.value, func(b *branch[T]) { in.searchBranch(t, b) })
	})
}
