//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

// latencyWorks publish on a schedule that does not wait for the system, and time
// each message until it reaches an attached durable.
func latencyWorks() []work {
	all := []entrant{ours, redisBatch, natsPush}
	natsTrickle := natsPush
	natsTrickle.mode = "fast" // syncs each message, which is quicker while the disk keeps up
	paced := func(name, title string, rate, secs int, entrants []entrant, run func(*trial)) work {
		w := work{name: name, entrants: entrants, run: run}
		w.job = load.Job{Count: rate * secs, Rate: rate, Size: smallMessage}
		for _, key := range []string{"p50", "p99", "p99.9"} {
			w.figures = append(w.figures, figure{key: key, title: title, unit: seconds})
		}
		return w
	}
	return []work{
		paced("latency-1k", "1,000/s", 1000, 3, []entrant{ours, redisBatch, natsTrickle}, timed(load.Live)),
		paced("latency-10k", "10,000/s", 10_000, 2, all, timed(load.Live)),
		paced("latency-100k", "100,000/s", 100_000, 2, all, timed(load.Live)),
		paced("latency-replay", "10,000/s, while another client replays the log", 10_000, 2, all, besideReplay),
		paced("latency-checkpoint", "10,000/s, with checkpoints of 200,000 last values and 10,000 durables", 10_000, 15, all[:1], besideCheckpoints),
		paced("latency-compaction", "10,000/s, while 512 MiB of log are compacted", 10_000, 4, all[:1], besideCompaction),
	}
}

// besideReplay has another process read the log from its start, over and over.
func besideReplay(t *trial) {
	s := t.start()
	check(load.Fill(ctx, s, backlog(t.scaled(300_000), 1)))
	replayer := spawn(nil, must(os.Executable()), "as-replayer", t.system, s.(interface{ endpoint() string }).endpoint())
	await(func() bool { return len(replayer.output()) > 0 })
	t.note(must(load.Live(ctx, s, t.job)))
}

func (s *callsignSystem) endpoint() string { return s.URL }
func (s *redisSystem) endpoint() string    { return loopback(s.port) }
func (s *natsSystem) endpoint() string     { return loopback(s.cluster[s.at].port) }

// asReplayer prints a line as each replay begins.
func asReplayer(args []string) {
	replay := map[string]func(string) func(){"callsign": replayCallsign, "redis": replayRedis, "nats": replayNATS}[args[0]](args[1])
	for {
		fmt.Println("replaying")
		replay()
	}
}

func replayCallsign(url string) func() {
	c := must(callsign.Connect(ctx, url))
	return func() {
		began, sub := time.Now(), must(c.Subscribe(ctx, callsign.FromStart()))
		for m, err := range sub.Messages(ctx) {
			check(err)
			if sub.Buffered() == 0 && m.Time().After(began) {
				break
			}
		}
		check(sub.Close(ctx))
	}
}

func replayRedis(address string) func() {
	const page = 1000
	c := connectRedis(address)
	return func() {
		for from := "-"; ; {
			entries := must(c.Do(ctx, c.B().Xrange().Key(redisKey).Start(from).End("+").Count(page).Build()).AsXRangeSlices())
			if len(entries) < page {
				return
			}
			from = "(" + entries[page-1].ID
		}
	}
}

func replayNATS(address string) func() {
	js := must(jetstream.New(must(nats.Connect(address))))
	return func() {
		messages := must(must(js.OrderedConsumer(ctx, natsStream, jetstream.OrderedConsumerConfig{})).Messages())
		defer messages.Stop()
		for pending := uint64(1); pending > 0; {
			pending = must(must(messages.Next()).Metadata()).NumPending
		}
	}
}

// besideCheckpoints has every timed message change a large state. The trial fails unless that is saved meanwhile.
func besideCheckpoints(t *trial) {
	s := startCallsignWith(t, defaults)
	t.job.Keys = t.scaled(200_000)
	s.createSelective(t.scaled(10_000))
	check(must(must(s.Connect(ctx, "values")).Subscribe(ctx, lastValues...)).Close(ctx))
	check(load.Fill(ctx, s, load.Job{Count: t.job.Keys, Keys: t.job.Keys, Size: smallMessage}))
	wellBegun := time.Now().Add(time.Second)
	t.note(must(load.Live(ctx, s, t.job)))
	if t.Scale >= 1 && !s.checkpointedSince(wellBegun) {
		fail("no checkpoint was written")
	}
}

var lastValues = []callsign.SubscribeOption{callsign.Durable("values"), callsign.Type(callsign.LastValue), callsign.Key("key")}

// besideCompaction fills a log of which a tenth is owed, and then takes the
// retention away. The trial fails unless the log has shrunk by its end.
func besideCompaction(t *trial) {
	s := startCallsignWith(t, keepAll)
	s.createSelective(1)
	history := load.Job{Count: t.scaled(512 << 10), Keys: 10, Size: 1 << 10}
	check(load.Fill(ctx, s, history))
	config := s.nodes[0].config
	check(os.WriteFile(config, bytes.Replace(must(os.ReadFile(config)), []byte("1TiB"), []byte("1MiB"), 1), 0o600))
	check(s.server().cmd.Process.Signal(syscall.SIGHUP))
	t.note(must(load.Live(ctx, s, t.job)))
	if left := must(s.admin().Summary(ctx)).LogBytes; t.Scale >= 1 && left > int64(history.Count*history.Size/2) {
		fail("the log was not compacted in time: it has %d bytes", left)
	}
}
