//go:build linux

package cluster_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/chaos"
	"github.com/callsign-mq/callsign/internal/testing/history"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

var (
	runCount  = flag.Int("runs", 0, "how many clusters TestTwoFaults puts through two faults each")
	firstSeed = flag.Uint64("seed", 1, "the seed of TestTwoFaults' first run; it chooses the disks, faults and pauses")
	atOnce    = flag.Int("clusters", 4, "how many of TestTwoFaults' clusters run at once")
)

// A run is one cluster that suffers two faults which overlap.
type run struct {
	*nodes
	random   *rand.Rand
	rollBack map[*node]func()
}

// A mishap strikes a node, and returns what ends it.
type mishap struct {
	harms  bool // the node's disk does not keep all that it had
	strike func(r *run, victim *node) (heal func())
}

// revive starts a node unless the other fault has done so.
func revive(n *node) func() {
	return func() {
		if !n.Running() {
			n.Launch()
		}
	}
}

func signalIfRunning(n *node, signal syscall.Signal) {
	if n.Running() {
		n.Signal(signal)
	}
}

// restarted is for a fault from which the node comes straight back.
func restarted(n *node) func() {
	n.Launch()
	return func() {}
}

var mishaps = map[string]mishap{
	"kill": {false, func(_ *run, n *node) func() {
		n.Kill()
		return revive(n)
	}},
	"freeze": {false, func(_ *run, n *node) func() {
		signalIfRunning(n, syscall.SIGSTOP)
		return func() { signalIfRunning(n, syscall.SIGCONT) }
	}},
	"partition": {false, func(_ *run, n *node) func() {
		n.isolate()
		return n.rejoin
	}},
	"cut link": {false, func(r *run, n *node) func() {
		other := r.others(n)[r.random.IntN(2)]
		n.mute(other)
		other.mute(n)
		return n.rejoin
	}},
	"one-way link": {false, func(r *run, n *node) func() {
		if other := r.others(n)[r.random.IntN(2)]; r.random.IntN(2) == 0 {
			n.mute(other)
		} else {
			other.mute(n)
		}
		return n.rejoin
	}},
	"slow links": {false, func(r *run, n *node) func() {
		throttle := func(bytesPerSecond int) {
			for _, link := range n.links {
				link.Throttle(bytesPerSecond)
			}
		}
		throttle(50_000 + r.random.IntN(500_000))
		return func() { throttle(0) }
	}},
	"full disk":        {false, func(r *run, n *node) func() { return n.fill(r.t, 0) }},
	"nearly full disk": {false, func(r *run, n *node) func() { return n.fill(r.t, (12+r.random.Int64N(16))*mib) }},
	"lost disk": {true, func(r *run, n *node) func() {
		n.loseDisk(r.t)
		return restarted(n)
	}},
	"rolled-back disk": {true, func(r *run, n *node) func() {
		r.rollBack[n]()
		return restarted(n)
	}},
	"damaged log": {true, func(r *run, n *node) func() {
		n.damageCopy(r.t)
		return restarted(n)
	}},
	"damaged stream": {true, func(r *run, n *node) func() {
		n.Kill()
		flipBit(r.t, filepath.Join(n.Data, "cluster"))
		return restarted(n)
	}},
}

func TestTwoFaults(t *testing.T) {
	if *runCount == 0 {
		t.Skip("give -runs a number; each takes about 40 seconds, mostly of waiting")
	}
	seeds := make(chan uint64)
	var running sync.WaitGroup
	for range *atOnce {
		running.Go(func() {
			for seed := range seeds {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { twoFaults(t, seed) })
			}
		})
	}
	for i := range uint64(*runCount) {
		seeds <- *firstSeed + i
	}
	close(seeds)
	running.Wait()
}

