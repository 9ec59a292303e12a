package sim

import (
	"context"
	"flag"
	"fmt"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"testing"
	"testing/synctest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the simulation's first seed")
	seeds     = flag.Uint64("seeds", 100, "how many seeds the simulation runs")
)

// A seed fixes the configuration, the clients' choices and the faults. The
// broker's goroutines are real, so a rare failure may need -count to come again.
func TestSimulation(t *testing.T) {
	t.Setenv("GODEBUG", "tracebacklabels=1")
	debug.SetTraceback("all")
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // the heap is small, and nearly all garbage
	sum := tally{struck: map[string]int{}}
	for seed := *firstSeed; seed < *firstSeed+*seeds && !t.Failed(); seed++ {
		// The label puts the seed in the stack traces of a panic or a hang.
		pprof.Do(t.Context(), pprof.Labels("seed", strconv.FormatUint(seed, 10)), func(context.Context) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(seed)
				if err := w.run(w.storm); err != nil {
					t.Errorf("%s\nseed %d failed:\n%v\nrepeat it with: go test ./internal/testing/sim -run Simulation -seed %[2]d -seeds 1 -count 20",
						&w.diary, seed, err)
				}
				sum.add(w)
			})
		})
	}
	t.Log(&sum)
	if t.Failed() || *seeds < 1000 {
		return
	}
	for _, fault := range allFaults {
		for _, op := range allOps {
			if what := fmt.Sprintf("%s at %s", fault, op); sum.struck[what] == 0 {
				t.Errorf("no seed had %s", what)
			}
		}
	}
}
