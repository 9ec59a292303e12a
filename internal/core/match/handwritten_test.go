package match

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
)

// These benchmarks hold each structure that is written by hand against the simplest
// thing that could stand in its place. An operation is one look-up.

var durableCounts = []int{10_000, 100_000}

func number(n int) value { return value{kind: kindNumber, number: float64(n)} }

func BenchmarkTableAgainstMap(b *testing.B) {
	for _, n := range durableCounts {
		var ours table[bucket[int]]
		builtin, keys := map[Key]bucket[int]{}, make([]Key, n)
		for i := range keys {
			v := number(i)
			keys[i] = v.key()
			ours.add(keys[i]).sole, builtin[keys[i]] = 1, bucket[int]{sole: 1}
		}
		rand.Shuffle(n, func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		run := func(name string, count func(keys []Key) int) {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for done := 0; done < b.N; done += probesAtOnce {
					start := done % (n - probesAtOnce)
					if count(keys[start:start+probesAtOnce]) != probesAtOnce {
						b.Fatal("a key was not found")
					}
				}
			})
		}
		run("table", func(keys []Key) (found int) {
			var loaded uint64
			for _, key := range keys {
				loaded += ours.prefetch(key)
			}
			runtime.KeepAlive(loaded)
			for _, key := range keys {
				found += ours.get(key).sole
			}
			return found
		})
		run("map", func(keys []Key) (found int) {
			for _, key := range keys {
				found += builtin[key].sole
			}
			return found
		})
	}
}

func BenchmarkSpanTreeAgainstList(b *testing.B) {
	for _, n := range durableCounts {
		var tree spanTree[struct{}]
		list, order := make([]span, n), rand.Perm(n)
		for i := range list {
			list[i] = span{number(i), number(i + 1)}
			tree.obtain(list[i])
		}
		run := func(name string, count func(v *value) int) {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					if v := number(order[i%n]); count(&v) != 1 {
						b.Fatal("the value is not in exactly one span")
					}
				}
			})
		}
		run("tree", func(v *value) (found int) {
			tree.root.containing(v, func(*struct{}) { found++ })
			return found
		})
		run("list", func(v *value) (found int) { // spans may overlap, so each must be tried
			for i := range list {
				if compare(v, &list[i].from) >= 0 && compare(v, &list[i].to) < 0 {
					found++
				}
			}
			return found
		})
	}
}