func twoFaults(t *testing.T, seed uint64) {
	r := &run{random: rand.New(rand.NewPCG(seed, 0)), rollBack: map[*node]func(){}}
	names, sizes := slices.Sorted(maps.Keys(mishaps)), []int{96, 128, 192}
	r.random.Shuffle(len(sizes), func(i, j int) { sizes[i], sizes[j] = sizes[j], sizes[i] })
	kinds := []string{names[r.random.IntN(len(names))], names[r.random.IntN(len(names))]}
	r.nodes = startOnDisks(t, "channels: {channel: {retain: {size: 8MiB}, "+chaos.LossyDurables+"}}\n", sizes...)

	owner := r.owner(r.all[0], nil)
	victims := append([]*node{owner}, r.others(owner)...)
	r.random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
	fills := slices.Contains(kinds, "full disk") || slices.Contains(kinds, "nearly full disk")
	stop, finish := r.startLoad(fills)
	for i, kind := range kinds {
		if kind == "rolled-back disk" {
			r.rollBack[victims[i]] = victims[i].snapshot(t)
			time.Sleep(4 * time.Second)
		}
	}
	t.Logf("%s on %s, then %s on %s; %s is the owner, and the disks have %v MiB", kinds[0], victims[0].name, kinds[1], victims[1].name, owner.name, sizes)

	deposit := chaos.NewDeposit(t, r.urls(), 15*time.Second)
	var heals []func()
	for i, kind := range kinds {
		r.pause(time.Second * time.Duration(1+5*i))
		heals = append(heals, mishaps[kind].strike(r, victims[i]))
	}
	r.pause(12 * time.Second)
	r.random.Shuffle(len(heals), func(i, j int) { heals[i], heals[j] = heals[j], heals[i] })
	for _, heal := range heals {
		r.pause(4 * time.Second)
		heal()
	}
	healed := time.Now()

	if mishaps[kinds[0]].harms && mishaps[kinds[1]].harms && r.staysHalted() {
		stop()
		r.all[0].acceptLoss().Output(t)
		r.awaitReady()
		testkit.Must(t, r.connect("after the loss", r.urls()...).Publish(r.context(), []byte(`{}`)))
		t.Log("the channel stopped, and went on once the loss was accepted")
		return
	}
	r.awaitReady()
	ready := time.Since(healed).Round(100 * time.Millisecond)
	totals := finish()
	deposit.Check()
	t.Logf("all were ready %v after the faults: %+v", ready, totals)
}

func (r *run) pause(longest time.Duration) {
	time.Sleep(time.Duration(r.random.Int64N(int64(longest))))
}

// staysHalted waits until the nodes are ready, or have long said that they will not be.
func (r *run) staysHalted() (halted bool) {
	var since time.Time
	testproc.Eventually(r.t, "the channel to go on or to stop", func() bool {
		halted = r.all[0].halted()
		if !halted {
			since = time.Now()
			return slowly(!slices.ContainsFunc(r.all, func(n *node) bool { return !n.Ready() }))
		}
		if since.IsZero() {
			since = time.Now()
		}
		return slowly(time.Since(since) > 15*time.Second)
	})
	return halted
}

// startLoad starts the mixed workload, with maps, expiry and MQTT. Where disks fill, it
// starts a backlog of large messages instead, which may be refused.
func (r *run) startLoad(fills bool) (stop func(), finish func() history.Totals) {
	if !fills {
		w := chaos.Start(r.t, chaos.Config{URLs: r.urls(), Pace: 200 * time.Millisecond, Lifetime: 10 * time.Second, Lossy: true, Maps: true, MQTT: true})
		return func() {}, w.Finish
	}
	b := r.newBacklog()
	ctx, cancel := context.WithCancel(r.t.Context())
	var publishing sync.WaitGroup
	publishing.Go(func() {
		for ctx.Err() == nil && len(b.unread) < 200 {
			if err := b.try(ctx, 1+rand.IntN(200_000)); err != nil && ctx.Err() == nil && !errors.Is(err, callsign.ErrFull) {
				r.t.Errorf("a publish ended with %v", err)
				return
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
	stop = func() {
		cancel()
		publishing.Wait()
	}
	r.t.Cleanup(stop)
	return stop, func() history.Totals {
		stop()
		return b.finish()
	}
}
