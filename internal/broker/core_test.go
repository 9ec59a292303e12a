package broker_test

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/sim"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// A lockWatch notes the file operations that are made under a core's lock.
type lockWatch struct {
	vfs.FS
	mu     sync.Mutex
	stacks []string
}

func (w *lockWatch) check() {
	stack := string(debug.Stack())
	locked := strings.Contains(stack, "(*lockedCore).do") || strings.Contains(stack, "(*lockedCore).look")
	if locked && !strings.Contains(stack, "(*lockedCore).unlocked") {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.stacks = append(w.stacks, stack)
	}
}

func (w *lockWatch) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	w.check()
	return w.FS.GetDiskUsage(path)
}

func (w *lockWatch) take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	stacks := w.stacks
	w.stacks = nil
	return stacks
}

// restartWatched opens the broker again, so that it has nothing of its state in a cache.
func (m *machine) restartWatched(w *lockWatch) {
	testkit.Must(m.t, m.Close())
	mount := m.disk.Mount()
	w.FS = mount
	m.disk.SetFaults(func(sim.Op, string) (none sim.Fault) {
		w.check()
		return none
	})
	b, err := broker.Open(broker.Config{FS: w, Dir: "/data", Channels: m.channels})
	testkit.Must(m.t, err)
	m.Server = &sim.Server{Broker: b, Mount: mount}
}

func TestNoFileIsTouchedUnderTheCoresLock(t *testing.T) {
	simulate(t, persistent(0, 0), func(t *testing.T, m *machine) {
		m.drain("orders", everything)
		desk := m.logon("orders", "desk")
		for i := range 20 {
			m.logon("orders", fmt.Sprint("visitor-", i, strings.Repeat("x", 200))).Hangup()
			desk.Send(channel.MapCall{Op: 1, Verb: api.MapSet, Map: fmt.Sprint(i), Key: "k", Value: fmt.Appendf(nil, `{"a":"%05000d"}`, i)})
			expect[channel.Result](desk)
		}
		watch := new(lockWatch)
		m.restartWatched(watch)

		var names []string
		testkit.Must(t, m.Channel("orders").ViewInSlices(func(core *channel.Channel, yield channel.Yield) {
			names = slices.Collect(core.StoredNames("", yield))
		}))
		if len(names) != 22 {
			t.Errorf("%d names are stored, want 22", len(names))
		}
		m.restartWatched(watch)
		desk = m.logon("orders", "desk")
		mustBeFull(t, desk.publish(400, 100*kiB), "disk is full", `"reader.everything"`)
		time.Sleep(5 * time.Second)
		m.disk.Leave(2 * miB)
		m.restartWatched(watch)
		mustBeFull(t, expect[channel.Closed](m.dial("newcomer")).Err, "files outside the data folder")
		desk = m.logon("orders", "desk")
		desk.Send(channel.Subscribe{Sub: 1, Call: rare})
		mustBeFull(t, expect[channel.Subscribed](desk).Err, "new durable")
		synctest.Wait()
		if stacks := watch.take(); len(stacks) > 0 {
			t.Errorf("%d file operations under the lock; the first:\n%s", len(stacks), stacks[0])
		}

		testkit.Must(t, m.Channel("orders").View(func(*channel.Channel) { m.DiskBytes() }))
		if len(watch.take()) != 1 {
			t.Error("the watch no longer recognises the lock")
		}
	})
}
