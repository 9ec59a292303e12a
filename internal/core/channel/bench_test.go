package channel

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// lot is how many messages a benchmark publishes in one batch.
const lot = 1000

// A bench drives a channel with no log, to show what the rules alone cost.
type bench struct {
	*Channel
	b         *testing.B
	publisher *Session
	acks      bool // acknowledge each delivery
	delivered int
}

// A sink is a session that takes its deliveries.
type sink struct {
	bench   *bench
	session *Session
}

func (s *sink) Post(e Event) {
	if d, ok := e.(Deliver); ok && s.bench.acks {
		s.bench.delivered += d.Positions.Len()
		s.bench.Do(s.session, Ack{d.Sub, d.Positions})
	}
}

type discard struct{}

func (discard) Set(_, _ []byte)         {}
func (discard) Delete([]byte)           {}
func (discard) DeleteRange(_, _ []byte) {}

func newBench(b *testing.B, settings Settings) *bench {
	c := New(Env{Store: memoryStore{}, History: &rig{floor: 1}, Logger: slog.New(slog.DiscardHandler), Disconnected: func(Disconnect) {}})
	if err := c.Start(time.Now(), settings, 1); err != nil {
		b.Fatal(err)
	}
	x := &bench{Channel: c, b: b}
	x.publisher = x.connect("publisher")
	return x
}

func (x *bench) connect(name string) *Session {
	s := &sink{bench: x}
	s.session = x.Logon(Logon{Name: name, Protocol: native, RunID: 2}, s)
	return s.session
}

func (x *bench) commit() {
	x.Flush()
	output, err := x.EndBatch()
	if err != nil {
		x.b.Fatal(err)
	}
	for _, addressed := range output.Events {
		addressed.To.Post(addressed.Event)
	}
}

// create makes durables that nobody is attached to.
func (x *bench) create(count int, call func(i int) Call) {
	s := x.connect("owner")
	for i := range count {
		x.Do(s, Subscribe{Call: call(i), Window: 1})
		if !s.Subscribed(0) {
			x.b.Fatalf("cannot subscribe to %+v", call(i))
		}
		x.Do(s, Leave{})
		if i%lot == 0 {
			x.commit()
		}
	}
	x.commit()
}

// lots returns batches of 128-byte messages that go through the keys in random order.
func lots(keys int) (all []Publish) {
	order := rand.New(rand.NewPCG(1, 2)).Perm(keys)
	for i := 0; i < keys; {
		var b message.Block
		for range lot {
			text := fmt.Sprintf(`{"k":%d,"s":"dev/%07d/t","pad":"`, order[i%keys], order[i%keys])
			b, i = b.Append([]byte(text+strings.Repeat("x", 126-len(text))+`"}`)), i+1
		}
		all = append(all, PublishOp(0, b))
	}
	return all
}

func (x *bench) publish(lots []Publish, messages int) {
	for i := 0; i*lot < messages; i++ {
		x.Do(x.publisher, lots[i%len(lots)])
		x.commit()
	}
}

// measure times b.N messages.
func (x *bench) measure(lots []Publish) {
	runtime.GC()
	x.b.ResetTimer()
	x.publish(lots, x.b.N)
	x.b.StopTimer()
}

func selective(matcher func(i int) string) func(int) Call {
	return func(i int) Call { return Call{Durable: fmt.Sprint(i), Matcher: matcher(i)} }
}

func byKey(i int) string { return fmt.Sprintf(`{"k":%d}`, i) }

func BenchmarkPublishToSelectiveDurables(b *testing.B) {
	for _, kind := range []struct {
		name    string
		matcher func(int) string
	}{
		{"equal", byKey},
		{"range", func(i int) string { return fmt.Sprintf(`{"k":{"$gte":%d,"$lt":%d}}`, i, i+1) }},
		{"prefix", func(i int) string { return fmt.Sprintf(`{"s":{"$prefix":"dev/%07d/"}}`, i) }},
	} {
		for _, durables := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(kind.name, "/", durables), func(b *testing.B) {
				x := newBench(b, defaults())
				x.create(durables, selective(kind.matcher))
				x.measure(lots(durables))
			})
		}
	}
}

func BenchmarkPublishToBoundedDurable(b *testing.B) {
	x := newBench(b, withPolicy(Policy{MaxMessages: 1 << 30}))
	x.create(1, func(int) Call { return mine })
	x.measure(lots(lot))
}

