package channel

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

var openOrders = prices.where(`{"s":"open"}`)

func order(key int, state string) string { return fmt.Sprintf(`{"k":%d,"s":%q}`, key, state) }

// newViewRig has the durable of prices.
func newViewRig(t *testing.T, settings Settings) *viewRig {
	r := &viewRig{rig: newRig(t, settings)}
	r.named("creator").subscribe(prices, 1).drop()
	return r
}

func (call Call) conflated(interval time.Duration) Call {
	call.Conflate = interval
	return call
}

func TestViewGetsTheValuesThatPassAndHearsOnlyOfKeysThatItWasSent(t *testing.T) {
	r := newViewRig(t, defaults())
	r.send(order(1, "open"), order(2, "done"), order(3, "open"), order(4, "open"), order(4, "done"))
	v := r.watch(openOrders, 10).sees(order(1, "open"), order(3, "open"), "end")
	r.send(order(2, "void"), `-{"k":4}`, `-{"k":9}`, order(1, "done"), order(5, "open"), `-{"k":3}`, order(5, "open"), order(5, "done"))
	v.sees("unmatched 1", order(5, "open"), "deleted 3", order(5, "open"), "unmatched 5")
	r.send(order(1, "void"), order(3, "open"))
	v.sees(order(3, "open"))
	equal(t, "the durable's matcher", r.durable("prices").Matcher, "{}")
	equal(t, "its values", r.durable("prices").Backlog, 4)
}

func TestDeleteRemovesItsKeyForGoodAndIsAnOrdinaryMessageToOthers(t *testing.T) {
	r := newViewRig(t, defaults())
	plain, standard := r.watch(prices, 10).sees("end"), r.watch(mine, 10)
	r.send(order(1, "open"), order(2, "open"))
	r.checkpoint()
	entries := len(r.saved)
	r.send(`-{"k":1.0}`)
	plain.sees(order(1, "open"), order(2, "open"), `-{"k":1.0}`)
	standard.sees(order(1, "open"), order(2, "open"), `-{"k":1.0}`)
	for _, restart := range []func(){r.crash, r.compact, r.restart} {
		restart()
		r.watch(prices, 10).sees(order(2, "open"), "end")
	}
	equal(t, "stored keys", r.storedKeys(), 1)
	equal(t, "there were more", entries > 2, true)
}

func (r *rig) storedKeys() (n int) {
	for key := range r.saved {
		if key[0] == prefixValue {
			n++
		}
	}
	return n
}

func TestDeleteReachesOnlyTheDurablesThatSelectItAndMakesRoomInAFullOne(t *testing.T) {
	r := newViewRig(t, withPolicy(Policy{MaxMessages: 1}))
	narrow := Call{Durable: "narrow", Key: "k", Matcher: `{"s":"open"}`, Where: "{}"}
	v := r.watch(narrow, 10).sees("end")
	r.send(order(1, "open"), `-{"k":2}`, `-{"k":1}`, order(2, "done"))
	v.sees(order(1, "open"))
	r.watch(prices, 10).sees(order(2, "done"), "end")
}

func TestViewIsToldOfValuesThatExpireOrArePurged(t *testing.T) {
	r := newViewRig(t, withPolicy(Policy{MessageTTL: time.Minute}))
	v, plain := r.watch(openOrders, 10).sees("end"), r.watch(prices, 10).sees("end")
	r.send(order(1, "open"), order(2, "done"))
	r.wait(40 * time.Second)
	r.send(order(3, "open"))
	r.wait(40 * time.Second)
	v.sees(order(1, "open"), order(3, "open"), "expired 1")
	_, err := r.Purge(r.durable("prices").ID)
	r.must(asError(err))
	r.send(order(3, "open")) // before the view has heard of the purge
	r.wait(time.Second)
	v.sees("deleted 3", order(3, "open"))
	plain.sees(order(1, "open"), order(2, "done"), order(3, "open"), order(3, "open"))
}

