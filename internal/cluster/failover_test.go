//go:build linux

package cluster_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// These report times, and assert only what holds on any machine.
var (
	pauseRounds  = flag.Int("pauses", 0, "how often TestPauses puts the owner through each fault")
	calmFor      = flag.Duration("calm", 0, "for how long TestOverloadBringsNoFailover strains a cluster")
	manyChannels = flag.Int("channels", 0, "how many channels TestManyChannels has; a third of them fail over together")
)

// A pauseMeter publishes and receives without a break, and notes the longest gap in either.
type pauseMeter struct {
	published, received atomic.Int64
	longest             atomic.Int64
	running             sync.WaitGroup
}

func (m *pauseMeter) note(last *time.Time) {
	gap := int64(time.Since(*last))
	for before := m.longest.Load(); gap > before && !m.longest.CompareAndSwap(before, gap); {
		before = m.longest.Load()
	}
	*last = time.Now()
}

// measurePauses has a publisher and a subscriber that prefer each node.
func (c *nodes) measurePauses() *pauseMeter {
	m, ctx := new(pauseMeter), c.t.Context()
	c.t.Cleanup(m.running.Wait)
	for i := range c.all {
		urls := slices.Concat(c.urls()[i:], c.urls()[:i])
		publisher := c.connect(fmt.Sprint("publisher-", i), urls...)
		sub, err := c.connect(fmt.Sprint("subscriber-", i), urls...).Subscribe(ctx, callsign.Durable("d"), callsign.Match(fmt.Sprintf(`{"from":%d}`, i)))
		testkit.Must(c.t, err)
		m.running.Go(func() {
			for n, last := 0, time.Now(); publisher.Publish(ctx, fmt.Appendf(nil, `{"from":%d,"n":%d}`, i, n)) == nil; n++ {
				m.note(&last)
				m.published.Add(1)
				time.Sleep(20 * time.Millisecond)
			}
		})
		m.running.Go(func() {
			n, last := 0, time.Now()
			for message, err := range sub.Messages(ctx) {
				if want := fmt.Sprintf(`{"from":%d,"n":%d}`, i, n); ctx.Err() == nil && (err != nil || string(message.Body) != want) {
					c.t.Errorf("received %s, %v; want %s", message.Body, err, want)
					return
				}
				n++
				m.note(&last)
				m.received.Add(1)
			}
		})
	}
	return m
}

func TestPauses(t *testing.T) {
	if *pauseRounds == 0 {
		t.Skip("give -pauses a number; each fault takes about four seconds")
	}
	for name, strike := range map[string]func(*node) (heal func()){
		"kill": func(n *node) func() {
			n.Kill()
			return n.Launch
		},
		"freeze": func(n *node) func() {
			n.Signal(syscall.SIGSTOP)
			return func() { n.Signal(syscall.SIGCONT) }
		},
		"partition": func(n *node) func() {
			n.isolate()
			return n.rejoin
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startNodes(t, 3, oneChannel)
			m := c.measurePauses()
			var pauses []time.Duration
			for range *pauseRounds {
				time.Sleep(rand.N(200 * time.Millisecond))
				owner := c.owner(c.all[0], nil)
				m.longest.Store(0)
				struck := time.Now()
				heal := strike(owner)
				c.owner(c.others(owner)[0], owner)
				if name == "freeze" { // its own clients must leave it by themselves
					time.Sleep(time.Until(struck.Add(3 * time.Second)))
				}
				before := m.received.Load()
				c.others(owner)[0].Await("messages came again", func() bool { return slowly(m.received.Load() > before+30) })
				heal()
				c.awaitReady()
				pauses = append(pauses, time.Duration(m.longest.Load()).Round(time.Millisecond))
			}
			slices.Sort(pauses)
			t.Logf("longest pause of any client in each of %d: least %v, median %v, most %v", len(pauses), pauses[0], pauses[len(pauses)/2], pauses[len(pauses)-1])
		})
	}
}

