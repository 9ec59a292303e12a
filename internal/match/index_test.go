package match

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func hitsOf(index *Index[int], body string) []int {
	var hits []int
	index.Match([]byte(body), func(v int) { hits = append(hits, v) })
	slices.Sort(hits)
	return hits
}

func TestIndexAgreesWithReference(t *testing.T) {
	for seed := range uint64(20) {
		g := newGenerator(seed, seed)
		var index Index[int]
		index.Add(nil, -1) // keeps the index from being dropped whole
		held := map[int]doc{-1: readDoc(`{}`)}
		// A value's matcher is spelled afresh on each use, and shared with other values.
		textOf := func(v int) string { return newGenerator(seed<<16+uint64(v%150), g.spelling.Uint64()).matcher(0) }
		for step := range 800 {
			v := g.meaning.IntN(250)
			if text := textOf(v); g.meaning.IntN(800) > step {
				index.Add(mustParse(t, text), v)
				held[v] = readDoc(text)
			} else {
				index.Remove(mustParse(t, text), v)
				delete(held, v)
			}
			body := g.message(0)
			message := readDoc(body)
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(held)), func(v int) bool { return !held[v].accepts(message) })
			if got := hitsOf(&index, body); !slices.Equal(got, want) || index.Len() != len(held) {
				t.Fatalf("seed %d, step %d: %s finds %v of %d, want %v of %d", seed, step, body, got, index.Len(), want, len(held))
			}
		}
		for v := range 250 {
			index.Remove(mustParse(t, textOf(v)), v)
		}
		if in := index.in; len(in.groups) != 1 || !in.fields.children.empty() || !in.shapes.longer.empty() ||
			in.shapes.buckets[Key{}].crowd != nil && !in.shapes.buckets[Key{}].crowd.ranges.empty() {
			t.Fatalf("seed %d: removed matchers left something behind: %+v", seed, in)
		}
	}
}

func TestIndexDoesNotMultiplyAlternatives(t *testing.T) {
	var index Index[int]
	index.Add(mustParse(t, `{`+fields(30, `[1,2,3,4,5,6,7,8]`)+`}`), 1) // 8^30 combinations
	all := fields(30, "8")
	if yes, no := hitsOf(&index, `{`+all+`}`), hitsOf(&index, `{"f9":9,`+all+`}`); len(yes) != 1 || len(no) != 0 {
		t.Errorf("found %v and %v, want one and none", yes, no)
	}
}

func TestVisitMayChangeTheIndex(t *testing.T) {
	var index Index[int]
	m := mustParse(t, `{"a":1}`)
	for v := range 20 {
		index.Add(m, v)
	}
	visits := 0
	index.Match([]byte(`{"a":1}`), func(v int) {
		index.Remove(m, v)
		if visits++; len(hitsOf(&index, `{"a":1}`)) != 20-visits {
			t.Errorf("visit %d sees the wrong values", visits)
		}
	})
	if visits != 20 || index.Len() != 0 {
		t.Errorf("%d visits left %d values", visits, index.Len())
	}
}

// order returns a message of at least 128 bytes with these members.
func order(members string) []byte {
	head := `{"_dest":"orders",` + members + `,"pad":"`
	return []byte(head + strings.Repeat("x", max(0, 126-len(head))) + `"}`)
}

// Each population gives, for a number, a matcher and the members of a message
// that it alone matches.
var populations = []struct{ name, matcher, members string }{
	{"equal", `{"acct":#}`, `"acct":#`},
	{"common entry first", `{"_dest":"orders","acct":#}`, `"acct":#`},
	{"common entry last", `{"acct":"a#","region":"eu"}`, `"acct":"a#","region":"eu"`},
	{"any-of", `{"_dest":["orders","fills"],"acct":["a#","b#"]}`, `"acct":"b#"`},
	{"nested", `{"user":{"id":#}}`, `"user":{"id":#}`},
	{"field names", `{"_dest":"orders","f#":1}`, `"f#":1`},
	{"presence", `{"f#":true}`, `"f#":1`},
	{"with absence", `{"acct":#,"test":false}`, `"acct":#`},
	{"prefix", `{"_dest":"orders","sym":{"$prefix":"s#."}}`, `"sym":"s#.x"`},
	{"range", `{"a":{"$gt":0},"px":{"$gte":#,"$lt":#.5}}`, `"a":1,"px":#.25`},
}

func populate(tb testing.TB, n int, matcher, members string) (*Index[int], [][]byte) {
	index, bodies := new(Index[int]), make([][]byte, n)
	for i := range n {
		index.Add(mustParse(tb, strings.ReplaceAll(matcher, "#", fmt.Sprint(i))), i)
	}
	for i, v := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		bodies[i] = order(strings.ReplaceAll(members, "#", fmt.Sprint(v)))
	}
	return index, bodies
}

func TestMatchingDoesNotAllocate(t *testing.T) {
	for _, p := range populations {
		index, bodies := populate(t, 100, p.matcher, p.members)
		hits := 0
		if n := testing.AllocsPerRun(99, func() { index.Match(bodies[hits], func(int) { hits++ }) }); n != 0 || hits != 100 {
			t.Errorf("%s: %v allocations a message, %d hits", p.name, n, hits)
		}
	}
	m, body := mustParse(t, `{`+fields(100, `{"$ne":1.5}`)+`}`), order(`"f1":"caf\u00e9","f2":12345678901234567.0`)
	if n := testing.AllocsPerRun(100, func() { m.Match(body) }); n != 0 {
		t.Errorf("Match: %v allocations", n)
	}
}

func BenchmarkIndex(b *testing.B) {
	for _, p := range populations {
		for _, n := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(p.name, "/", n), func(b *testing.B) {
				index, bodies := populate(b, n, p.matcher, p.members)
				b.ReportAllocs()
				hits := 0
				for i := 0; b.Loop(); i++ {
					index.Match(bodies[i%n], func(int) { hits++ })
				}
				if hits != b.N {
					b.Fatalf("%d hits for %d messages", hits, b.N)
				}
			})
		}
	}
}
