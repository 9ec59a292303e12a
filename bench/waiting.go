//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

var oneByOne = []entrant{ours, {system: "redis", dedup: true}, {system: "nats", dedup: true}}

// settleTime lets a server finish with connections that have just come.
const settleTime = 3500 * time.Millisecond

// waitingWorks have clients that each wait for one publish at a time.
func waitingWorks() []work {
	return []work{{
		name: "publish-one", job: flood(1), run: verified(load.RoundTrips), entrants: oneByOne,
		figures: []figure{{key: "p50", title: "One publish at a time, median", unit: seconds, target: 0.8, against: "redis"}},
	}, {
		name: "publish-8", job: flood(8), run: verified(load.RoundTrips), entrants: oneByOne[:2], rounds: 1,
		figures: rateAgainst("redis", "8 clients, one publish at a time each", 0),
	}, {
		name: "publish-64", job: flood(64), run: verified(load.RoundTrips), entrants: oneByOne,
		figures: rateAgainst("redis", "64 clients, one publish at a time each", 1.5),
	}, {
		name: "publish-1000", job: flood(1000), run: verified(load.RoundTrips), entrants: oneByOne[:2],
		figures: rateAgainst("redis", "1,000 clients, one publish at a time each", 1.5),
	}, {
		name: "publish-64-tls", job: flood(64), run: roundTripsOverTLS, entrants: oneByOne[:1], rounds: 1,
		figures: rate("64 clients over TLS, one publish at a time each", 0),
	}, {
		name: "eftl-64", job: flood(64), run: verified(load.RoundTrips), rounds: 1,
		entrants: []entrant{{system: "callsign", mode: "eFTL"}},
		figures:  rate("64 eFTL clients, one publish at a time each", 0),
	}, {
		name: "mqtt-64", job: flood(64), run: roundTripsToSession,
		entrants: []entrant{oursOverMQTT, mosquitto, {system: "rabbitmq-quorum", batch: 1000}},
		figures:  rateAgainst("rabbitmq-quorum", "64 MQTT clients, one publish at a time each", 3),
	}, {
		name: "one-responder", job: flood(64), run: oneResponder, entrants: oneByOne[:1], rounds: 1,
		figures: []figure{
			measures("waiting", perSecond, "64 callers, one responder that waits for each reply"),
			measures("rate", perSecond, "64 callers, one responder with ReplyAsync"),
		},
	}, {
		name: "idle-connections", job: load.Job{Count: 7500, Limit: settleTime}, run: idleConnections,
		entrants: oneByOne[:2],
		figures:  []figure{{key: "memory", title: "Memory for each idle connection", unit: byteSize, target: 0.5, against: "redis"}},
	}, {
		name: "idle-connections-tls", job: load.Job{Count: 7500, Limit: settleTime}, run: idleOverTLS, rounds: 1,
		entrants: oneByOne[:1],
		figures:  []figure{measures("memory", byteSize, "Memory for each idle connection over TLS")},
	}, {
		name: "publish-each-second", job: load.Job{Count: 19_000, Limit: 30 * time.Second, Size: smallMessage}, run: publishEachSecond,
		entrants: oneByOne[:1],
		figures: []figure{
			measures("p99", seconds, "19,000 clients that each publish once a second, and one consumer: p99"),
			measures("p50", seconds, "The same: median"),
			measures("memory", byteSize, "The same: the server's most memory meanwhile"),
			measures("peak", byteSize, "The same: its most memory while they all connect"),
		},
	}}
}

func roundTripsOverTLS(t *trial) {
	startCallsignOverTLS(t)
	t.publish(load.RoundTrips)
}

func oneResponder(t *trial) {
	s := startCallsignWith(t, defaults)
	asker, responder := must(s.Connect(ctx, "asker")), must(s.Connect(ctx, "responder"))
	run := func(reply func(callsign.Message, context.Context, []byte) error) load.Result {
		sub := must(responder.Subscribe(ctx, callsign.Durable("responder")))
		defer func() { check(sub.Close(ctx)) }()
		go func() {
			for m, err := range sub.Messages(ctx) {
				check(err)
				check(reply(m, ctx, m.Body))
			}
		}()
		return must(load.Calls(t.job, func(_ int, body []byte) error {
			checkCount("the reply's number", load.Number(must(asker.Request(ctx, body))), load.Number(body))
			return nil
		}))
	}
	t.noteRate("waiting", run(callsign.Message.Reply).PerSecond())
	t.note(run(callsign.Message.ReplyAsync))
}

func idleOverTLS(t *trial) { t.connectIdle(startCallsignOverTLS(t)) }

