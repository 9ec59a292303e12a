package channel

import (
	"fmt"
	"log/slog"
	"runtime"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A discarder is a connection that keeps only the number of messages delivered to it.
type discarder struct{ delivered int }

func (d *discarder) Post(e Event) {
	if deliver, ok := e.(Deliver); ok {
		d.delivered += deliver.Positions.Len()
	}
}

// A benchChannel keeps neither log nor store, so that the heap has only the channel's own state.
type benchChannel struct {
	*Channel
	longest time.Duration // of its steps
}

func newBenchChannel(b *testing.B) *benchChannel {
	c := New(Env{Store: memoryStore{}, History: &rig{floor: 1}, Logger: slog.New(slog.DiscardHandler), Disconnected: func(Disconnect) {}})
	if err := c.Start(time.Now(), DefaultSettings(Persistent), 1); err != nil {
		b.Fatal(err)
	}
	return &benchChannel{Channel: c}
}

func (c *benchChannel) step(act func()) {
	began := time.Now()
	act()
	output, _ := c.EndBatch()
	c.longest = max(c.longest, time.Since(began))
	for _, addressed := range output.Events {
		addressed.To.Post(addressed.Event)
	}
}

func (c *benchChannel) run(s *Session, cmd Command) {
	for cmd != nil {
		var rest func() Command
		c.step(func() { rest = c.Do(s, cmd) })
		if cmd = nil; rest != nil {
			cmd = rest()
		}
	}
}

func (c *benchChannel) open(name string, expiry time.Duration, events EventQueue) *Session {
	s := c.Logon(Logon{Name: name, Protocol: byTopics, RunID: 2}, events)
	c.run(s, OpenTopicSession{Expiry: expiry})
	return s
}

func (c *benchChannel) close(s *Session) {
	c.step(func() { c.Logoff(s, fault.New(fault.Closed, "done")) })
}

func (c *benchChannel) heapBytes() float64 {
	c.Flush()
	c.step(func() {})
	wholeCheckpoint(c.Channel)
	c.Saved()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkOfflineSessions(b *testing.B) {
	const sessions, perPublish = 100_000, 500
	c := newBenchChannel(b)
	before := c.heapBytes()
	for i := range sessions {
		s := c.open(fmt.Sprint("device-", i), Forever, new(discarder))
		c.run(s, AddFilters{Filters: []FilterRequest{on(fmt.Sprintf([]string{"fleet/%d/#", "fleet/%d/+"}[i%2], i), AtLeastOnce)}})
		c.close(s)
	}
	each := (c.heapBytes() - before) / sessions
	var publishes []Publish
	for first := 0; first < sessions; first += perPublish {
		var texts []string
		for i := range perPublish {
			texts = append(texts, fmt.Sprintf("fleet/%d/command=x", (first+i)*7919%sessions))
		}
		publishes = append(publishes, PublishOp(0, onTopics(message.Envelope{}, texts...)))
	}
	s, sent := c.open("backend", 0, new(discarder)), 0
	for ; b.Loop(); sent++ {
		c.run(s, publishes[sent%len(publishes)])
	}
	b.ReportMetric(float64(b.Elapsed())/float64(sent*perPublish), "ns/message")
	b.ReportMetric(each, "B/session")
}

func BenchmarkMillionRetained(b *testing.B) {
	const sites, devices = 1000, 1000
	c := newBenchChannel(b)
	before, s := c.heapBytes(), c.open("backend", 0, new(discarder))
	for site := range sites {
		texts := []string{fmt.Sprintf("fleet/%d/0/alarm=x", site/200)}
		for device := range devices {
			texts = append(texts, fmt.Sprintf("fleet/%d/%d/state=x", site, site*devices+device))
		}
		c.run(s, PublishOp(0, onTopics(message.Envelope{Traits: message.Retain}, texts...)))
	}
	each := (c.heapBytes() - before) / (sites * devices)
	for _, filter := range []string{"fleet/7/7007/state", "fleet/+/7007/#", "+/+/+/alarm", "fleet/7/#", "+/+", "#"} {
		b.Run(filter, func(b *testing.B) {
			var events discarder
			for c.longest = 0; b.Loop(); {
				events.delivered = 0
				s := c.open("viewer", 0, &events)
				c.run(s, AddFilters{Filters: []FilterRequest{on(filter, AtLeastOnce)}})
				c.close(s)
			}
			b.ReportMetric(float64(events.delivered), "sent")
			b.ReportMetric(float64(c.longest)/1e6, "longest-step-ms")
			b.ReportMetric(each, "B/topic")
		})
	}
}

func BenchmarkSessionAtItsLimit(b *testing.B) {
	var filters []FilterRequest
	for i := range limit.Filters {
		filters = append(filters, on(fmt.Sprintf("fleet/%d/+/state", i), AtLeastOnce))
	}
	c := newBenchChannel(b)
	for b.Loop() {
		s := c.open("backend", Forever, new(discarder))
		c.run(s, AddFilters{Filters: filters})
		c.close(s)
		s = c.open("backend", 0, new(discarder))
		c.close(s)
	}
	b.ReportMetric(float64(c.longest)/1e6, "longest-step-ms")
}