func BenchmarkCreateSelectiveDurable(b *testing.B) {
	before := heapBytes()
	x := newBench(b, defaults())
	x.create(b.N, selective(byKey))
	b.StopTimer()
	b.ReportMetric((heapBytes()-before)/float64(b.N), "kept-B/op")
	runtime.KeepAlive(x)
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// measureCheckpoints reports for how long a checkpoint holds the channel still,
// beside its whole time, with a round of messages before each.
func (x *bench) measureCheckpoints(lots []Publish) {
	var still time.Duration
	for x.b.Loop() {
		x.b.StopTimer()
		x.publish(lots, len(lots)*lot)
		x.b.StartTimer()
		began := time.Now()
		backlogs, checkpoint := x.Backlogs(x.head, NeverYield), wholeCheckpoint(x.Channel)
		still += time.Since(began)
		checkpoint.Write(discard{})
		backlogs.Union()
		x.Saved()
	}
	x.b.ReportMetric(float64(still.Milliseconds())/float64(x.b.N), "still-ms/op")
}

func BenchmarkCheckpointOf100000Backlogs(b *testing.B) {
	x, all := newBench(b, defaults()), lots(100_000)
	x.create(100_000, selective(byKey))
	x.publish(all, 5_000_000)
	x.measureCheckpoints(all)
}

func withLastValues(b *testing.B, keys int) (*bench, []Publish) {
	x, all := newBench(b, defaults()), lots(keys)
	x.create(1, func(int) Call { return prices })
	x.publish(all, keys)
	rand.New(rand.NewPCG(3, 4)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return x, all
}

func BenchmarkLastValues(b *testing.B) {
	for _, keys := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint("update/", keys), func(b *testing.B) {
			x, all := withLastValues(b, keys)
			x.measure(all)
		})
	}
	b.Run("checkpoint/1000000", func(b *testing.B) {
		x, all := withLastValues(b, 1_000_000)
		x.measureCheckpoints(all)
	})
	b.Run("snapshot/1000000", func(b *testing.B) {
		x, all := withLastValues(b, 1_000_000)
		x.publish(all, 500_000)
		x.acks = true
		for b.Loop() {
			s := x.connect("reader")
			x.Do(s, Subscribe{Call: prices, Window: 4096})
			for x.delivered = 0; x.delivered < 1_000_000; {
				x.commit()
			}
		}
	})
	b.Run("subscribe-and-leave", func(b *testing.B) {
		x, _ := withLastValues(b, lot)
		sessions := make([]*Session, b.N)
		b.ResetTimer()
		for i := range sessions {
			sessions[i] = x.connect(fmt.Sprint(i))
			x.Do(sessions[i], Subscribe{Call: prices.matching(byKey(i)), Window: 1})
			x.commit()
		}
		for _, s := range sessions {
			x.Logoff(s, fault.New(fault.Closed, "done"))
			x.commit()
		}
	})
}

func BenchmarkSharedDurable(b *testing.B) {
	for _, workers := range []int{4, 1000} {
		b.Run(fmt.Sprint(workers, "-workers"), func(b *testing.B) {
			x := newBench(b, defaults())
			for i := range workers {
				x.Do(x.connect(fmt.Sprint(i)), Subscribe{Call: work, Window: lot})
			}
			x.acks = true
			x.measure(lots(lot))
		})
	}
}

// Each round, one message comes and goes while all the other workers are idle.
func BenchmarkLoneMessageAmong10000Workers(b *testing.B) {
	x, one := newBench(b, defaults()), PublishOp(0, block("{}"))
	for i := range 10_000 {
		x.Do(x.connect(fmt.Sprint(i)), Subscribe{Call: work, Window: 1})
	}
	for x.acks = true; b.Loop(); x.commit() {
		x.Do(x.publisher, one)
	}
}

// BenchmarkFullWindow times the commands that deal with all of the largest window in one hold of the lock.
func BenchmarkFullWindow(b *testing.B) {
	all := message.Ranges{{From: 1, To: limit.Window + 1}}
	for name, act := range map[string]func(*rig, *client){
		"departure": func(r *rig, c *client) { r.Logoff(c.session, fault.New(fault.Disconnected, "it broke")) },
		"transaction": func(r *rig, c *client) {
			r.Do(c.session, Transaction{Acks: []TransactionAck{{Sub: 1, Positions: all}}})
		},
	} {
		for _, call := range []Call{work, {Durable: "keyed", Type: api.Shared, Key: "k"}} {
			b.Run(name+"/"+call.Durable, func(b *testing.B) {
				for range b.N {
					b.StopTimer()
					r := startRig(b, defaults())
					c := r.named("first").subscribe(call, limit.Window)
					for i := range limit.Window / 100 {
						var bodies []string
						for k := range 100 {
							bodies = append(bodies, byKey(100*i+k))
						}
						r.publish(bodies...)
					}
					c.drop() // messages that come back a second time cost the most
					c = r.named("second").subscribe(call, limit.Window)
					equal(b, "held", c.session.held, limit.Window)
					b.StartTimer()
					act(r, c)
				}
			})
		}
	}
}

// BenchmarkNoteSizes is what a stored message pays for its size being known.
func BenchmarkNoteSizes(b *testing.B) {
	for name, spread := range map[string]int{"equal": 1, "varying": 200} {
		b.Run(name, func(b *testing.B) {
			x, random := newBench(b, defaults()), rand.New(rand.NewPCG(1, 2))
			var messages message.Block
			for range lot {
				messages = messages.Append([]byte(sized(1, 64+random.IntN(spread))))
			}
			for i := 0; i < b.N; i += lot {
				x.noteSizes(lot, messages)
				x.head += lot
			}
		})
	}
}
