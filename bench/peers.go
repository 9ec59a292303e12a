//go:build linux

package main

import (
	"time"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

// Each peer runs in its fastest mode that syncs before it acknowledges. NATS's
// plain asynchronous publish syncs each message, and is tens of times slower than
// the atomic batches used here.
var (
	ours       = entrant{system: "callsign", dedup: true}
	redisBatch = entrant{system: "redis", mode: "MULTI", batch: 3000, fetch: 1000}
	natsBatch  = entrant{system: "nats", mode: "atomic", batch: 10_000, fetch: 1000}
	natsPush   = entrant{system: "nats", mode: "atomic", batch: 10_000, fetch: 5000, push: true}
	rabbit     = entrant{system: "rabbitmq", batch: 1000, fetch: 1000, dedup: true}
	threeNodes = []entrant{{system: "callsign", dedup: true, nodes: 3}, {system: "nats", mode: "fast", batch: 10_000, nodes: 3}}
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
		entrants: []entrant{ours, redisBatch.deduplicating(), natsBatch.deduplicating(), rabbit},
		figures:  rate("Pipelined, de-duplicated publish", 4),
	}, {
		name: "publish-4k", job: load.Job{Count: 250_000, Limit: time.Second, Size: 4 << 10}, run: verified(load.Pipelined), rounds: noisyRounds,
		entrants: []entrant{ours, redisBatch.inBatchesOf(250), natsBatch.inBatchesOf(1000), rabbit},
		figures:  rate("Pipelined publish, 4 KiB", 2),
	}, {
		name: "publish-one", job: flood(1), run: verified(load.RoundTrips), rounds: noisyRounds, entrants: oneByOne,
		figures: []figure{{key: "p50", title: "One publish at a time, median", unit: seconds, target: 0.6}},
	}, {
		name: "publish-64", rounds: noisyRounds, job: flood(64), run: verified(load.RoundTrips), entrants: oneByOne,
		figures: rate("64 clients, one publish at a time each", 1.5),
	}, {
		name: "drain", job: backlog(700_000, 1), run: timed(load.Drain),
		entrants: []entrant{ours, redisBatch, natsPush, rabbit},
		figures:  rate("Drain a backlog, acknowledged", 6),
	}, {
		name: "live", job: flood(1), run: timed(load.Live),
		entrants: []entrant{ours, redisBatch, natsPush, rabbit},
		figures:  rate("Live, one publisher to one durable", 5),
	}, {
		name: "fan-out", job: flood(10), run: timed(load.Live),
		entrants: []entrant{ours, redisBatch, natsBatch, rabbit},
		figures:  rate("Live to 10 durables, deliveries", 10),
	}, {
		name: "work-queue", job: backlog(400_000, 4), run: timed(load.Drain),
		entrants: []entrant{ours, redisBatch, natsPush},
		figures:  rate("Shared durable, 4 workers", 4),
	}, {
		name: "selective", job: load.Job{Count: 8 * million, Limit: time.Second, Size: smallMessage, Keys: 10_000}, run: selective, rounds: 2,
		entrants: []entrant{ours, natsBatch},
		figures: []figure{
			{key: "create", title: "10,000 selective durables: create", unit: seconds, target: 0.1},
			{key: "rate", title: "10,000 selective durables: publish", unit: perSecond, target: 5},
			{key: "memory", title: "10,000 selective durables: memory", unit: byteSize, target: 0.2},
		},
	}, {
		name: "restart", job: backlog(5*million, 1), run: restart, rounds: 1,
		entrants: []entrant{ours, {system: "nats", mode: "fast", batch: 2000, hasty: true}},
		figures:  []figure{{key: "time", title: "Serving after kill -9 with 5 million stored", unit: seconds, target: 0.2}},
	}, {
		name: "idle-connections", job: load.Job{Count: 5000, Limit: time.Second}, run: idleConnections, rounds: 1,
		entrants: oneByOne,
		figures:  []figure{{key: "memory", title: "Memory for each idle connection", unit: byteSize, target: 0.4, against: "nats"}},
	}, {
		name: "publish-eftl", job: flood(1), run: verified(load.Pipelined),
		entrants: []entrant{{system: "callsign", mode: "eFTL", batch: 10_000, dedup: true}, natsBatch.deduplicating()},
		figures:  rate("Pipelined publish over the eFTL protocol", 3),
	}, {
		name: "cluster-publish", job: flood(1), run: verified(load.Pipelined), entrants: threeNodes,
		figures: rate("Three nodes, pipelined publish", 3),
	}, {
		name: "cluster-publish-aside", job: flood(1), run: publishAside, rounds: 1, entrants: threeNodes,
		figures: rate("Three nodes, through a node that does not lead", 0),
	}, {
		name: "cluster-failover", job: backlog(1000, 1), run: failover, entrants: threeNodes,
		figures: []figure{{key: "time", title: "Three nodes, publishing after the leader is killed", unit: seconds, target: 2}},
	}}
}

// timed runs a work whose subscribers verify what they get.
func timed(w load.Work) func(*trial) {
	return func(t *trial) { t.note(must(w(ctx, t.start(), t.job))) }
}

// verified runs a work that only publishes, and then counts what is stored.
func verified(w load.Work) func(*trial) {
	return func(t *trial) {
		t.start()
		t.publish(w)
	}
}

func (t *trial) publish(w load.Work) {
	r := must(w(ctx, t.sys, t.job))
	t.note(r)
	t.sys.checkStored(r.Published)
}
