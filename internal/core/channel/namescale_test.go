package channel

import (
	"fmt"
	"testing"
	"time"
)

func TestCheckpointCopiesNamesInSlicesAsTheyWere(t *testing.T) {
	const names = 3 * sliceWork / changeWork
	r := newRig(t, defaults())
	clients := make([]*client, names)
	for i := range clients {
		clients[i] = r.named(fmt.Sprint("n", i))
	}
	before, index, cp := dump(r.Channel), r.index, r.Checkpoint()
	yields := 0
	r.Complete(func(meanwhile func()) bool {
		yields++
		for _, c := range clients[yields*100:][:100] {
			c.do(PublishSeq(1, block("{}")))
		}
		return NeverYield(meanwhile)
	})
	cp.Write(r.saved)
	r.Saved()
	equal(t, "it has yielded", yields >= 3, true)

	then := *r
	then.log = r.log[:index]
	equal(t, "the checkpoint", dump(then.rebuild(r.saved)), before)
}

func TestANamesDurablesAreDeletedInSlices(t *testing.T) {
	const durables = 4 * durablesPerSlice
	r := newRig(t, defaults())
	for _, name := range []string{"app", ""} {
		c := r.named(name)
		for i := range durables {
			c.subscribe(Call{Durable: fmt.Sprint(i)}, 1)
		}
		c.drop()
	}
	r.publish("{}")

	var w lockWatch
	r.must(asError(r.DeleteNameInSlices("app", w.yield)))
	equal(t, "slices of a deletion", w.yields, 4)
	equal(t, "durables", r.Stats().Durables, durables)
	r.named("app").subscribe(Call{Durable: "7"}, 1).expect("gap 1 after a deletion")

	r.Advance(r.time.Add(25 * time.Hour))
	r.Tick(w.yield)
	equal(t, "an expiry has slices too", w.yields >= 8, true)
	equal(t, "durables", r.Stats().Durables, 1)
}

func TestStoredNamesAreReadOnlyWhenOneMayExpire(t *testing.T) {
	r := startRig(t, defaults())
	for range 2 {
		r.named("").drop()
		r.wait(time.Hour)
	}
	r.restart()
	r.wait(time.Second)
	w := watchLock(r)
	r.wait(21 * time.Hour)
	equal(t, "reads", w.reads, 0)
	for left := range []int{0, 1} {
		r.wait(time.Hour)
		equal(t, "assigned names", r.assigned, 1-left)
	}
}

func TestANameThatIsGivenStaysWithItsUser(t *testing.T) {
	r := newRig(t, defaults())
	r.connect(Logon{Identity: alice, Name: "desk"})
	r.must(asError(r.GiveName("desk", "bob")))
	r.restart()
	r.dial(Logon{Identity: alice, Name: "desk"}).expect("closed: name belongs to another user")
	r.connect(Logon{Identity: bob, Name: "desk"})
	r.must(asError(r.DeleteName("desk")))
	r.connect(Logon{Identity: alice, Name: "desk"})
}
