package admin_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/ops/admin"
)

type noMail struct{}

func (noMail) Post(channel.Event) {}

// createMany gives the stopped server's channel that many names, and as many
// durables of the name "fleet", far quicker than clients could.
func (s *site) createMany(count int) {
	s.check(s.server.Close())
	b := must(broker.Open(broker.Config{Dir: s.options.Data, Channels: map[string]broker.ChannelConfig{
		"channel": {Rules: channel.DefaultSettings(channel.Persistent), RetainAge: time.Hour, RetainBytes: 1 << 30},
	}}))(s)
	s.check(b.Channel("channel").Change(func(core *channel.Channel) {
		logOn := func(name string) *channel.Session {
			return core.Logon(channel.Logon{Name: name, Protocol: channel.Protocol{Name: "native"}, RunID: channel.NewRunID()}, noMail{})
		}
		fleet := logOn("fleet")
		for i := range count {
			name := fmt.Sprintf("device-%06d", i)
			core.Logoff(logOn(name), fault.New(fault.Closed, "done"))
			core.Do(fleet, channel.Subscribe{Sub: 1, Window: 1, Call: channel.Call{Durable: name, Matcher: fmt.Sprintf(`{"n":%d}`, i)}})
			core.Do(fleet, channel.Leave{Sub: 1})
		}
	}))
	s.check(b.Close())
	s.restart()
}

func TestStoredNamesAreListedBeyondOneScan(t *testing.T) {
	s := start(t, "")
	s.createMany(2500)
	names := s.names(admin.Query{Search: "device", Limit: 1100})
	if len(names) != 2500 || !slices.IsSorted(names) || len(slices.Compact(names)) != 2500 {
		t.Errorf("listed %d names", len(names))
	}
	equal(t, "the last alone", s.names(admin.Query{Search: "2499"}), []string{"device-002499"})
}

// BenchmarkLists times lists of 100,000 names and durables, and reports how long
// a client that publishes one message at a time has to wait meanwhile.
func BenchmarkLists(b *testing.B) {
	const entries = 100_000
	s := start(b, "")
	s.createMany(entries)
	c := s.connect("publisher")
	s.publish(c, "telemetry", entries)
	s.restart()
	c = s.connect("publisher")
	for _, path := range []string{
		"", "/summary", "/names", "/names?search=099999", "/names?limit=10000",
		"/durables?sort=bytes", "/durables?search=099999", "/durables?limit=10000",
	} {
		b.Run(path, func(b *testing.B) {
			stop := publishMeanwhile(b, c)
			for b.Loop() {
				if path == "" {
					time.Sleep(10 * time.Millisecond) // the publisher alone, to compare with
				} else if status, body := s.raw("", "GET", root+path, ""); status != 200 {
					b.Fatal(body)
				}
			}
			waits := stop()
			b.ReportMetric(float64(waits[len(waits)/2].Microseconds()), "publish-p50-µs")
			b.ReportMetric(float64(waits[len(waits)*99/100].Microseconds()), "publish-p99-µs")
		})
	}
}

func publishMeanwhile(b *testing.B, c *callsign.Client) (stop func() []time.Duration) {
	var waits []time.Duration
	var stopped atomic.Bool
	var publishing sync.WaitGroup
	publishing.Go(func() {
		for more := true; more; more = !stopped.Load() {
			began := time.Now()
			if err := c.Publish(b.Context(), []byte(`{}`)); err != nil {
				b.Error(err)
			}
			waits = append(waits, time.Since(began))
		}
	})
	return func() []time.Duration {
		stopped.Store(true)
		publishing.Wait()
		slices.Sort(waits)
		return waits
	}
}
