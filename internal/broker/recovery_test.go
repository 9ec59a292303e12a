package broker_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/sim"
)

// breakDisk fails one kind of operation under a folder, until the result is called.
func (m *machine) breakDisk(broken sim.Op, folder string) (repair func()) {
	var repaired atomic.Bool
	m.disk.SetFaults(func(op sim.Op, path string) sim.Fault {
		if op == broken && strings.Contains(path, folder) && !repaired.Load() {
			return sim.IOError
		}
		return sim.None
	})
	return func() { repaired.Store(true) }
}

func TestFailedCommitIsNotAcknowledgedAndTheChannelReopens(t *testing.T) {
	for _, op := range []sim.Op{sim.Write, sim.Sync} {
		t.Run(string(op), func(t *testing.T) {
			simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
				m.reconfigure("ticks", persistent(miB, 0))
				m.drain("orders", everything)
				desk := m.logon("orders", "desk")
				desk.mustPublish(3, 10*kiB)

				repair := m.breakDisk(op, "/orders/log")
				desk.send(10 * kiB)
				if err := expect[channel.Closed](desk).Err; !err.Code.Retryable() || !strings.Contains(err.Reason, "input/output error") {
					t.Errorf("the publisher was told %v", err)
				}
				time.Sleep(10 * time.Second)
				if err := m.Ready(); !errors.Is(err, fault.Unavailable) {
					t.Errorf("with its disk broken, Ready = %v", err)
				}
				m.logon("ticks", "feed").mustPublish(1, kiB)

				repair()
				time.Sleep(3 * time.Second)
				desk = m.logon("orders", "desk")
				desk.mustPublish(1, kiB)
				// What the reopened channel found must have become durable too.
				m.crash(sim.PowerLoss)
				m.mustDrain(everything, every(1, 1, max(4, desk.last)))
			})
		})
	}
}

func TestFailedCheckpointTrimsNothing(t *testing.T) {
	simulate(t, persistent(0, 0), func(_ *testing.T, m *machine) {
		m.drain("orders", rare)
		m.logon("orders", "desk").mustPublish(100, 30*kiB)
		repair := m.breakDisk(sim.Sync, "/orders/state")
		time.Sleep(10 * time.Second)
		repair()
		m.crash(sim.PowerLoss)
		m.mustDrain(replay, every(1, 1, 100))
		m.mustDrain(rare, every(50, 1, 100))
	})
}

func TestChannelThatIsRemovedKeepsItsBacklog(t *testing.T) {
	for name, instead := range map[string]map[string]broker.ChannelConfig{
		"removed":             {},
		"without persistence": {"orders": {Rules: channel.DefaultSettings(channel.None)}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, persistent(0, 0), func(t *testing.T, m *machine) {
				m.drain("orders", everything)
				desk := m.logon("orders", "desk")
				desk.mustPublish(3, kiB)
				if err := m.Reconfigure(instead); err != nil {
					t.Fatal(err)
				}
				if err := expect[channel.Closed](desk).Err; !strings.Contains(err.Reason, "reconfigured") {
					t.Errorf("the client was told %v", err)
				}
				m.reconfigure("orders", persistent(0, 0))
				m.mustDrain(everything, every(1, 1, 3))
			})
		})
	}
}

func withAudit(t api.DurableType) broker.ChannelConfig {
	config := persistent(0, 0)
	config.Rules.Durables = map[string]channel.Static{"audit": {Type: t, Key: map[api.DurableType]string{api.LastValue: "n"}[t]}}
	config.Rules.StaticNames = map[string]string{"audit": "audit"}
	return config
}

func TestNewStaticDurableCollectsAtOnceAndClientsStay(t *testing.T) {
	simulate(t, persistent(0, 0), func(_ *testing.T, m *machine) {
		desk := m.logon("orders", "desk")
		desk.mustPublish(2, kiB)
		m.reconfigure("orders", withAudit(api.Standard))
		desk.mustPublish(2, kiB)
		m.crash(sim.PowerLoss)
		m.mustDrain(channel.Call{Durable: "audit"}, every(1, 3, 4))
	})
}

func TestRefusedConfigurationChangesNothing(t *testing.T) {
	simulate(t, withAudit(api.Standard), func(t *testing.T, m *machine) {
		m.reconfigure("old", persistent(0, 0))
		desk := m.logon("orders", "desk")
		desk.mustPublish(2, kiB)
		err := m.Reconfigure(map[string]broker.ChannelConfig{"new": persistent(0, 0), "orders": withAudit(api.LastValue)})
		if err == nil || !strings.Contains(err.Error(), `"audit"`) {
			t.Fatalf("changing the type of a durable with a backlog gave %v", err)
		}
		if m.Channel("new") != nil || m.Channel("old") == nil {
			t.Error("the set of channels has changed")
		}
		desk.mustPublish(1, kiB)
		m.mustDrain(channel.Call{Durable: "audit"}, every(1, 1, 3))
	})
}

func TestChannelThatIsDownTakesItsNewConfigurationWhenItReopens(t *testing.T) {
	simulate(t, persistent(0, 0), func(_ *testing.T, m *machine) {
		desk := m.logon("orders", "desk")
		repair := m.breakDisk(sim.Write, "/orders/log")
		desk.send(kiB)
		expect[channel.Closed](desk)
		m.reconfigure("orders", withAudit(api.Standard))
		repair()
		time.Sleep(3 * time.Second)
		desk = m.logon("orders", "desk")
		desk.mustPublish(1, kiB)
		m.mustDrain(channel.Call{Durable: "audit"}, every(1, desk.last, desk.last))
	})
}

// lastAfterPowerLoss has messages acknowledged, cuts the power, and returns the
// highest number that is left, or the error that stops the server from starting.
func lastAfterPowerLoss(m *machine, messages int) (channel.Seq, error) {
	m.logon("orders", "desk").mustPublish(messages, 3*kiB)
	m.Crash(sim.PowerLoss)
	_ = m.Close()
	s, err := m.disk.Mount().Start(broker.Config{Channels: m.channels})
	if err != nil {
		return 0, err
	}
	m.Server = s
	return m.logon("orders", "desk").last, nil
}

func TestPowerLossKeepsWhatWasAcknowledged(t *testing.T) {
	simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
		m.drain("orders", everything)
		for round := range channel.Seq(10) {
			if last, err := lastAfterPowerLoss(m, 50); err != nil || last != 50*(round+1) {
				t.Fatalf("%d messages were acknowledged and %d are left: %v", 50*(round+1), last, err)
			}
		}
		m.mustDrain(everything, every(1, 1, 500))
	})
}

// This shows that the test above depends on the sync.
func TestPowerLossWithoutSyncsLosesMessages(t *testing.T) {
	simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
		m.disk.SetFaults(func(op sim.Op, path string) sim.Fault {
			if op == sim.Sync && strings.HasSuffix(path, ".seg") {
				return sim.Skip
			}
			return sim.None
		})
		if last, err := lastAfterPowerLoss(m, 50); err == nil && last == 50 {
			t.Fatal("every message survived")
		}
	})
}
