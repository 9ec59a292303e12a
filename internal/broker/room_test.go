package broker_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/sim"
)

func (m *machine) logBytes(name string) int64 { return m.Channel(name).Bytes() }

func mustBeFull(t *testing.T, err *fault.Error, phrases ...string) {
	t.Helper()
	if err == nil || err.Code != fault.Full {
		t.Fatalf("the answer is %v, want a refusal for lack of room", err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Reason, phrase) {
			t.Errorf("the refusal %q does not say %q", err.Reason, phrase)
		}
	}
}

func TestScatteredBacklogDoesNotHoldOnToTheRest(t *testing.T) {
	simulate(t, persistent(miB, 0), func(t *testing.T, m *machine) {
		m.drain("orders", rare)
		m.logon("orders", "desk").mustPublish(350, 20*kiB)
		time.Sleep(5 * time.Second)
		// Retention is rounded up to whole segments, which here are as large as itself.
		if size := m.logBytes("orders"); size > 5*miB/2 {
			t.Errorf("the log still has %d KiB", size/kiB)
		}
		m.crash(sim.PowerLoss)
		m.mustDrain(rare, every(50, 1, 350))
		if kept := len(m.drain("orders", replay)); kept < miB/(21*kiB) {
			t.Errorf("only %d messages are retained", kept)
		}
	})
}

func TestHistoryExpiresOnAnIdleChannel(t *testing.T) {
	config := persistent(miB, 0)
	config.RetainAge = time.Minute
	simulate(t, config, func(_ *testing.T, m *machine) {
		m.drain("orders", rare)
		m.logon("orders", "desk").mustPublish(60, kiB)
		time.Sleep(55 * time.Second)
		m.mustDrain(replay, every(1, 1, 60))
		time.Sleep(15 * time.Second)
		m.mustDrain(replay, nil)
		m.mustDrain(rare, every(50, 1, 60))
	})
}

func TestBacklogFillsTheRoomAndDrainingFreesIt(t *testing.T) {
	for reason, maxBytes := range map[string]int64{"max_size of 2.0 MiB": 2 * miB, "disk is full": 0} {
		t.Run(reason, func(t *testing.T) {
			simulate(t, persistent(1<<30, maxBytes), func(t *testing.T, m *machine) {
				// History comes first, and must give way.
				desk := m.logon("orders", "desk")
				desk.mustPublish(400, 50*kiB)
				m.drain("orders", everything)
				mustBeFull(t, desk.publish(400, 50*kiB), reason, `"reader.everything"`)
				if held := int64(desk.last-400) * 50 * kiB; held < 3*miB/2 || maxBytes > 0 && m.logBytes("orders") > maxBytes {
					t.Errorf("refused with a backlog of %d KiB in a log of %d KiB", held/kiB, m.logBytes("orders")/kiB)
				}

				m.crash(sim.PowerLoss)
				desk = m.logon("orders", "desk")
				mustBeFull(t, desk.publish(5, 50*kiB), reason)
				m.mustDrain(everything, every(1, 401, desk.last))
				desk.mustPublish(20, 50*kiB)
			})
		})
	}
}

func TestAnotherProgramFillsTheDisk(t *testing.T) {
	for _, when := range []string{"and the server notices", "just before a write", "while the server is down"} {
		t.Run(when, func(t *testing.T) {
			simulate(t, persistent(1<<30, 0), func(t *testing.T, m *machine) {
				m.drain("orders", everything)
				desk := m.logon("orders", "desk")
				desk.mustPublish(50, 100*kiB)
				m.disk.Leave(0)
				switch when {
				case "just before a write":
					mustBeFull(t, desk.publish(1, 900*kiB), "disk is full", "files outside the data folder")
				case "while the server is down":
					m.crash(sim.Kill)
				}
				time.Sleep(time.Second)
				desk = m.logon("orders", "desk")
				mustBeFull(t, desk.publish(1, 100*kiB), "disk is full", `"reader.everything" (50 messages`)
				m.mustDrain(everything, every(1, 1, 50))
				desk.mustPublish(10, 100*kiB)
			})
		})
	}
}

func TestHistoryOfAnotherChannelGivesWay(t *testing.T) {
	simulate(t, persistent(1<<30, 0), func(_ *testing.T, m *machine) {
		m.reconfigure("ticks", persistent(1<<30, 0))
		m.logon("ticks", "feed").mustPublish(100, 100*kiB)
		m.drain("orders", everything)
		m.logon("orders", "desk").mustPublish(60, 100*kiB)
		m.mustDrain(everything, every(1, 1, 60))
	})
}

func TestLoweringMaxSizeTrimsHistoryAndKeepsBacklogs(t *testing.T) {
	simulate(t, persistent(1<<30, 0), func(t *testing.T, m *machine) {
		m.drain("orders", rare)
		m.logon("orders", "desk").mustPublish(200, 30*kiB)
		m.reconfigure("orders", persistent(1<<30, 2*miB))
		time.Sleep(time.Second)
		if size := m.logBytes("orders"); size > 2*miB {
			t.Errorf("the log still has %d KiB", size/kiB)
		}
		m.mustDrain(rare, every(50, 1, 200))
	})
}

func TestMessageThatCanNeverFitCostsNoHistory(t *testing.T) {
	simulate(t, persistent(1<<30, 512*kiB), func(t *testing.T, m *machine) {
		desk := m.logon("orders", "desk")
		desk.mustPublish(20, 10*kiB)
		mustBeFull(t, desk.publish(1, 600*kiB), "max_size")
		m.mustDrain(replay, every(1, 1, 20))
	})
}

func TestRacingPublishersAreNotRefusedWithoutABacklog(t *testing.T) {
	simulate(t, persistent(0, 256*kiB), func(t *testing.T, m *machine) {
		var desks []*client
		for i := range 16 {
			desks = append(desks, m.logon("orders", fmt.Sprint("desk-", i)))
		}
		for range 10 {
			var wg sync.WaitGroup
			for _, desk := range desks {
				wg.Go(func() { desk.send(100 * kiB) })
			}
			wg.Wait()
			for _, desk := range desks {
				if err := expect[channel.Published](desk).Err; err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}
