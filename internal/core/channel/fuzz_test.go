package channel

import (
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// eventfulRig returns a channel whose log has every kind of record and whose store
// has every kind of entry.
func eventfulRig(t tester) *rig {
	settings := withPolicy(Policy{MaxDeliveries: 2, MaxMessages: 200, DropOldest: true})
	settings.Durables = withStatic(Static{Type: api.Standard, Match: matcher(`{"k":{"$gt":1}}`)}).Durables
	r := startRig(t, settings)
	r.Claim(1)
	c := r.connect(Logon{Name: "app", Protocol: eftl}).subscribe(mine, 2).subscribe(prices, 2).skip().subscribe(work, 3)
	r.named("").do(PublishSeq(1, block(keyed(1, 2, 3, 2)...)), PublishSeq(1, block(blanks(300)...))).drop()
	c.do(MapCall{Op: 1, Verb: api.MapSet, Map: "m", Key: "k", Value: []byte("{}")}, Ack{1, at(2)}, Release{Sub: 3, Positions: at(1)}, Release{Sub: 3, Positions: at(2), Unseen: true})
	c.do(Ack{3, at(2, 3)}).do(Release{Sub: 3, Positions: at(1)})
	c.do(AckGap{1, GapMark{r.durable("app.d").ID, 5}})
	r.named("away").subscribe(mine, 1).drop()
	r.publish("{}")
	r.publishAll(expiring(time.Second, "{}"), expiring(24*time.Hour, "{}"))
	r.must(asError(r.DeleteDurable(r.durable("away.d").ID)))
	r.named("gone").subscribe(mine, 1)
	if r.GiveName("gone", "bob") != nil || r.DeleteName("gone") != nil {
		panic("the name is not stored")
	}
	eventfulTopics(r)
	r.makePoolRecords()
	r.crash()
	r.wait(time.Hour)
	r.checkpoint()
	return r
}

func TestEventfulLogHasEveryKindOfRecord(t *testing.T) {
	r := eventfulRig(t)
	r.checkRebuild()
	missing := maps.Clone(blankRecords)
	for _, b := range r.log {
		for record, err := range decodeRecords(b.Records) {
			r.must(err)
			delete(missing, record.kind())
		}
	}
	if len(missing) > 0 {
		t.Fatalf("no record of the kinds %v", slices.Sorted(maps.Keys(missing)))
	}
}

// Salvage may lose the records of any batch.
func TestChannelStartsWithoutAnyOneBatchsRecords(t *testing.T) {
	whole := eventfulRig(t)
	for i := range whole.log {
		r := &rig{t: t, rules: whole.rules, time: whole.time, floor: 1, saved: memoryStore{}, log: slices.Clone(whole.log), runIDs: 100}
		r.log[i].Records = nil
		r.crash()
		equal(t, "stored", r.Stats().Stored, whole.Stats().Stored)
		r.named("app").subscribe(mine, 5).drop()
		r.checkRebuild()
	}
}

// exercise uses a channel that has accepted strange state, which must not panic.
func exercise(r *rig, c *Channel) {
	if c.head > 1<<20 { // a backlog may take memory in proportion
		return
	}
	if c.Start(r.time, r.rules, 1) != nil {
		return
	}
	s := c.Logon(Logon{Name: "app", Protocol: eftl, RunID: 2}, new(client))
	for i, call := range []Call{mine, work, prices} {
		c.Do(s, Subscribe{Sub: SubID(i), Call: call, Window: 5})
	}
	c.Do(s, PublishOp(1, block(keyed(1, 2, 9)...)))
	exerciseTopics(c)
	c.Advance(r.time.Add(48 * time.Hour))
	c.Tick(NeverYield)
	if _, err := c.EndBatch(); err == nil {
		c.kept(c.head)
		wholeCheckpoint(c).Write(memoryStore{})
	}
}

func (r *rig) quietChannel(store memoryStore) *Channel {
	return New(Env{Store: store, History: r, Log: rigLog{r}, Logger: slog.New(slog.DiscardHandler), Disconnected: func(Disconnect) {}})
}

func FuzzApply(f *testing.F) {
	r := eventfulRig(f)
	for _, b := range r.log {
		f.Add(b.Records)
	}
	messages := block(keyed(1, 2, 3)...)
	f.Fuzz(func(t *testing.T, records []byte) {
		c := r.quietChannel(r.saved)
		if err := c.Load(); err != nil {
			t.Fatal(err)
		}
		if c.Apply(message.Batch{Index: c.index + 1, Chunk: message.Chunk{First: c.head, Count: 3, Messages: messages}, Records: records}) == nil {
			exercise(r, c)
		}
	})
}

func FuzzLoad(f *testing.F) {
	r := eventfulRig(f)
	keys := slices.Sorted(maps.Keys(r.saved))
	for i, key := range keys {
		f.Add(uint(i), r.saved[key])
	}
	f.Fuzz(func(_ *testing.T, entry uint, value []byte) {
		store := maps.Clone(r.saved)
		store[keys[entry%uint(len(keys))]] = value
		if c := r.quietChannel(store); c.Load() == nil {
			exercise(r, c)
		}
	})
}
