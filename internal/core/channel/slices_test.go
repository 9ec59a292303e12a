package channel

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A lockWatch stands between a channel and its store and log, and counts the reads that
// are made while the channel stands still.
type lockWatch struct {
	memoryStore
	History
	unlocked      bool
	locked, reads int
	yields        int
}

func (w *lockWatch) read() {
	w.reads++
	if !w.unlocked {
		w.locked++
	}
}

func (w *lockWatch) Get(key []byte) ([]byte, bool, error) {
	w.read()
	return w.memoryStore.Get(key)
}

func (w *lockWatch) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	w.read()
	return w.memoryStore.Scan(from, to, visit)
}

func (w *lockWatch) PositionAt(unixMicro int64) (message.Position, error) {
	w.read()
	return w.History.PositionAt(unixMicro)
}

func (w *lockWatch) yield(meanwhile func()) bool {
	w.yields, w.unlocked = w.yields+1, true
	NeverYield(meanwhile)
	w.unlocked = false
	return true
}

func watchLock(r *rig) *lockWatch {
	w := &lockWatch{memoryStore: r.saved, History: r}
	r.env.Store, r.env.History = w, w
	return w
}

func TestNothingIsReadWhileTheChannelStandsStill(t *testing.T) {
	r := startRig(t, withPolicy(Policy{MessageTTL: time.Hour, IdleTTL: time.Minute}))
	r.named("").drop()
	r.named("desk").subscribe(mine, 1).do(MapCall{Verb: api.MapSet, Map: "m", Key: "k", Value: []byte("{}")}).drop()
	r.wait(time.Minute)
	r.named("other").subscribe(mine, 1)
	r.restart()
	w := watchLock(r)

	c := &client{rig: r, logon: Logon{Name: "desk", Protocol: native, RunID: 99}}
	w.yield(func() { c.logon = r.ReadAhead(c.logon) })
	c.session = r.Logon(c.logon, c)
	r.Logon(Logon{Protocol: native, RunID: 98}, new(client))
	for _, cmd := range []Command{
		MapCall{Op: 1, Verb: api.MapGet, Map: "m", Key: "k"},
		Subscribe{Sub: 1, Call: mine},
		Subscribe{Sub: 2, Call: Call{From: From{Kind: api.FromTime, Time: r.time}}},
	} {
		for rest := r.Do(c.session, cmd); rest != nil; rest = r.Do(c.session, cmd) {
			w.yield(func() { cmd = rest() })
		}
	}
	r.Advance(r.time.Add(time.Second))
	r.Tick(w.yield)
	c.do().expect("welcome", "done 1 {}", "subscribed desk.d", "subscribed", "gap 0 after a deletion")
	equal(t, "reads under the lock", w.locked, 0)
	equal(t, "all reads", w.reads, 7)
}

func TestEntryThatWasReadBeforeACheckpointIsReadAgain(t *testing.T) {
	r := newRig(t, defaults())
	stale := r.ReadAhead(Logon{Name: "app", Protocol: native, RunID: 99})
	r.named("app").do(PublishSeq(7, block("{}"))).drop()
	r.checkpoint()
	c := &client{rig: r}
	r.Logon(stale, c)
	r.commit()
	equal(t, "last number", c.welcome.LastSeq, 7)
}

func TestLongJobsYield(t *testing.T) {
	const durables = 4 * sliceWork / changeWork
	r := fanOut(t, withPolicy(Policy{MessageTTL: time.Minute}), durables, byKey)
	for i := range durables {
		r.Do(r.connect(Logon{Protocol: http}).session, PublishOp(0, block(byKey(i))))
	}
	r.flush()
	for _, job := range []func(Yield){
		func(yield Yield) { r.Backlogs(r.head, yield) },
		func(yield Yield) {
			cp := r.Checkpoint()
			r.Complete(yield)
			cp.Write(r.saved)
			r.Saved()
		},
		func(yield Yield) {
			r.Advance(r.time.Add(time.Hour))
			r.Tick(yield)
		},
	} {
		var w lockWatch
		job(w.yield)
		if w.yields < 3 {
			t.Fatalf("a job yielded %d times", w.yields)
		}
	}
	equal(t, "expired", r.Counters().Lost[LostToExpiry], durables)
}

func TestCheckpointHasTheStateAtItsBeginning(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("app").subscribe(mine, 5).subscribe(Call{Durable: "e", Matcher: `{"k":1}`}, 5).subscribe(prices, 5).skip().subscribe(work, 5)
	r.publish(keyed(1, 2)...)
	r.flush()
	before, index, cp := dump(r.Channel), r.index, r.Checkpoint()
	r.publish(keyed(1, 3)...)
	c.do(Ack{1, at(1)}, Release{Sub: 4, Positions: at(2)}, Leave{Sub: 2, Delete: true})
	r.Complete(NeverYield)
	cp.Write(r.saved)
	r.Saved()

	then := *r
	then.log = r.log[:index]
	equal(t, "the checkpoint", dump(then.rebuild(r.saved)), before)
	r.restart()
}

func TestExpiredKeysAreForgotten(t *testing.T) {
	const keys = 3000
	r := newRig(t, withPolicy(Policy{MessageTTL: time.Minute}))
	r.named("app").subscribe(prices, 1).drop()
	var bodies []string
	for i := range keys {
		bodies = append(bodies, byKey(i))
	}
	for slice := range slices.Chunk(bodies, 1000) {
		r.publish(slice...)
	}
	r.wait(40 * time.Second)
	r.publish(byKey(1))
	r.checkpoint()
	r.wait(40 * time.Second)
	r.wait(time.Second)
	r.publish(byKey(2))
	r.restart()
	equal(t, "keys", len(r.byID[1].values.newest), 2)
}

func TestOneCutServesABoundedNumberOfFeeds(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("app")
	for i := range backlogsPerBatch + 1 {
		c.subscribe(Call{Durable: fmt.Sprint(i)}, 1)
	}
	r.Do(c.session, PublishOp(1, block("{}")))
	r.commit()
	equal(t, "events", len(c.events), 1+backlogsPerBatch)
	equal(t, "busy", r.Busy(), true)
	r.commit()
	equal(t, "events", len(c.events), 2+backlogsPerBatch)
}
