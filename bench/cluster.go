//go:build linux

package main

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/callsign-mq/callsign/internal/ops/load"
)

var (
	threeNodes         = []entrant{{system: "callsign", dedup: true, nodes: 3}, {system: "nats", mode: "fast", batch: 10_000, nodes: 3}}
	threeNodesOneByOne = []entrant{{system: "callsign", dedup: true, nodes: 3}, {system: "nats", dedup: true, nodes: 3}}
)

func clusterWorks() []work {
	return []work{{
		name: "cluster-publish", job: flood(1), run: verified(load.Pipelined), entrants: threeNodes,
		figures: rate("Three nodes, pipelined publish", 7),
	}, {
		name: "cluster-publish-aside", job: flood(1), run: publishAside, rounds: 1, entrants: threeNodes,
		figures: rate("Three nodes, through a node that does not lead", 0),
	}, {
		name: "cluster-publish-one", job: flood(1), run: verified(load.RoundTrips), entrants: threeNodesOneByOne,
		figures: []figure{{key: "p50", title: "Three nodes, one publish at a time, median", unit: seconds, target: 1}},
	}, {
		name: "cluster-publish-64", job: flood(64), run: verified(load.RoundTrips), entrants: threeNodesOneByOne,
		figures: rate("Three nodes, 64 clients, one publish at a time each", 2),
	}, {
		name: "cluster-failover", job: backlog(1000, 1), run: failover, entrants: threeNodes,
		figures: []figure{{key: "time", title: "Three nodes, publishing after the leader is killed", unit: seconds, target: 0.17}},
	}}
}

// A cluster is a system of several nodes. Clients start at the one that leads.
type cluster interface {
	// stepAside has later clients connect to another node.
	stepAside()
	// insister connects, and returns a call that publishes a message once,
	// however many tries that takes.
	insister() func(body []byte)
}

func publishAside(t *trial) {
	s := t.start()
	s.(cluster).stepAside()
	t.publish(load.Pipelined)
}

// failover times from kill -9 of the leading node until a publish through another
// is acknowledged.
func failover(t *trial) {
	s := t.start()
	check(load.Fill(ctx, s, t.job))
	leader := s.server()
	s.(cluster).stepAside()
	insist := s.(cluster).insister()
	began := time.Now()
	leader.kill()
	insist(load.NewSource(t.job).Next())
	t.Figures["time"] = time.Since(began).Seconds()
	s.checkStored(t.job.Count + 1)
}

func (s *callsignSystem) stepAside() { s.connectTo((s.at + 1) % len(s.nodes)) }

// insister leaves the retries to the client.
func (s *callsignSystem) insister() func([]byte) {
	c := must(s.Connect(ctx, "probe"))
	return func(body []byte) { check(c.Publish(ctx, body)) }
}

func (s *natsSystem) stepAside() { s.connectTo((s.at + 1) % len(s.cluster)) }

func (s *natsSystem) insister() func([]byte) {
	return func(body []byte) {
		await(func() bool {
			attempt, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			_, err := s.js.Publish(attempt, s.subjects[0], body, jetstream.WithMsgID("probe"), jetstream.WithRetryAttempts(0))
			return err == nil
		})
	}
}
