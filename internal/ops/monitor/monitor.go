// Package monitor measures running channels for the admin API and the metrics,
// without holding them still for long or taking much of their processors.
package monitor

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A Reading is a channel as it is now.
type Reading struct {
	channel.Stats
	channel.TopicStats
	channel.Counters
	Backlogs
	Rates    Rates // between the last two samples
	LogBytes int64
	Fights   int // names that processes are fighting over
}

// Rates are messages a second.
type Rates struct{ Published, Delivered, Acknowledged float64 }

// A Monitor keeps the recent past of a broker's channels.
type Monitor struct {
	broker *broker.Broker

	mu      sync.Mutex
	records map[*broker.Channel]*record
}

// A record is what is known of one channel.
type record struct {
	survey
	// These are under the Monitor's mu.
	samples series
	last    Reading
	lastAt  time.Time // zero if last is no base for a rate
}

// New returns a Monitor, which has no rates or samples unless it is Run.
func New(b *broker.Broker) *Monitor {
	return &Monitor{broker: b, records: map[*broker.Channel]*record{}}
}

// Run takes samples until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		m.mu.Lock()
		maps.DeleteFunc(m.records, func(ch *broker.Channel, _ *record) bool { return m.broker.Channel(ch.Name()) != ch })
		m.mu.Unlock()
		for _, ch := range m.broker.Channels() {
			m.sample(ch)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (m *Monitor) record(ch *broker.Channel) *record {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records[ch] == nil {
		m.records[ch] = new(record)
	}
	return m.records[ch]
}

func (m *Monitor) sample(ch *broker.Channel) {
	rec, now := m.record(ch), time.Now()
	r, err := rec.read(ch, unaskedReuse)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		rec.last, rec.lastAt = Reading{}, time.Time{}
		return
	}
	if !rec.lastAt.IsZero() {
		rate := func(count, before uint64) float64 {
			return float64(count-min(count, before)) / now.Sub(rec.lastAt).Seconds() // counters restart with the channel
		}
		r.Rates = Rates{rate(r.Stored, rec.last.Stored), rate(r.Delivered, rec.last.Delivered), rate(r.Acknowledged, rec.last.Acknowledged)}
		rec.samples.add(Sample{now, r.Rates, r.Total.Messages, r.Connections})
	}
	rec.last, rec.lastAt = r, now
}

func (rec *record) read(ch *broker.Channel, reuse time.Duration) (r Reading, err error) {
	if err = ch.View(func(core *channel.Channel) {
		r.Stats, r.TopicStats, r.Counters = core.Stats(), core.TopicStats(), core.Counters()
	}); err != nil {
		return r, err
	}
	r.Backlogs, err = rec.backlogs(ch, r.Durables, reuse)
	return r, err
}

// Read measures a channel. It fails if the channel is down, or runs on another node.
func (m *Monitor) Read(ch *broker.Channel) (Reading, error) {
	rec := m.record(ch)
	r, err := rec.read(ch, askedReuse)
	if err != nil {
		return Reading{}, err
	}
	r.LogBytes = ch.Bytes()
	for _, contest := range Takeovers(ch.Disconnects(), time.Now()) {
		if contest.Fight {
			r.Fights++
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r.Rates = rec.last.Rates
	return r, nil
}

// Samples returns a channel's last ten minutes, oldest first.
func (m *Monitor) Samples(ch *broker.Channel) []Sample {
	rec := m.record(ch)
	m.mu.Lock()
	defer m.mu.Unlock()
	return rec.samples.all()
}
