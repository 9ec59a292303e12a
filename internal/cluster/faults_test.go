//go:build linux

package cluster_test

import (
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/testing/chaos"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults TestManyFaults puts one cluster through")
	onlyFault  = flag.String("fault", "", "the one kind of fault for TestManyFaults")
)

// A fault strikes one node of a healthy cluster under load, and ends once that node
// has been allowed back.
type fault func(c *nodes, w *chaos.Workload, victim *node)

var faults = map[string]fault{
	"kill": func(c *nodes, w *chaos.Workload, victim *node) {
		victim.Kill()
		c.carryOn(w, victim)
		victim.Launch()
	},
	"lost disk": func(c *nodes, _ *chaos.Workload, victim *node) {
		victim.Kill()
		testkit.Must(c.t, os.RemoveAll(victim.Data))
		victim.Launch()
	},
	"flipped bit": func(c *nodes, _ *chaos.Workload, victim *node) {
		victim.Kill()
		flipBit(c.t, filepath.Join(victim.Data, "cluster"))
		victim.Launch()
	},
	"partition": func(c *nodes, w *chaos.Workload, victim *node) {
		victim.isolate()
		c.carryOn(w, victim)
		victim.rejoin()
	},
	"pause": func(c *nodes, _ *chaos.Workload, victim *node) {
		// What it has in flight is held up on the way, and arrives after the takeover.
		victim.isolate()
		time.Sleep(50 * time.Millisecond)
		victim.Signal(syscall.SIGSTOP)
		c.owner(c.others(victim)[0], victim)
		victim.rejoin()
		victim.Signal(syscall.SIGCONT)
	},
	"kill all": func(c *nodes, _ *chaos.Workload, _ *node) {
		for _, n := range c.all {
			n.Signal(syscall.SIGKILL)
		}
		for _, n := range c.all {
			n.Kill()
			n.Launch()
		}
	},
}

// carryOn waits until the others serve the workload without a node.
func (c *nodes) carryOn(w *chaos.Workload, without *node) {
	c.owner(c.others(without)[0], without)
	w.AwaitProgress()
}

// flipBit flips a random bit in a random file under a folder.
func flipBit(t *testing.T, dir string) {
	sizes := files(dir)
	onlyBatches := rand.N(2) == 0 // most files hold none
	maps.DeleteFunc(sizes, func(path string, size int64) bool {
		return size == 0 || onlyBatches && (filepath.Ext(path) != ".blk" || strings.Contains(path, "_meta_"))
	})
	path := slices.Sorted(maps.Keys(sizes))[rand.N(len(sizes))]
	flipBitAt(t, path, rand.N(sizes[path]))
}

func flipBitAt(t *testing.T, path string, offset int64) {
	data, err := os.ReadFile(path)
	testkit.Must(t, err)
	data[offset] ^= 1 << rand.N(8)
	testkit.Must(t, os.WriteFile(path, data, 0o600))
	t.Logf("flipped a bit at %d in %s", offset, path)
}

func (c *nodes) load() *chaos.Workload {
	return chaos.Start(c.t, chaos.Config{URLs: c.urls(), Pace: 50 * time.Millisecond, Lifetime: 5 * time.Second, MQTT: true})
}

func (c *nodes) suffer(w *chaos.Workload, f fault, victim *node) {
	f(c, w, victim)
	c.awaitReady()
	w.AwaitProgress()
}

func TestEachFaultOnTheOwner(t *testing.T) {
	skipUnlessNamed(t)
	tests := map[string]func(*testing.T){}
	for name, f := range faults {
		tests[name] = func(t *testing.T) {
			c := startNodes(t, 3, oneChannel)
			w := c.load()
			deposit := chaos.NewDeposit(t, c.urls(), 4*time.Second)
			c.suffer(w, f, c.owner(c.all[0], nil))
			t.Logf("%+v", w.Finish())
			deposit.Check()
		}
	}
	together(t, tests)
}

func TestManyFaults(t *testing.T) {
	if *faultCount == 0 {
		t.Skip("give -faults a number; each takes about ten seconds")
	}
	c := startNodes(t, 3, "channels: {channel: {retain: {size: 1MiB}}, other: {}}\n")
	w := c.load()
	names := slices.Sorted(maps.Keys(faults))
	if *onlyFault != "" {
		names = []string{*onlyFault}
	}
	for i := range *faultCount {
		time.Sleep(rand.N(time.Second))
		name, victim, role := names[i%len(names)], c.owner(c.all[0], nil), "owner"
		if rand.N(4) == 0 {
			victim, role = c.others(victim)[rand.N(2)], "follower"
		}
		began := time.Now()
		c.suffer(w, faults[name], victim)
		t.Logf("fault %d: %s on %s %s; all ready after %v", i+1, name, role, victim.name, time.Since(began).Round(100*time.Millisecond))
	}
	t.Logf("%d faults: %+v", *faultCount, w.Finish())
}