func TestViewThatIsBehindGetsTheLastChangeOfEachKey(t *testing.T) {
	r := newViewRig(t, defaults())
	r.send(order(1, "open"), order(2, "open"))
	v := r.watch(openOrders, 2).sees(order(1, "open"), order(2, "open"), "end")
	r.send(order(3, "open"), order(4, "open"))
	for k := 10; k < 1000; k++ {
		r.send(order(k, "open"), order(1, "open"), fmt.Sprintf(`-{"k":%d}`, k))
	}
	r.send(`{"k":1,"s":"open","last":true}`, order(2, "done"), order(2, "void"), `-{"k":3}`)
	r.compact()
	equal(t, "what the log keeps", r.kept(r.head).Len(), 6)
	v.sees(order(3, "open"), order(4, "open"), `{"k":1,"s":"open","last":true}`, "unmatched 2", "deleted 3")
}

func TestViewThatIsBehindKeepsFewLargeChangesInTheLog(t *testing.T) {
	r := newViewRig(t, defaults())
	v := r.watch(prices.where("{}"), 1000).sees("end")
	for i := range 50 {
		r.send(fmt.Sprintf(`{"k":1,"n":%d,"pad":"%s"}`, i, strings.Repeat("x", 1<<20-100)))
	}
	equal(t, "what the log keeps", r.kept(r.head).Len(), 34)
	contains(t, v.drain().got[33], `"n":49,`)
}

func TestUpdatesDuringTheScanAreInTheSnapshotOnce(t *testing.T) {
	r := newViewRig(t, defaults())
	for k := range lotValues + 2 {
		r.send(order(k, map[bool]string{true: "open", false: "done"}[k < 3 || k >= lotValues]))
	}
	v := r.watch(openOrders, 10)
	v.step()
	lot := r.NextLot(v.session, Scan{1})
	lot.Read(r.read)
	r.send(order(0, "done"), `{"k":1,"s":"open","n":2}`, `-{"k":2048}`, order(7, "open"))
	v.do(lot)
	equal(t, "events before the scan has ended", fmt.Sprint(v.events), "[{1}]")
	v.sees(order(2, "open"), order(lotValues+1, "open"), `{"k":1,"s":"open","n":2}`, order(7, "open"), "end")
}

func TestViewOfNamedKeysReadsOnlyThose(t *testing.T) {
	r := newViewRig(t, defaults())
	r.send(order(1, "open"), order(2, "open"), order(3, "done"), order(4, "open"))
	for _, call := range []Call{openOrders.matching(`{"k":[2,3]}`), prices.where(`{"k":[2,3],"s":"open"}`)} {
		v := r.watch(call, 10)
		equal(t, "the lot", fmt.Sprint(r.NextLot(v.session, Scan{1}).positions), fmt.Sprint(at(2, 3)))
		v.sees(order(2, "open"), "end")
	}
}

func TestScanReportsAValueThatTheLogHasLost(t *testing.T) {
	r := newViewRig(t, defaults())
	r.send(order(1, "open"), order(2, "open"))
	r.gone.Add(message.Only(2))
	r.watch(openOrders, 10).sees("ended: data damaged")
}

func TestConflationSendsTheFirstChangeAtOnceAndThenTheLastOfEachInterval(t *testing.T) {
	r := newViewRig(t, defaults())
	v := r.watch(prices.where(`{"s":{"$prefix":"o"}}`).conflated(time.Second), 10).sees("end")
	r.send(order(1, "o1"), order(1, "o2"), order(2, "o1"), order(1, "o3"))
	v.sees(order(1, "o1"), order(2, "o1"))
	r.wait(999 * time.Millisecond)
	r.send(order(1, "o4"), order(2, "done"))
	r.compact()
	v.sees()
	r.wait(time.Millisecond)
	v.sees(order(1, "o4"), "unmatched 2")
	r.send(order(1, "done"), order(1, "o5"), order(2, "o2"), order(2, "done"))
	v.sees()
	r.wait(time.Second)
	v.sees(order(1, "o5"))
	r.wait(time.Second)
	equal(t, "gates", len(v.session.members[1].view().conflator.gates), 0)
	r.send(order(1, "o6"))
	v.sees(order(1, "o6"))
}

