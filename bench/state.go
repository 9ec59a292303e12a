//go:build linux

package main

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

// The features that vary how much the server holds.

// secondsOf times a step that is not the trial's main one.
func secondsOf(step func()) float64 {
	began := time.Now()
	step()
	return time.Since(began).Seconds()
}

// typicalSeconds is the median of a few runs of a short step.
func typicalSeconds(step func()) float64 {
	runs := make([]float64, 5)
	for i := range runs {
		runs[i] = secondsOf(step)
	}
	return median(runs)
}

// timeRate notes the rate of a step that handles n of something.
func (t *trial) timeRate(key string, n int, step func()) {
	t.noteRate(key, float64(n)/must(t.job.Time(func() error { step(); return nil })).Seconds())
}

// publishRound publishes for a second, round the given keys. Each
// message must be owed to one durable.
func (t *trial) publishRound(s *callsignSystem, keys int) {
	j := flood(1)
	j.Count, j.Limit, j.Keys, j.Watch = t.scaled(8*million), time.Second, keys, t.job.Watch
	r := must(load.Pipelined(ctx, s, j))
	t.note(r)
	t.Figures["memory"] = s.server().memory()
	await(func() bool { return must(s.admin().Summary(ctx)).Backlog == r.Published })
}

func manyDurables(t *trial) {
	s, n := startCallsignWith(t, defaults), t.job.Count
	t.Figures["created"] = float64(n) / secondsOf(func() { s.createSelective(n) })
	t.publishRound(s, n)
	t.Figures["by-backlog"] = typicalSeconds(func() { must(s.admin().Durables(ctx, admin.Query{Sort: admin.ByBacklog})) })
	t.Figures["status"] = typicalSeconds(func() { must(s.admin().Status(ctx)) })
	t.Figures["search"] = typicalSeconds(func() {
		checkCount("durables found", len(must(s.admin().Durables(ctx, admin.Query{Search: load.Key(n - 1)})).Items), 1)
	})
}

// matching gives each durable ten keys.
func matching(matcher func(i int) string) func(*trial) {
	return func(t *trial) {
		s := startCallsignWith(t, defaults)
		s.createDurables(t.job.Count, matcher)
		t.publishRound(s, 10*t.job.Count)
	}
}

// largeLog builds a backlog, and replays its second half from a time.
func largeLog(t *trial) {
	s, half := startCallsignWith(t, keepAll), t.job
	half.Count = (half.Count + 1) / 2
	must(s.Durable(ctx, "backlog", 1))
	p := must(s.Publisher(ctx, "p"))
	check(p.Pipeline(ctx, load.NewSource(half)))
	middle := time.Now()
	check(p.Pipeline(ctx, load.NewSource(half)))
	t.Figures["memory"] = s.server().peakMemory()

	c := must(s.Connect(ctx, "reader"))
	replay := func(n int) {
		sub := must(c.Subscribe(ctx, callsign.FromTime(middle)))
		readAll(sub.Messages(ctx), half, n)
		check(sub.Close(ctx))
	}
	t.Figures["seek"] = typicalSeconds(func() { replay(1) })
	t.timeRate("rate", half.Count, func() { replay(half.Count) })
}

// readAll reads the first n of a job's messages, in any order.
func readAll(messages func(func(callsign.Message, error) bool), j load.Job, n int) {
	tally := load.NewTally(j, check)
	for m, err := range messages {
		check(err)
		load.Record(tally, m.Body)
		if tally.Count() == n {
			break
		}
	}
	check(tally.Check(n))
}

func lastValueSnapshot(t *trial) {
	s, n := startCallsignWith(t, defaults), t.job.Count
	t.job.Keys = n
	c := must(s.Connect(ctx, "reader"))
	check(must(c.Subscribe(ctx, lastValues...)).Close(ctx))
	t.noteRate("updates", must(load.Pipelined(ctx, s, t.job)).PerSecond())
	snapshot := func(matcher string, keys int) {
		sub := must(c.Subscribe(ctx, append(lastValues, callsign.Match(matcher))...))
		readAll(sub.Snapshot(ctx), t.job, keys)
		check(sub.Close(ctx))
	}
	t.Figures["one"] = typicalSeconds(func() { snapshot(`{"key":"`+load.Key(0)+`"}`, 1) })
	t.timeRate("rate", n, func() { snapshot("", n) })
	t.Figures["memory"] = s.server().memory()
}

// manySubscribers sends the same messages to a connection and a durable each.
func manySubscribers(t *trial) {
	t.job.Count, t.job.Clients = 1000, t.job.Count
	timed(load.Live)(t)
}

func manyChannels(t *trial) {
	n, config := t.job.Count, "channels:\n"
	for i := range n {
		config += fmt.Sprintf("  c%d: {}\n", i)
	}
	var s *callsignSystem
	clients := make([]load.Publisher, n)
	t.Figures["start"] = secondsOf(func() {
		s = startCallsignWith(t, config)
		inParallel(n, func(i int) {
			one := load.Callsign{URL: strings.TrimSuffix(s.URL, "channel") + fmt.Sprint("c", i)}
			one.Options = []callsign.Option{callsign.WaitForServer()}
			clients[i] = must(one.Publisher(ctx, "p"))
		})
	})
	t.Figures["idle"] = s.server().memory()
	each := backlog(max(1, t.scaled(2*million)/n), 1)
	t.timeRate("rate", n*each.Count, func() {
		var publishing errgroup.Group
		for _, p := range clients {
			publishing.Go(func() error { return p.Pipeline(ctx, load.NewSource(each)) })
		}
		check(publishing.Wait())
	})
	t.Figures["memory"] = s.server().peakMemory()
	await(func() bool {
		stored := 0
		for _, channel := range must(s.admin().Status(ctx)).Channels {
			stored += int(channel.Stored)
		}
		return stored == n*each.Count
	})
}

func manyConnections(t *trial) {
	s, n := startCallsignWith(t, defaults), t.job.Count
	t.timeRate("rate", n, func() {
		inParallel(n, func(i int) { must(callsign.Connect(ctx, s.URL, callsign.Name(load.Key(i)))) })
	})
	t.Figures["memory"] = s.server().memory()
	t.Figures["names"] = typicalSeconds(func() {
		checkCount("names found", len(must(s.admin().Names(ctx, admin.Query{Search: load.Key(n - 1)})).Items), 1)
	})
	await(func() bool { return must(s.admin().Summary(ctx)).Connections == n })
}
