package channel

import (
	"slices"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

func (call Call) startingAt(from From) Call {
	call.From = from
	return call
}

var theStart = From{Kind: api.FromStart}

func TestNewDurableMayStartFromHistory(t *testing.T) {
	r := newRig(t, defaults())
	r.publish(keyed(1, 2)...)
	r.wait(time.Second)
	r.publish(keyed(1, 2)...)
	bookmark := From{Kind: api.FromBookmark, Bookmark: message.Bookmark{Epoch: r.Epoch(), Position: 3}}
	r.named("a").subscribe(mine.startingAt(theStart), 9).expect("[1 2 3 4]")
	r.named("b").subscribe(mine.startingAt(From{Kind: api.FromTime, Time: r.time}), 9).expect("[3 4]")
	r.named("c").subscribe(mine.startingAt(bookmark), 9).expect("[4]")
	r.named("d").subscribe(work.matching(`{"k":2}`).startingAt(theStart), 9).expect("[2 4]")
	r.named("e").subscribe(perKey.startingAt(theStart), 9).expect("[1 2]")
	r.named("f").subscribe(prices.startingAt(theStart), 9).expect("[3 4]", "snapshotend")

	c := r.named("g").try(mine.startingAt(theStart), 9)
	equal(t, "created", c.events[0].(Subscribed).Created, true)
	c.ack(1, 2, 3).drop()
	r.named("g").subscribe(mine.startingAt(theStart), 9).expect("[4]")

	r.floor = 3
	r.named("h").try(mine.startingAt(From{Kind: api.FromTime, Time: r.time.Add(-time.Hour)}), 9).expect("refused: history gone")
	equal(t, "durables", r.Stats().Durables, 7)
}

func TestHistoryIsKeptUntilTheNextSubscriberHasReadIt(t *testing.T) {
	for name, restart := range map[string]func(*rig){"log": (*rig).crash, "checkpoint": (*rig).restart} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, defaults())
			r.publish(keyed(1, 2, 1)...)
			call := mine.matching(`{"k":1}`)
			r.Do(r.named("a").session, Subscribe{Sub: 1, Call: call.startingAt(theStart)})
			r.publish(keyed(1)...)
			restart(r)
			equal(t, "kept in the log", r.kept(r.head).Len(), 4)
			r.named("a").subscribe(call, 9).expect("[1 3 4]")
			equal(t, "kept in the log", r.kept(r.head).Len(), 3)
		})
	}
}

func TestHistoryThatIsCompactedMeanwhileIsReportedAsAGap(t *testing.T) {
	r := newRig(t, defaults())
	r.publish(blanks(3)...)
	c := r.named("a")
	rest := r.Do(c.session, Subscribe{Sub: 1, Call: mine.startingAt(theStart), Window: 9})
	r.floor = 3
	c.do(rest()).expect("subscribed a.d", "gap 2", "[3]")
}

func TestLastValueFromHistoryYieldsToWhatIsStoredMeanwhile(t *testing.T) {
	r := newRig(t, defaults())
	deletion := func(k int) message.Block {
		return message.Block{}.AppendEnveloped(&message.Envelope{Traits: message.Delete}, []byte(keyed(k)[0]))
	}
	publisher := r.named("p").do(PublishSeq(1, slices.Concat(block(keyed(1, 2, 3, 4)...), deletion(4))))
	c := r.named("a")
	rest := r.Do(c.session, Subscribe{Sub: 1, Call: prices.startingAt(theStart), Window: 9})
	publisher.do(PublishSeq(6, slices.Concat(deletion(1), block(keyed(2)...))))
	c.do(rest()).expect("subscribed prices", "[3 7]", "snapshotend")
}

func TestRewoundDurableDeliversAsIfItNeverHad(t *testing.T) {
	for _, call := range []Call{mine, work, perKey} {
		r := newRig(t, defaults())
		call = call.matching(`{"k":{"$gt":0}}`)
		r.named("a").subscribe(call, 9).drop()
		r.publish(keyed(1, 2, 0, 3, 4, 5)...)
		r.restart()
		c := r.named("a").subscribe(call, 9).ack(1, 2).do(Reject{1, at(4), "bad"}, Release{Sub: 1, Positions: at(5), Delay: new(time.Hour)}).skip()
		id := r.sortedDurables()[0].id
		owed, err := r.Rewind(id, From{Kind: api.FromBookmark, Bookmark: message.Bookmark{Epoch: r.Epoch(), Position: 1}}, NeverYield)
		r.must(asError(err))
		equal(t, "owed again", owed, 2)
		r.commit()
		c.expect("closed: unavailable")

		c = c.redial().skip().do(Subscribe{Sub: 1, Call: call, Window: 9, Paused: true}, Ack{1, at(6)})
		equal(t, "rewinds", c.events[0].(Subscribed).Rewinds, 1)
		c.skip().do(Resume{1}).expect("[2 4 5 6]")
		info, _ := r.DescribeDurable(id)
		equal(t, "dead letters and retries", info.Dead+info.Retrying, 0)
	}
}

func TestRewindIsRefusedBeyondWhatTheLogRetains(t *testing.T) {
	r := newRig(t, defaults())
	r.named("a").subscribe(mine, 9).skip().subscribe(prices, 9)
	r.publish(blanks(3)...)
	r.floor = 3
	_, err := r.Rewind(r.durable("a.d").ID, From{Kind: api.FromBookmark, Bookmark: message.Bookmark{Epoch: r.Epoch(), Position: 1}}, NeverYield)
	equal(t, "refusal", err.Code, fault.HistoryGone)
	_, err = r.Rewind(r.durable("prices").ID, theStart, NeverYield)
	equal(t, "refusal", err.Code, fault.BadRequest)
}

func TestAGapLeavesOutWhatARewindBroughtBackAfterAPurge(t *testing.T) {
	restarts := map[string]func(*rig){"running": func(*rig) {}, "log": (*rig).crash, "checkpoint": (*rig).restart}
	for name, restart := range restarts {
		for after, want := range [][]string{{"[1 3 4]"}, {"gap 1", "[3 4]"}} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t, defaults())
				call := mine.matching(`{"k":1}`)
				r.named("a").subscribe(call, 9).drop()
				r.publish(keyed(1, 2, 1, 1)...)
				id := r.durable("a.d").ID
				_, err := r.PurgeBefore(id, 4)
				r.must(asError(err))
				r.commit()
				restart(r)
				_, err = r.Rewind(id, From{Kind: api.FromBookmark, Bookmark: message.Bookmark{Epoch: r.Epoch(), Position: message.Position(after)}}, NeverYield)
				r.must(asError(err))
				r.commit()
				restart(r)
				r.named("a").subscribe(call, 9).expect(want...)
			})
		}
	}
}

func TestARewindCancelsNoNoticeOfAnotherLoss(t *testing.T) {
	r := newRig(t, defaults())
	call := mine.matching(`{"k":1}`)
	c := r.named("a").subscribe(call, 9)
	r.publish(keyed(1)...)
	id := r.durable("a.d").ID
	_, err := r.Purge(id)
	r.must(asError(err))
	c.do(AckGap{1, GapMark{id, 1}}).drop()
	r.publishAll(expiring(time.Second, keyed(1)[0]))
	r.wait(time.Minute)
	_, err = r.Rewind(id, theStart, NeverYield)
	r.must(asError(err))
	r.named("a").subscribe(call, 9).expect("gap 1", "[1]")
}
