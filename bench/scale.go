//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

// A selector is a system whose durables can each take the messages of one key.
type selector interface {
	createSelective(n int)
	// firstBacklog counts the messages that wait for the durable of the first key.
	firstBacklog() int
}

// selective creates an offline durable for each key, and publishes round the keys.
func selective(t *trial) {
	s := t.start()
	t.job.Keys = t.scaled(t.job.Keys)
	began := time.Now()
	s.(selector).createSelective(t.job.Keys)
	t.Figures["create"] = time.Since(began).Seconds()
	r := must(load.Pipelined(ctx, s, t.job))
	t.note(r)
	t.Figures["memory"] = s.server().memory()
	s.checkStored(r.Published)
	await(func() bool { return s.(selector).firstBacklog() == (r.Published+t.job.Keys-1)/t.job.Keys })
}

// inParallel makes n calls, 16 at a time.
func inParallel(n int, call func(i int)) {
	var calls errgroup.Group
	calls.SetLimit(16)
	for i := range n {
		calls.Go(func() error { call(i); return nil })
	}
	check(calls.Wait())
}

func (s *callsignSystem) createSelective(n int) {
	s.createDurables(n, func(i int) string { return `{"key":"` + load.Key(i) + `"}` })
}

func (s *callsignSystem) createDurables(n int, matcher func(i int) string) {
	c := must(s.Connect(ctx, "creator"))
	inParallel(n, func(i int) {
		check(must(c.Subscribe(ctx, callsign.Durable(load.Key(i)), callsign.Match(matcher(i)))).Close(ctx))
	})
}

func (s *callsignSystem) firstBacklog() int {
	return must(s.admin().Durables(ctx, admin.Query{Limit: 1})).Items[0].Backlog
}

func (s *natsSystem) createSelective(n int) {
	s.subjects = make([]string, n)
	inParallel(n, func(i int) {
		s.subjects[i] = fmt.Sprint("s.", i)
		must(s.js.CreateConsumer(ctx, natsStream, jetstream.ConsumerConfig{Durable: load.Key(i), FilterSubject: s.subjects[i]}))
	})
}

func (s *natsSystem) firstBacklog() int {
	return int(must(s.js.Consumer(ctx, natsStream, load.Key(0))).CachedInfo().NumPending)
}

// idleConnections measures how the server's memory grows with connections that
// have logged on.
func idleConnections(t *trial) {
	s := t.start()
	connections, before := make([]func(), t.job.Count), s.server().memory()
	began := time.Now()
	for i := range connections {
		connections[i] = s.(interface{ idle(i int) func() }).idle(i)
	}
	t.Figures["rate"] = float64(len(connections)) / time.Since(began).Seconds()
	time.Sleep(t.job.Limit)
	t.Figures["memory"] = max(0, s.server().memory()-before) / float64(len(connections))
	runtime.KeepAlive(connections)
}

func (s *callsignSystem) idle(i int) (hangUp func()) {
	c := must(s.Connect(ctx, fmt.Sprint("idle", i)))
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

// restart times from the start of the process after kill -9, with the page cache
// warm, until a new publish is acknowledged.
func restart(t *trial) {
	s := t.start()
	check(load.Fill(ctx, s, t.job))
	s.server().kill()
	if t.hasty { // or the first sync would pay for the fill
		check(unix.Syncfs(int(must(os.Open(tempDir)).Fd())))
	}
	began := time.Now()
	s.(interface{ boot() }).boot()
	check(must(s.Publisher(ctx, "probe")).One(ctx, load.NewSource(t.job).Next()))
	t.Figures["time"] = time.Since(began).Seconds()
	s.checkStored(t.job.Count + 1)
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
