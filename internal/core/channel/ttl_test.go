package channel

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

func (t *ttlTable) dump(out io.Writer) {
	for _, k := range t.classes {
		for _, p := range k.pages {
			fmt.Fprintln(out, p.ttlPageID, p.longest, p.positions.Within(p.span()))
		}
	}
}

func enveloped(e message.Envelope, body string) message.Entry {
	return message.NewEntry(&e, []byte(body))
}

func expiring(ttl time.Duration, body string) message.Entry {
	return enveloped(message.Envelope{TTL: ttl}, body)
}

func blockOf(entries ...message.Entry) (b message.Block) {
	for _, e := range entries {
		b = b.AppendEntry(e)
	}
	return b
}

// publishAll is publish for messages that may have envelopes.
func (r *rig) publishAll(entries ...message.Entry) {
	r.t.Helper()
	c := r.connect(Logon{Protocol: http}).do(PublishOp(0, blockOf(entries...)))
	c.expect(fmt.Sprintf("stored 0+%d", len(entries)))
	r.Logoff(c.session, fault.New(fault.Closed, "done"))
	r.commit()
}

// readLog does what the broker does with the deliveries since the last look, and returns
// the positions that would be sent.
func (c *client) readLog() (sent []message.Position) {
	for len(c.events) > 0 {
		deliver, ok := c.events[0].(Deliver)
		c.events = c.events[1:]
		if !ok {
			continue
		}
		var skipped Skipped
		for _, b := range c.rig.log {
			for _, r := range deliver.Positions {
				if from, to := max(r.From, b.First), min(r.To, b.Range().To); from < to {
					_, chunk := b.Cut(int(from - b.First))
					chunk, _ = chunk.Cut(int(to - from))
					deliver.Select(chunk, c.rig.time.UnixMicro(), &skipped, func(part message.Chunk) {
						for p := range part.All() {
							sent = append(sent, p)
						}
					})
				}
			}
		}
		c.do(skipped)
	}
	return sent
}

func (r *rig) expectBacklog(name string, backlog int, dropped uint64) {
	r.t.Helper()
	if d := r.durable(name); d.Backlog != backlog || d.Dropped != dropped {
		r.t.Fatalf("%s has %d messages and has dropped %d, want %d and %d", name, d.Backlog, d.Dropped, backlog, dropped)
	}
}

func TestMessagesPastTheirTTLLeaveDurablesThatNobodyReads(t *testing.T) {
	for name, interrupt := range map[string]func(*rig){"running": func(*rig) {}, "crash": (*rig).crash, "restart": (*rig).restart} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, defaults())
			r.named("app").subscribe(mine, 9).subscribe(work, 9).subscribe(prices, 9).drop()
			r.publishAll(expiring(time.Hour, `{"k":1}`), expiring(time.Second, `{"k":2}`), expiring(0, `{"k":3}`))
			interrupt(r)
			for _, step := range []struct {
				wait    time.Duration
				backlog int
			}{{time.Second - time.Microsecond, 3}, {time.Millisecond, 2}, {time.Hour, 1}} {
				r.wait(step.wait)
				for _, durable := range []string{"app.d", work.Durable, prices.Durable} {
					r.expectBacklog(durable, step.backlog, uint64(3-step.backlog))
				}
				interrupt(r)
			}
			equal(t, "classes left", len(r.ttls.classes), 0)
		})
	}
}

func TestNoSubscriptionIsSentAMessageThatExpiredOnItsWay(t *testing.T) {
	for name, call := range map[string]Call{"standard": mine, "shared": work, "last value": prices, "replay": {From: From{Kind: api.FromStart}}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, defaults())
			c := r.named("app").subscribe(call, 2)
			r.publishAll(expiring(time.Second, `{"k":1}`), expiring(time.Second, `{"k":2}`), expiring(time.Minute, `{"k":3}`))
			r.time = r.time.Add(time.Second) // with no sweep
			equal(t, "sent", fmt.Sprint(c.readLog()), "[3]")
			if call.Durable != "" {
				equal(t, "counted", r.Counters().Lost[LostToTTL], 2)
			}
		})
	}
}

