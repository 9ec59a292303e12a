package monitor_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/ops/monitor"
)

func TestWhatCountsAsAFight(t *testing.T) {
	now := time.Now()
	// Each takeover is "minutes ago, from host, by host", newest first.
	for takeovers, want := range map[string]bool{
		"1 a b":                  false,
		"1 a a; 2 a a":           false,
		"1 b c; 2 a b":           false,
		"1 b a; 2 a b":           true,
		"1 b a; 11 a b":          false,
		"1 a a; 2 a a; 9 a a":    true,
		"1 a a; 2 a a; 11 a a":   false,
		"11 b a; 12 a b; 13 b a": false,
	} {
		history := []channel.Disconnect{{Time: now, Name: "desk", Address: "a:1"}} // not a takeover
		for i, takeover := range strings.Split(takeovers, ";") {
			var minutes time.Duration
			var from, by string
			if _, err := fmt.Sscan(takeover, &minutes, &from, &by); err != nil {
				t.Fatal(err)
			}
			history = append(history, channel.Disconnect{
				Time: now.Add(-minutes * time.Minute), Name: "desk", Address: fmt.Sprint(from, ":", 10+i), Successor: fmt.Sprint(by, ":", 20+i),
			})
		}
		if got := monitor.Takeovers(history, now); len(got) != 1 || got[0].Fight != want || len(got[0].Events) != len(history)-1 {
			t.Errorf("%s: got %+v, want a fight: %v", takeovers, got, want)
		}
	}
}

type noMail struct{}

func (noMail) Post(channel.Event) {}

func TestSamplesGiveRatesAndKeepTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, err := broker.Open(broker.Config{Dir: "data", FS: vfs.NewMem(), Channels: map[string]broker.ChannelConfig{
			"live": {Rules: channel.DefaultSettings(channel.None)},
		}})
		if err != nil {
			t.Fatal(err)
		}
		defer b.Close()
		ch, m := b.Channel("live"), monitor.New(b)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go m.Run(ctx)

		time.Sleep(time.Second)
		if err := ch.Change(func(core *channel.Channel) {
			s := core.Logon(channel.Logon{Name: "desk", Protocol: channel.Protocol{Name: "native"}, RunID: channel.NewRunID()}, noMail{})
			core.Do(s, channel.Subscribe{Sub: 1, Window: 4})
			for seq := range channel.Seq(10) {
				core.Do(s, channel.PublishSeq(seq+1, message.Block{}.Append([]byte(`{}`))))
			}
		}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * time.Second)
		if r, err := m.Read(ch); err != nil || r.Rates != (monitor.Rates{Published: 5, Delivered: 2}) {
			t.Errorf("10 published and 4 delivered in two seconds were read as %+v, %v", r.Rates, err)
		}

		time.Sleep(15 * time.Minute)
		samples := m.Samples(ch)
		last := samples[len(samples)-1]
		if kept := last.Time.Sub(samples[0].Time); kept != 598*time.Second || last.Published != 0 || last.Connections != 1 {
			t.Errorf("kept %v, ending in %+v", kept, last)
		}
	})
}
