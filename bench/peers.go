//go:build linux

package main

import (
	"time"

	"github.com/callsign-mq/callsign/internal/load"
)

// Each peer runs in its fastest mode that syncs before it acknowledges. NATS's
// plain asynchronous publish syncs each message, and is tens of times slower than
// the atomic batches used here.
var (
	ours       = entrant{system: "callsign", dedup: true}
	redisBatch = entrant{system: "redis", mode: "MULTI", batch: 3000, fetch: 1000}
	natsBatch  = entrant{system: "nats", mode: "atomic", batch: 10_000, fetch: 1000}
	natsPush   = entrant{system: "nats", mode: "atomic", batch: 10_000, fetch: 5000, push: true}
	oneByOne   = []entrant{ours, {system: "redis", dedup: true}, {system: "nats", dedup: true}}
)

func (e entrant) deduplicating() entrant { e.dedup = true; return e }

func (e entrant) inBatchesOf(n int) entrant { e.batch = n; return e }

const (
	smallMessage = 128
	million      = 1_000_000
)

// flood is a second of small messages, as fast as they are taken.
func flood(clients int) load.Job {
	return load.Job{Count: 8 * million, Limit: time.Second, Size: smallMessage, Clients: clients}
}

func backlog(count, clients int) load.Job {
	return load.Job{Count: count, Size: smallMessage, Clients: clients}
}

func rate(title string, target float64) []figure {
	return []figure{{key: "rate", title: title, unit: perSecond, target: target}}
}

func peerWorks() []work {
	return []work{{
		name: "publish", job: flood(1), run: verified(load.Pipelined),
		entrants: []entrant{ours, redisBatch.deduplicating(), natsBatch.deduplicating()},
		figures:  rate("Pipelined, de-duplicated publish", 4),
	}, {
		name: "publish-4k", job: load.Job{Count: 250_000, Limit: time.Second, Size: 4 << 10}, run: verified(load.Pipelined),
		entrants: []entrant{ours, redisBatch.inBatchesOf(250), natsBatch.inBatchesOf(1000)},
		figures:  rate("Pipelined publish, 4 KiB", 2),
	}, {
		name: "publish-one", job: flood(1), run: verified(load.RoundTrips), entrants: oneByOne,
		figures: []figure{{key: "p50", title: "One publish at a time, median", unit: seconds, target: 0.6}},
	}, {
		name: "publish-64", job: flood(64), run: verified(load.RoundTrips), entrants: oneByOne,
		figures: rate("64 clients, one publish at a time each", 1.5),
	}, {
		name: "drain", job: backlog(700_000, 1), run: timed(load.Drain),
		entrants: []entrant{ours, redisBatch, natsPush},
		figures:  rate("Drain a backlog, acknowledged", 6),
	}, {
		name: "live", job: flood(1), run: timed(load.Live),
		entrants: []entrant{ours, redisBatch, natsPush},
		figures:  rate("Live, one publisher to one durable", 5),
	}, {
		name: "fan-out", job: flood(10), run: timed(load.Live),
		entrants: []entrant{ours, redisBatch, natsBatch},
		figures:  rate("Live to 10 durables, deliveries", 10),
	}, {
		name: "work-queue", job: backlog(700_000, 4), run: timed(load.Drain),
		entrants: []entrant{ours, redisBatch, natsPush},
		figures:  rate("Shared durable, 4 workers", 4),
	}}
}

// timed runs a work whose subscribers verify what they get.
func timed(w load.Work) func(*trial) {
	return func(t *trial) { t.note(must(w(ctx, t.start(), t.job))) }
}

// verified runs a work that only publishes, and then counts what is stored.
func verified(w load.Work) func(*trial) {
	return func(t *trial) {
		s := t.start()
		r := must(w(ctx, s, t.job))
		t.note(r)
		s.checkStored(r.Published)
	}
}