// publishEachSecond spreads the clients' turns evenly. A publish is timed from when it was
// due, so a stall counts against all that it holds up. One durable's consumer takes them all.
func publishEachSecond(t *trial) {
	s := startCallsignWith(t, defaults)
	publishers := make([]*callsign.Client, t.job.Count)
	inParallel(len(publishers), func(i int) { publishers[i] = must(callsign.Connect(ctx, s.URL, callsign.Name(fmt.Sprint("p", i)))) })
	turns := max(1, int(t.job.Limit/time.Second))
	r := load.Result{Handled: turns * len(publishers), Latencies: make([]time.Duration, turns*len(publishers))}
	body := load.NewSource(t.job).Next()
	sub := must(must(s.Connect(ctx, "consumer")).Subscribe(ctx, callsign.Durable("all")))
	runtime.GC()
	time.Sleep(time.Duration(float64(settleTime) * t.Scale))
	t.Figures["peak"] = s.server().peakMemory()
	s.server().resetPeakMemory()
	debug.SetGCPercent(-1) // collecting for so many clients in one process would pass for the server's delay
	r.Elapsed = must(t.job.Time(func() error {
		var publishing sync.WaitGroup
		publishing.Go(func() { takeCopies(sub, body, r.Handled) })
		began := time.Now()
		for i := range r.Latencies {
			due := began.Add(time.Duration(i) * time.Second / time.Duration(len(publishers)))
			time.Sleep(time.Until(due))
			publishing.Go(func() {
				check(publishers[i%len(publishers)].Publish(ctx, body))
				r.Latencies[i] = time.Since(due)
			})
		}
		publishing.Wait()
		return nil
	}))
	slices.Sort(r.Latencies)
	t.note(r)
	t.Figures["memory"] = s.server().peakMemory()
	s.checkStored(r.Handled)
}

// takeCopies reads count messages, which must all be body.
func takeCopies(sub *callsign.Subscription, body []byte, count int) {
	for m, err := range sub.Messages(ctx) {
		check(err)
		if !bytes.Equal(m.Body, body) {
			fail("got the message %q", m.Body)
		}
		if count--; count == 0 {
			return
		}
	}
}

func (p *proc) resetPeakMemory() {
	const resetPeak = "5" // see proc_pid_clear_refs(5)
	check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.cmd.Process.Pid), []byte(resetPeak), 0))
}

func roundTripsToSession(t *trial) {
	session := must(t.start().Durable(ctx, "offline", 1))
	publishers, bodies := make([]load.Publisher, t.job.Clients), make([][]byte, t.job.Clients)
	for i := range publishers {
		publishers[i] = must(t.sys.Publisher(ctx, fmt.Sprint("p", i)))
	}
	t.job.Count = max(t.job.Count, len(publishers))
	r := must(load.Calls(t.job, func(client int, body []byte) error {
		// Each client counts from zero, and the tally needs numbers that differ.
		own := fmt.Appendf(bodies[client][:0], `{"seq":1%09d`, load.Number(body)*len(publishers)+client)
		bodies[client] = append(own, body[len(own):]...)
		return publishers[client].One(ctx, bodies[client])
	}))
	t.note(r)
	drainSession(session, load.NewTally(t.job, check), r.Published)
}

// idleConnections measures how the server's memory grows with connections that have logged
// on. Some come first and do not count, for they also load the server's code and fill its caches.
func idleConnections(t *trial) { t.connectIdle(t.start()) }

func (t *trial) connectIdle(s system) {
	var connections []func()
	memoryWith := func(more int) float64 {
		first := len(connections)
		connections = append(connections, make([]func(), more)...)
		inParallel(more, func(i int) { connections[first+i] = s.(interface{ idle(i int) func() }).idle(first + i) })
		time.Sleep(t.job.Limit)
		return s.server().memory()
	}
	before := memoryWith(t.job.Count / 5)
	t.Figures["memory"] = max(0, memoryWith(t.job.Count)-before) / float64(t.job.Count)
	runtime.KeepAlive(connections)
}

func (s *callsignSystem) idle(i int) (hangUp func()) {
	c := must(callsign.Connect(ctx, s.URL, append(slices.Clip(s.Options), callsign.Name(fmt.Sprint("idle", i)))...))
	return func() { check(c.Close(ctx)) }
}

func (s *natsSystem) idle(int) (hangUp func()) {
	return must(nats.Connect(loopback(s.cluster[s.at].port))).Close
}

func (s *redisSystem) idle(int) (hangUp func()) {
	c := must(net.Dial("tcp", loopback(s.port)))
	must(io.WriteString(c, "PING\r\n"))
	reply := make([]byte, len("+PONG\r\n"))
	must(io.ReadFull(c, reply))
	if reply[0] != '+' {
		fail("connection refused: %q", reply)
	}
	return func() { c.Close() }
}