func TestConflationWithoutAWhereSendsNoNotices(t *testing.T) {
	r := newViewRig(t, withPolicy(Policy{MessageTTL: time.Minute}))
	v := r.watch(prices.conflated(time.Second), 10).sees("end")
	r.send(order(1, "a"), order(1, "b"), order(2, "a"), `-{"k":1}`)
	r.wait(time.Second)
	r.wait(time.Hour)
	v.sees(order(1, "a"), order(2, "a"), `-{"k":1}`)
}

func TestWhereIsRefusedWhereItCannotWork(t *testing.T) {
	r := newViewRig(t, defaults())
	c := r.named("c")
	c.try(work.where("{}"), 1).expect("refused: bad request")
	c.try(Call{Where: "{}", From: From{Kind: api.FromNow}}, 1).expect("refused: bad request")
	c.try(mine.where("{}"), 1).expect("refused: bad request")
	c.try(prices.where(`{"a":{"$no":1}}`), 1).expect("refused: bad matcher")
	c.try(openOrders.conflated(MaxConflation+1), 1).expect("refused: limit exceeded")
	equal(t, "durables", r.Stats().Durables, 1)
}

func TestUpdateCostsOnlyTheViewsThatItConcerns(t *testing.T) {
	r := newViewRig(t, defaults())
	for k := range 300 {
		r.send(order(k, fmt.Sprint("s", k)))
		r.watch(prices.where(fmt.Sprintf(`{"s":"s%d"}`, k)), 10).drain()
	}
	r.send(order(5, "s7"))
	equal(t, "work", r.durables[durableKey{name: "prices"}].values.work, keyWork+3*viewWork)
}

func TestNothingIsLeftOfKeysAndViewsThatHaveGone(t *testing.T) {
	r := newViewRig(t, defaults())
	r.send(order(-1, "open"))
	stays, goes := r.watch(openOrders, 100).drain(), r.watch(prices.where("{}"), 100).drain()
	var values, deletes []string
	for k := range 5000 {
		values, deletes = append(values, order(k, "done")), append(deletes, fmt.Sprintf(`-{"k":%d}`, k))
	}
	r.send(values...)
	r.checkpoint()
	goes.drop()
	r.wait(time.Second)
	table := r.durables[durableKey{name: "prices"}].values
	equal(t, "blocks and rows", [2]int{len(table.views.holders.blocks), table.views.holders.rows}, [2]int{1, 1})
	r.send(deletes...)
	r.wait(time.Second)
	r.checkpoint()
	equal(t, "keys, room for more, and stored keys", [3]int{len(table.newest), table.forgotten, r.storedKeys()}, [3]int{1, 0, 1})
	stays.drop()
	equal(t, "views", table.views, nil)
}

func TestAnAdministratorObservesAnyLastValuesAndChangesNothing(t *testing.T) {
	settings := withPolicy(Policy{IdleTTL: time.Minute})
	r := newViewRig(t, settings)
	r.send(order(1, "open"), order(2, "done"))
	r.configure(func(s *Settings) { s.Subscribe = Groups{} })
	observe := Observe{Sub: 1, Window: 10, Durable: r.durable("prices").ID, Where: `{"s":"open"}`}
	r.connect(Logon{Identity: alice, Protocol: http}).do(observe).expect("refused: forbidden")

	look := func() *viewer {
		return &viewer{client: r.connect(Logon{Identity: root, Protocol: http}).do(observe), rig: r}
	}
	r.flush()
	batches := len(r.log)
	r.wait(30 * time.Second)
	look().sees(order(1, "open"), "end").drop()
	v := look().sees(order(1, "open"), "end")
	r.flush()
	equal(t, "batches and members", [2]int{len(r.log), len(r.durable("prices").Members)}, [2]int{batches, 0})
	r.wait(31 * time.Second)
	v.sees("ended: durable deleted")
	look().expect("refused: not found")
}
