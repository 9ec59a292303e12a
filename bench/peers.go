//go:build linux

package main

import (
	"time"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

// Each peer runs in its fastest mode that syncs before it acknowledges, if it has one.
// NATS's plain asynchronous publish syncs each message, and is tens of times slower than
// the atomic batches used here.
var (
	ours       = entrant{system: "callsign", dedup: true}
	redisBatch = entrant{system: "redis", mode: "MULTI", batch: 3000, fetch: 1000}
	natsBatch  = entrant{system: "nats", mode: "atomic", batch: 10_000, fetch: 1000}
	natsPush   = entrant{system: "nats", mode: "atomic", batch: 10_000, fetch: 5000, push: true}
	rabbit     = entrant{system: "rabbitmq", batch: 3000, fetch: 1000, dedup: true}
)

func (e entrant) deduplicating() entrant { e.dedup = true; return e }

func (e entrant) inBatchesOf(n int) entrant { e.batch = n; return e }

func (e entrant) withCount(n int) entrant { e.count = n; return e }

const (
	smallMessage = 128
	million      = 1_000_000
	// timedFor is the least that a rate is measured for, if it is compared with a peer's.
	timedFor = 3 * time.Second
)

// flood is small messages for timedFor, as fast as they are taken.
func flood(clients int) load.Job {
	return load.Job{Count: 100 * million, Limit: timedFor, Size: smallMessage, Clients: clients}
}

// largeFlood is flood with 4 KiB messages.
func largeFlood() load.Job { return load.Job{Count: 4 * million, Limit: timedFor, Size: 4 << 10} }

func backlog(count, clients int) load.Job {
	return load.Job{Count: count, Size: smallMessage, Clients: clients}
}

// backlogs is as many backlogs in turn, up to a bound, as take timedFor.
func backlogs(most, count, clients int) load.Job {
	job := backlog(count, clients)
	job.Backlogs, job.Limit = most, timedFor
	return job
}

func rate(title string, target float64) []figure { return rateAgainst("", title, target) }

func rateAgainst(peer, title string, target float64) []figure {
	return []figure{{key: "rate", title: title, unit: perSecond, target: target, against: peer}}
}

func peerWorks() []work {
	keyed := flood(1)
	keyed.Keys = 10_000
	return []work{{
		name: "publish", job: flood(1), run: verified(load.Pipelined),
		entrants: []entrant{ours, rabbit, redisBatch.deduplicating(), natsBatch.deduplicating()},
		figures:  rateAgainst("rabbitmq", "Pipelined, de-duplicated publish", 1.25),
	}, {
		name: "publish-4k", job: largeFlood(), run: verified(load.Pipelined),
		entrants: []entrant{ours, redisBatch.inBatchesOf(250), natsBatch.inBatchesOf(1000), rabbit},
		figures:  rateAgainst("redis", "Pipelined publish, 4 KiB", 3),
	}, {
		name: "drain", job: backlogs(20, 5*million, 1), run: timed(load.Drain),
		entrants: []entrant{ours, rabbit, redisBatch.withCount(400_000), natsPush.withCount(250_000)},
		figures:  rateAgainst("rabbitmq", "Drain a backlog, acknowledged", 1),
	}, {
		name: "live", job: flood(1), run: timed(load.Live),
		entrants: []entrant{ours, rabbit, redisBatch, natsPush},
		figures:  rateAgainst("rabbitmq", "Live, one publisher to one durable", 1.5),
	}, {
		name: "fan-out", job: flood(10), run: timed(load.Live),
		entrants: []entrant{ours, rabbit, redisBatch, natsBatch},
		figures:  rateAgainst("rabbitmq", "Live to 10 durables, deliveries", 1),
	}, {
		name: "work-queue", job: backlogs(20, 4*million, 4), run: timed(load.Drain), rounds: 1,
		entrants: []entrant{ours, redisBatch.withCount(400_000), natsPush.withCount(250_000)},
		figures:  rate("Shared durable, 4 workers", 0),
	}, {
		name: "selective", job: keyed, run: selective, rounds: 1,
		entrants: []entrant{ours, natsBatch},
		figures: []figure{
			measures("create", seconds, "10,000 selective durables: create"),
			measures("rate", perSecond, "10,000 selective durables: publish"),
			measures("memory", byteSize, "10,000 selective durables: memory"),
		},
	}, {
		name: "restart", job: backlog(5*million, 1), run: restart, rounds: 1,
		entrants: []entrant{ours, {system: "nats", mode: "fast", batch: 2000, hasty: true}},
		figures:  []figure{measures("time", seconds, "Serving after kill -9 with 5 million stored")},
	}, {
		name: "publish-eftl", job: flood(1), run: verified(load.Pipelined), rounds: 1,
		entrants: []entrant{{system: "callsign", mode: "eFTL", batch: 10_000, dedup: true}, natsBatch.deduplicating()},
		figures:  rate("Pipelined publish over the eFTL protocol", 0),
	}}
}

// timed runs a work whose subscribers verify what they get.
func timed(w load.Work) func(*trial) {
	return func(t *trial) { t.note(must(w(ctx, t.start(), t.job))) }
}

// verified runs a work that only publishes, and then checks what is stored.
func verified(w load.Work) func(*trial) {
	return func(t *trial) {
		t.start()
		t.publish(w)
	}
}

func (t *trial) publish(w load.Work) {
	r := must(w(ctx, t.sys, t.job))
	t.note(r)
	log, readable := t.sys.(readableLog)
	if !readable || t.job.Clients > 1 {
		t.sys.checkStored(r.Published)
		return
	}
	tally := load.NewTally(t.job, check)
	log.readBack(r.Published, func(index int, body []byte) {
		load.Record(tally, body)
		checkCount("a stored message's number", load.Number(body), index)
	})
}

// A readableLog is a system whose stored messages can be checked one by one.
type readableLog interface {
	// readBack is checkStored, and shows visit the retained messages with their places from zero.
	readBack(n int, visit func(index int, body []byte))
}
