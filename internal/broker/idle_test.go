package broker_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/sim"
)

// roomy gives a machine a disk on which nothing is tight.
func (m *machine) roomy() {
	_ = m.Close() // it has stored nothing
	m.disk = sim.NewDisk(1, 4<<30)
	m.start()
}

// countOps counts the operations under a folder, from now on.
func (m *machine) countOps(folder string, counted func(sim.Op) bool) *atomic.Int64 {
	var count atomic.Int64
	m.disk.SetFaults(func(op sim.Op, path string) sim.Fault {
		if strings.Contains(path, folder) && counted(op) {
			count.Add(1)
		}
		return sim.None
	})
	return &count
}

func (m *machine) backlog() (messages int) {
	m.t.Helper()
	err := m.Channel("orders").View(func(core *channel.Channel) {
		for d := range core.Durables() {
			messages += d.Backlog
		}
	})
	if err != nil {
		m.t.Fatal(err)
	}
	return messages
}

func TestIdleChannelWritesNothingAndOpensNoStore(t *testing.T) {
	simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
		m.roomy()
		inState := m.countOps("/orders/state", func(sim.Op) bool { return true })
		desk := m.logon("orders", "desk")
		time.Sleep(time.Minute)
		if n := inState.Load(); n > 0 {
			t.Errorf("a logon has led to %d operations on the store", n)
		}

		desk.mustPublish(1, kiB)
		time.Sleep(time.Minute)
		changes := m.countOps("/orders", func(op sim.Op) bool { return op != sim.Read })
		time.Sleep(10 * time.Minute)
		if n := changes.Load(); n > 0 {
			t.Errorf("ten idle minutes had %d operations", n)
		}
		m.crash(sim.PowerLoss)
		if last := m.logon("orders", "desk").last; last != 1 {
			t.Errorf("the highest number is %d", last)
		}
	})
}

func TestIdleChannelKeepsItsTimes(t *testing.T) {
	const ttl, margin = time.Minute + 777*time.Millisecond, 250 * time.Millisecond
	config := persistent(miB, 0)
	config.Rules.Templates[channel.DefaultTemplate] = channel.Template{Type: api.Standard, Policy: channel.Policy{MessageTTL: ttl}}
	config.Rules.Templates[string(api.Shared)] = channel.Template{Type: api.Shared, Policy: channel.Policy{AckWait: ttl}}
	simulate(t, config, func(t *testing.T, m *machine) {
		m.roomy()
		m.drain("orders", everything)
		m.logon("orders", "desk").mustPublish(1, kiB)
		time.Sleep(ttl - margin)
		before := m.backlog()
		time.Sleep(2 * margin)
		if after := m.backlog(); before != 1 || after != 0 {
			t.Errorf("the backlog was %d just before its TTL, and %d just after", before, after)
		}

		worker := m.logon("orders", "worker")
		worker.Send(channel.Subscribe{Sub: 1, Window: 1, Call: channel.Call{Durable: "jobs", Type: api.Shared, From: channel.From{Kind: api.FromStart}}})
		time.Sleep(ttl - margin)
		worker.Receive()
		time.Sleep(2 * margin)
		expect[channel.Probe](worker)

		time.Sleep(time.Minute)
		worker.Send(channel.Sync{}) // or the last tick would have the next record stored at once
		expect[channel.Result](worker)
		worker.Send(channel.Ack{Sub: 1, Positions: message.Ranges{message.Only(1)}})
		time.Sleep(margin)
		synctest.Wait()
		m.crash(sim.PowerLoss)
		if m.backlog() != 0 {
			t.Error("an acknowledgement that woke the channel was not stored")
		}
	})
}

func TestClientsThatACrashDropsAreInTheHistory(t *testing.T) {
	simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
		m.logon("orders", "killed")
		m.crash(sim.PowerLoss)
		time.Sleep(time.Second)
		desk := m.logon("orders", "failed")
		repair := m.breakDisk(sim.Write, "/orders/log")
		desk.send(kiB)
		expect[channel.Closed](desk)
		repair()
		time.Sleep(time.Second)
		m.logon("orders", "stopped")
		if err := m.Close(); err != nil {
			t.Fatal(err)
		}
		m.start()

		history := m.Channel("orders").Disconnects()
		want := [][2]string{{"stopped", "stopping"}, {"failed", "input/output error"}, {"killed", "crashed"}}
		if len(history) != len(want) {
			t.Fatalf("the history is %+v", history)
		}
		for i, d := range history {
			if d.Name != want[i][0] || !strings.Contains(d.Cause.Reason, want[i][1]) {
				t.Errorf("got %q: %v, want %q", d.Name, d.Cause, want[i])
			}
		}
	})
}
