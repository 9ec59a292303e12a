//go:build linux

package main

import (
	"fmt"
	"os"
	"time"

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
