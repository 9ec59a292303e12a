//go:build linux

package main

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/load"
)

func poolWorks() []work {
	keyed := func(job load.Job, keys int) load.Job {
		job.Keys = keys
		return job
	}
	draining, staging := []entrant{ours, redisBatch.withCount(400_000)}, []entrant{ours, redisBatch.withCount(1_200_000)}
	return []work{{
		name: "keyed-queue", job: keyed(backlogs(20, 2*million, 4), 10_000), run: keyedQueue, entrants: draining,
		figures: rate("Shared durable in order by 10,000 keys, 4 workers; Redis keeps no order", 5),
	}, {
		name: "keyed-queue-hot", job: keyed(backlogs(20, 2*million, 4), 1), run: keyedQueue, entrants: draining, rounds: 1,
		figures: rate("The same with one key", 0),
	}, {
		name: "stage", job: backlogs(1, 8*million, 1), run: stage, entrants: staging, rounds: 1,
		figures: rate("A stage that consumes and republishes in transactions", 4),
	}, {
		name: "keyed-stage", job: keyed(backlogs(1, 5*million, 4), 10_000), run: stage, entrants: staging, rounds: 1,
		figures: rate("The same with 4 workers, in order by 10,000 keys", 0),
	}}
}

// keyedQueue drains a backlog, and holds Callsign to the order of each key.
func keyedQueue(t *trial) {
	if s, ok := t.start().(*callsignSystem); ok {
		s.Key, s.Check = "key", keyOrderCheck(t.job)
	}
	t.note(must(load.Drain(ctx, t.sys, t.job)))
}

// keyOrderCheck returns a check that each message is the next of its key, among all workers.
func keyOrderCheck(j load.Job) func(body []byte) {
	handled := make([]atomic.Int32, j.Keys) // in all backlogs
	return func(body []byte) {
		n := load.Number(body)
		key := n % j.Keys
		inBacklog := (j.Count - key + j.Keys - 1) / j.Keys
		if before := int(handled[key].Add(1)) - 1; before%inBacklog != n/j.Keys {
			fail("message %d is out of its key's order", n)
		}
	}
}

// A stager is a system in which workers can republish a backlog, exactly once.
type stager interface {
	// newStage makes the input's durable. Its members republish what they tally.
	newStage(j load.Job) load.Durable
	checkRepublished(n int)
}

// A stagedSystem makes load.Drain drain through a stage.
type stagedSystem struct {
	system
	job load.Job
}

func (s stagedSystem) Durable(context.Context, string, int) (load.Durable, error) {
	return s.system.(stager).newStage(s.job), nil
}

func stage(t *trial) {
	t.job.Unordered = true // a shared durable's member gives messages back when it is held up
	t.note(must(load.Drain(ctx, stagedSystem{t.start(), t.job}, t.job)))
	t.sys.(stager).checkRepublished(t.job.Count)
}

type callsignStage struct {
	members []*callsign.Client
	options []callsign.SubscribeOption
	stop    context.CancelFunc
	running sync.WaitGroup
}

func (s *callsignSystem) newStage(j load.Job) load.Durable {
	st := &callsignStage{options: []callsign.SubscribeOption{
		callsign.Durable("in"), callsign.Type(callsign.Shared), callsign.Match(`{"$sender":{"name":"p"}}`),
	}}
	if j.Keys > 0 {
		st.options = append(st.options, callsign.Key("key"))
	}
	for i := range j.Clients {
		st.members = append(st.members, must(s.Connect(ctx, fmt.Sprint("worker", i))))
	}
	check(must(st.members[0].Subscribe(ctx, st.options...)).Close(ctx))
	return st
}

func (st *callsignStage) Start(ctx context.Context, tallies []*load.Tally) error {
	ctx, st.stop = context.WithCancel(ctx)
	for i, member := range st.members {
		input := must(member.Stage(ctx, st.options...))
		st.running.Go(func() {
			err := input.Run(ctx, func(m callsign.Message, tx callsign.Tx) error {
				load.Record(tallies[i], m.Body)
				return tx.Publish(m.Body)
			})
			if ctx.Err() == nil {
				fail("the stage ended: %v", err)
			}
		})
	}
	return nil
}

// Settle relies on Run, which returns once what has been handled is committed.
func (st *callsignStage) Settle(context.Context, int) error {
	st.stop()
	st.running.Wait()
	return nil
}

func (s *callsignSystem) checkRepublished(n int) { s.checkStored(2 * n) }

const redisOutput = "out"

type redisStage struct{ *redisGroup }

func (s *redisSystem) newStage(j load.Job) load.Durable {
	return redisStage{must(s.Durable(ctx, "in", j.Clients)).(*redisGroup)}
}

func (st redisStage) Start(_ context.Context, tallies []*load.Tally) error {
	for i, c := range st.members {
		go st.republish(c, strconv.Itoa(i), tallies[i])
	}
	return nil
}

// republish puts each batch's XADDs and its XACK in one MULTI, and sends the next
// XREADGROUP with that.
func (st redisStage) republish(c rueidis.DedicatedClient, member string, t *load.Tally) {
	var cmds rueidis.Commands
	for {
		cmds = append(cmds, c.B().Xreadgroup().Group(st.name, member).
			Count(int64(st.fetch)).Block(0).Streams().Key(redisKey).Id(">").Build())
		replies := c.DoMulti(ctx, cmds...)
		for _, reply := range replies {
			check(reply.Error())
		}
		var ids []string
		cmds = append(cmds[:0], c.B().Multi().Build())
		for _, e := range must(replies[len(replies)-1].AsXReadSlices())[redisKey] {
			body := e.FieldValues[0].Value
			load.Record(t, body)
			ids, cmds = append(ids, e.ID), append(cmds, c.B().Arbitrary("XADD").Keys(redisOutput).Args("*", "d", body).Build())
		}
		cmds = append(cmds, c.B().Xack().Key(redisKey).Group(st.name).Id(ids...).Build(), c.B().Exec().Build())
	}
}

func (s *redisSystem) checkRepublished(n int) {
	checkCount("messages republished", int(must(s.admin.Do(ctx, s.admin.B().Xlen().Key(redisOutput).Build()).AsInt64())), n)
}