func TestAMessageThatWasDeliveredInTimeIsDroppedOnlyIfItComesBack(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("app").subscribe(mine, 9)
	r.publishAll(expiring(time.Second, "{}"), expiring(time.Second, "{}"))
	equal(t, "sent", fmt.Sprint(c.readLog()), "[1 2]")
	r.wait(time.Minute)
	c.ack(1).expect()
	r.expectBacklog("app.d", 1, 0)
	equal(t, "sent again", len(c.do(Release{Sub: 1, Positions: at(2)}).readLog()), 0)
	r.expectBacklog("app.d", 0, 1)
}

func TestAnyMixOfTTLsIsDroppedSoonAfterItsTimeAndNeverBefore(t *testing.T) {
	r, random := newRig(t, defaults()), rand.New(rand.NewPCG(1, 2))
	r.named("all").subscribe(mine, 1).drop()
	r.named("few").subscribe(Call{Durable: "d", Matcher: `{"k":0}`}, 1).drop()
	r.flush()
	// A gap in the log brings the end of a page near.
	r.log = append(r.log, message.Batch{Index: r.Index() + 1, Chunk: message.Chunk{First: 1<<ttlPageBits - 5000, Time: r.time.UnixMicro()}})
	r.crash()
	type lifetime struct {
		stored time.Time
		ttl    time.Duration
	}
	published := map[message.Position]lifetime{}
	for step := range 40 {
		var entries []message.Entry
		for i := range 300 {
			ttl := time.Duration(random.IntN(30_000)) * time.Millisecond
			published[r.head+message.Position(i)] = lifetime{r.time, ttl}
			entries = append(entries, expiring(ttl, fmt.Sprintf(`{"k":%d}`, (int(r.head)+i)%50)))
		}
		r.publishAll(entries...)
		if step%7 == 0 {
			r.restart()
		}
		r.wait(time.Second)
		all, few := r.durables[durableKey{client: "all", name: "d"}], r.durables[durableKey{client: "few", name: "d"}]
		r.catchUp(&all.backlog)
		for p, life := range published {
			age, owed := r.time.Sub(life.stored), all.owed.Contains(p)
			if alive := life.ttl == 0 || age < life.ttl; alive && !owed || !alive && owed && age > life.ttl+life.ttl/64 || p%50 == 0 && few.owed.Contains(p) != owed {
				t.Fatalf("step %d: message %d, %v old with a TTL of %v: owed is %v", step, p, age, life.ttl, owed)
			}
		}
	}
}

func TestTTLsOfMessagesThatHaveLeftTheLogAreForgotten(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("app").subscribe(mine, 9)
	r.publishAll(expiring(1000*time.Hour, "{}"))
	r.floor = 2
	r.wait(trimTTLEvery)
	equal(t, "classes while it is owed", len(r.ttls.classes), 1)
	c.ack(1)
	r.wait(trimTTLEvery)
	equal(t, "classes afterwards", len(r.ttls.classes), 0)
}

func TestAMillionTTLsTakeLittleMemory(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		ttl      func() time.Duration
		maxBytes int64
	}{
		"equal":  {func() time.Duration { return time.Hour }, 1 << 20},
		"random": {func() time.Duration { return time.Second + time.Duration(random.Int64N(int64(24*time.Hour))) }, 8 << 20},
	} {
		r, before := startRig(t, defaults()), heap()
		for p := message.Position(1); p <= 1_000_000; p++ {
			r.noteTTL(c.ttl(), message.Range{From: p, To: p + 1})
		}
		grown := heap() - before
		t.Logf("%s: %d bytes in %d classes", name, grown, len(r.ttls.classes))
		if grown > c.maxBytes {
			t.Errorf("%s TTLs take %d bytes", name, grown)
		}
	}
}