// The cores are kept busy, a publisher fills the slow links, and one follower after
// another loses its disk. That one's link is then faster, or it could never catch up.
func TestOverloadBringsNoFailover(t *testing.T) {
	if *calmFor == 0 {
		t.Skip("give -calm a duration")
	}
	c := startNodes(t, 3, "channels: {channel: {retain: {size: 32MiB}}}\n")
	owner := c.owner(c.all[0], nil)
	logged := len(owner.Stderr())
	const slow, faster = 2_000_000, 8_000_000
	favour := func(victim *node) {
		for _, n := range c.others(owner) {
			rate := slow
			if n == victim {
				rate = faster
			}
			owner.to[n].Throttle(rate)
			n.to[owner].Throttle(rate)
		}
	}
	favour(nil)
	ctx, cancel := context.WithTimeout(t.Context(), *calmFor)
	defer cancel()
	var straining sync.WaitGroup
	for range runtime.NumCPU() {
		straining.Go(func() {
			for ctx.Err() == nil {
				randomMessage(64 << 10)
			}
		})
	}
	client, lost, copies := c.connect("greedy", owner.URL("channel")), 0, 0
	straining.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			if err := client.PublishAsync(ctx, bulky(n, false)); err != nil && ctx.Err() == nil {
				t.Errorf("a publish ended with %v", err)
				return
			}
		}
	})
	for victim := c.others(owner)[0]; ctx.Err() == nil; time.Sleep(time.Second) {
		if lost > copies && victim.Ready() {
			copies++
		}
		if lost == copies {
			victim = c.others(owner)[lost%2]
			victim.loseDisk(t)
			favour(victim)
			victim.Launch()
			lost++
		}
	}
	straining.Wait()
	if log := owner.Stderr()[logged:]; strings.Contains(log, "no longer owns") || strings.Contains(log, "handed over") {
		t.Error("the owner has lost the channel")
	}
	// More than the outbox holds must be stored, so that the publisher has had to wait.
	stored := client.Stats().Stored * bulkyBytes / mib
	t.Logf("%d MiB were stored; %d disks were lost, and %d filled again", stored, lost, copies)
	if stored < 10 || copies == 0 {
		t.Error("that is too little to have strained the cluster; does it stall, or is -calm too short?")
	}
}

func (n *node) cpuTime() time.Duration {
	const user, system, tick = 13, 14, 10 * time.Millisecond
	fields := strings.Fields(string(testkit.Value(os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.PID())))))
	return time.Duration(testkit.Value(strconv.Atoi(fields[user]))+testkit.Value(strconv.Atoi(fields[system]))) * tick
}

func (c *nodes) logIdleUse(clients string) {
	time.Sleep(8 * time.Second) // for the checkpoints

	const idle = 5 * time.Second
	var before []time.Duration
	for _, n := range c.all {
		before = append(before, n.cpuTime())
	}
	time.Sleep(idle)
	for i, n := range c.all {
		resident, _ := n.Memory()
		c.t.Logf("with %s, node %s idles on %.3f cores, in %.0f MiB", clients, n.name, float64(n.cpuTime()-before[i])/float64(idle), resident/mib)
	}
}

func TestManyChannels(t *testing.T) {
	if *manyChannels == 0 {
		t.Skip("give -channels a number")
	}
	config := "channels:\n"
	for i := range *manyChannels {
		config += fmt.Sprintf("  c%d: {}\n", i)
	}
	c := newNodes(t, 3, config)
	for _, n := range c.all {
		n.Launch()
	}
	owned := func(n *node) (count int) {
		for _, place := range c.all[0].view().Channels {
			if place.Owner == n.name {
				count++
			}
		}
		return count
	}
	for deadline := time.Now().Add(5 * time.Minute); slices.ContainsFunc(c.all, func(n *node) bool { return owned(n) < *manyChannels/3 }); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatal("the channels are not spread evenly")
		}
	}
	c.logIdleUse("no clients")
	clients := make([]*callsign.Client, *manyChannels)
	for i := range clients {
		channel := fmt.Sprint("c", i)
		clients[i] = c.connect("client", c.all[i%3].URL(channel), c.all[(i+1)%3].URL(channel))
	}
	publishToAll := func() time.Duration {
		began := time.Now()
		var publishing sync.WaitGroup
		for _, client := range clients {
			publishing.Go(func() {
				if err := client.Publish(c.context(), []byte(`{}`)); err != nil {
					t.Error(err)
				}
			})
		}
		publishing.Wait()
		return time.Since(began).Round(time.Millisecond)
	}
	publishToAll()
	c.logIdleUse("a client on each channel")

	victim := c.all[0]
	before := victim.view().Channels
	victim.Kill()
	took, failedOver := publishToAll(), 0
	for name, place := range c.all[1].view().Channels {
		if before[name].Owner == victim.name && place.Owner != victim.name {
			failedOver++
		}
	}
	t.Logf("after a kill, %d channels failed over together, and all %d took a message within %v", failedOver, len(clients), took)
	if failedOver < *manyChannels/3 {
		t.Errorf("want a third of the channels to fail over")
	}
}
