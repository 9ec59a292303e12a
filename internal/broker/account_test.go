package broker_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/sim"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

func (m *machine) dial(name string) *client {
	return &client{t: m.t, Conn: m.Dial("orders", channel.Logon{Name: name, Protocol: channel.Protocol{Name: "native"}, RunID: channel.NewRunID()})}
}

func (m *machine) names() (names []string) {
	testkit.Must(m.t, m.Channel("orders").View(func(core *channel.Channel) {
		names = slices.AppendSeq(slices.Collect(core.StoredNames("", channel.NeverYield)), core.UnsavedNames())
	}))
	slices.Sort(names)
	return slices.Compact(names)
}

func TestWithoutRoomForNamesOnlyNewChosenOnesAreRefused(t *testing.T) {
	simulate(t, persistent(1<<30, 0), func(t *testing.T, m *machine) {
		m.drain("orders", everything)
		m.logon("orders", "desk").mustPublish(3, kiB)
		m.disk.Leave(2 * miB) // half of the reserve, and too much to give up the ballast

		mustBeFull(t, expect[channel.Closed](m.dial("newcomer")).Err, `new name "newcomer"`, "files outside the data folder")
		desk := m.logon("orders", "desk")
		desk.Send(channel.Subscribe{Sub: 1, Call: rare})
		mustBeFull(t, expect[channel.Subscribed](desk).Err, `new durable "desk.rare"`)
		m.mustDrain(everything, every(1, 1, 3))

		for range 3 {
			visitor := m.dial("")
			expect[channel.Welcome](visitor)
			visitor.Hangup()
		}
		time.Sleep(time.Second)
		if names := m.names(); !slices.Equal(names, []string{"desk", "reader"}) {
			t.Errorf("the channel has the names %q", names)
		}
	})
}

func TestHistoryGivesWayToANewName(t *testing.T) {
	simulate(t, persistent(1<<30, 0), func(_ *testing.T, m *machine) {
		m.logon("orders", "desk").mustPublish(60, 100*kiB)
		m.disk.Leave(2 * miB)
		m.logon("orders", "newcomer")
	})
}

func TestMaxSizeRefusesNoNameOrDurable(t *testing.T) {
	simulate(t, persistent(0, 512*kiB), func(t *testing.T, m *machine) {
		m.drain("orders", everything)
		mustBeFull(t, m.logon("orders", "desk").publish(100, 10*kiB), "max_size")
		newcomer := m.logon("orders", "newcomer")
		newcomer.Send(channel.Subscribe{Sub: 1, Call: channel.Call{Durable: "new", Matcher: fmt.Sprintf(`{"a":%q}`, strings.Repeat("x", 30*kiB))}})
		if err := expect[channel.Subscribed](newcomer).Err; err != nil {
			t.Fatal(err)
		}
	})
}

func TestRefusalNamesTheChannelThatHoldsTheSpace(t *testing.T) {
	simulate(t, persistent(0, 0), func(t *testing.T, m *machine) {
		m.reconfigure("ticks", persistent(0, 0))
		m.drain("ticks", everything)
		mustBeFull(t, m.logon("ticks", "feed").publish(200, 100*kiB), `"reader.everything"`)
		mustBeFull(t, m.logon("orders", "desk").publish(1, 500*kiB), `channel "ticks"`)
	})
}

// Each checkpoint writes a changed durable again, matcher and all.
func TestDurablesThatFillTheDiskCanGoOnChanging(t *testing.T) {
	simulate(t, persistent(0, 0), func(t *testing.T, m *machine) {
		desk := m.logon("orders", "desk")
		visit := func(i int) channel.Subscribed {
			noise := make([]byte, 16*kiB)
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(noise)
			desk.Send(channel.Subscribe{Sub: 1, Call: channel.Call{Durable: fmt.Sprint(i), Matcher: fmt.Sprintf(`{"a":"%x"}`, noise)}}, channel.Leave{Sub: 1})
			return expect[channel.Subscribed](desk)
		}
		count := 0
		for visit(count).Err == nil {
			count++
		}
		for round := range 6 {
			for i := range count {
				if err := visit(i).Err; err != nil {
					t.Fatal(err)
				}
			}
			if round == 3 {
				m.crash(sim.PowerLoss)
				desk = m.logon("orders", "desk")
			}
			time.Sleep(3 * time.Second)
		}
		if _, available := m.DiskBytes(); count < 50 || available < 3*miB {
			t.Errorf("%d durables left %d KiB available", count, available/kiB)
		}
	})
}
