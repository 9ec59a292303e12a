package channel

import (
	"fmt"
	"testing"
	"time"
)

func keyed(keys ...int) (bodies []string) {
	for _, k := range keys {
		bodies = append(bodies, fmt.Sprintf(`{"k":%d}`, k))
	}
	return bodies
}

func TestSubscriberGetsCurrentValuesAndThenEveryUpdate(t *testing.T) {
	r := newRig(t, defaults())
	r.named("a").subscribe(prices, 1).expect("snapshotend")
	r.publish(append(keyed(1, 2, 1), `{"other":1}`)...)
	r.restart()
	r.publish(keyed(3, 2)...)
	c := r.named("b").subscribe(prices, 2).expect("[3 5]")
	r.publish(keyed(2, 2)...)
	c.ack(3, 5).expect("[6]", "snapshotend", "[7]").ack(6, 7).expect("[8]")
	r.named("c").subscribe(prices, 10).expect("[3 5 8]", "snapshotend")
}

func TestSubscribersToDifferentKeysShareOneDurable(t *testing.T) {
	r := newRig(t, defaults())
	one := r.named("a").subscribe(prices.matching(`{"t":"p","k":1}`), 10).expect("snapshotend")
	r.publish(`{"t":"p","k":1}`, `{"t":"p","k":2}`, `{"t":"p","k":3}`, `{"t":"x","k":2}`)
	equal(t, "its matcher", r.durable("prices").Matcher, `{"t":"p"}`)
	some := r.named("b").subscribe(prices.matching(`{"t":"p","k":[2,3,4]}`), 10).expect("[2 3]", "snapshotend")
	above := r.named("c").subscribe(prices.matching(`{"k":{"$gt":2}}`), 10).expect(`[1 2 3] if {"k":{"$gt":2}}`, "snapshotend")
	one.drop()
	r.publish(`{"t":"p","k":2}`, `{"t":"p","k":4}`)
	some.expect("[5 6]")
	above.expect("[6]")
	one.expect("[1]", "closed: connection lost")
}

func TestOnlyTheNewestValuesOutliveRetention(t *testing.T) {
	r := newRig(t, defaults())
	r.named("a").subscribe(prices, 1).drop()
	r.publish(keyed(1, 2, 1, 1)...)
	kept := r.kept(5)
	equal(t, "kept", [3]bool{kept.Len() == 2, kept.Contains(2), kept.Contains(4)}, [3]bool{true, true, true})
}

func TestSlowSubscriberKeepsItsWholeSnapshotAndSkipsOnlyReplacedUpdates(t *testing.T) {
	r := newRig(t, defaults())
	r.named("a").subscribe(prices, 1).drop()
	r.publish(keyed(1, 2)...)
	slow := r.named("slow").subscribe(prices, 1).expect("[1]")
	r.publish(keyed(2, 2)...)
	r.floor = 5
	r.wait(time.Second)
	equal(t, "the snapshot's replaced value is kept", r.kept(5).Contains(2), true)
	slow.ack(1).expect("[2]", "snapshotend").ack(2).expect("[4]")
}

func TestFullLastValueDurableTakesUpdatesButNoNewKeys(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxMessages: 2}))
	r.named("a").subscribe(prices, 1).drop()
	r.named("p").do(PublishOp(1, block(keyed(1, 1, 2, 3, 1)...))).expect("stored 1+2", "stored 3+1", "refused 4: full", "stored 5+1")
}

func TestKeysOfExpiredAndDeletedValuesLeaveTheStore(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MessageTTL: time.Minute}))
	r.named("a").subscribe(prices, 1).drop()
	for k := range 1500 {
		r.publish(keyed(k)...)
	}
	r.checkpoint()
	entries := len(r.saved)
	r.wait(50 * time.Second)
	r.publish(keyed(7)...)
	r.wait(50 * time.Second)
	r.restart()
	equal(t, "entries", len(r.saved), entries-1499)
	r.publish(keyed(7)...)
	r.named("a").subscribe(prices, 10).expect("[1502]", "snapshotend").do(Leave{Sub: 1, Delete: true})
	r.checkpoint()
	equal(t, "keys", len(r.readEntries([]byte{prefixValue}, []byte{prefixValue + 1}, 10)), 0)
}

func TestUpdatesToFewKeysTakeBoundedMemoryBetweenCheckpoints(t *testing.T) {
	r := newRig(t, defaults())
	r.named("a").subscribe(prices, 1).drop()
	r.publish(keyed(0)...)
	for range 100 {
		r.publish(keyed(make([]int, 100)...)...)
		r.publish(keyed(1, 2)...)
	}
	equal(t, "bounded", r.durables[durableKey{name: "prices"}].values.unsaved.updates.len() < 2*chunkItems, true)
	r.checkpoint()
}
