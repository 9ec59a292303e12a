package channel

import (
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

func TestMembersShareTheLoad(t *testing.T) {
	r := newRig(t, defaults())
	a, b := r.named("a").subscribe(work, 100), r.named("b").subscribe(work, 100)
	r.publish(blanks(4)...)
	r.publish("{}")
	r.publish("{}")
	a.expect("[1 2]", "[5]")
	b.expect("[3 4]", "[6]")
}

func TestMemberGetsWorkOnceItsSessionHasRoom(t *testing.T) {
	r := newRig(t, defaults())
	c := r.connect(Logon{Name: "app", Window: 1}).subscribe(mine.matching(`{"a":1}`), 10).subscribe(work.matching(`{"a":2}`), 10)
	r.publish(`{"a":1}`)
	r.publish(`{"a":2}`, `{"a":2}`)
	c.expect("[1]").do(Ack{1, at(1)}).expect("[2]").ack(2).expect("[3]")
}

func TestMessageGoesToAnotherWhenItsHolderLeaves(t *testing.T) {
	r := newRig(t, defaults())
	a := r.named("a").subscribe(work, 3)
	r.publish(blanks(4)...)
	a.expect("[1 2 3]").do(Pause{1}).ack(2).drop()
	r.named("b").subscribe(work, 5).expect("[1 3] try 2", "[4]")
}

func TestHealthyWorkerKeepsWhatItHasPrefetched(t *testing.T) {
	r := newRig(t, defaults())
	slow := r.named("slow").subscribe(work, 4)
	r.wait(time.Hour) // with nothing to acknowledge
	r.publish(blanks(4)...)
	other := r.named("other").subscribe(work, 4)
	for p := range message.Position(2) {
		r.wait(29 * time.Second)
		slow.ack(p + 1)
	}
	other.expect()

	r.wait(30 * time.Second)
	other.expect("[3 4] try 2")
	slow.expect("[1 2 3 4]", "probe").ack(3)
	other.drop()
	slow.expect().do(Ready{1})
	r.wait(time.Second)
	slow.expect("[4] try 3")
}

func TestDeliveryCountsSurviveARestart(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").subscribe(work, 1).do(Pause{1})
	r.publish("{}", "{}")
	c.do(Resume{1}).expect("paused", "[1]")
	r.crash()
	r.named("a").subscribe(work, 1).expect("[1] try 2")
	r.restart()
	r.named("a").subscribe(work, 5).expect("[1] try 3", "[2]")
}

func TestMessageThatTheProgramNeverSawIsNotCounted(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").subscribe(work, 5)
	r.publish("{}", "{}")
	c.do(Leave{Sub: 1, Exact: true, Seen: at(1)}).skip().subscribe(work, 5).expect("[1] try 2", "[2]")
}

func TestPoisonIsParkedAndItsNeighboursAreNot(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxDeliveries: 3}))
	worker := func() *client { return r.named("worker").subscribe(work, 10) }
	c := worker()
	r.publish(blanks(3)...)
	c.expect("[1 2 3]").drop()
	worker().expect("[1 2 3] try 2").drop()
	r.wait(time.Second)
	worker().expect("[1] try 3").ack(1).expect("[2] try 3").drop()
	worker().expect("[3] try 3").ack(3).expect()

	r.restart()
	id := r.durable("work").ID
	equal(t, "dead letters", r.durable("work").Dead, 1)
	equal(t, "kept in the log", r.kept(4).Contains(2), true)
	c = worker().expect()
	requeued, _ := r.Requeue(id, at(1, 2, 3))
	equal(t, "requeued", requeued, 1)
	for _, try := range []string{"[2]", "[2] try 2", "[2] try 3"} {
		r.wait(time.Second)
		c.expect(try).do(Release{Sub: 1, Positions: at(2)})
	}
	discarded, _ := r.Discard(id, at(2))
	equal(t, "discarded", discarded, 1)
	equal(t, "kept in the log", r.kept(4).Contains(2), false)
}

func TestMemberOnALastTryGetsNothingElse(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxDeliveries: 2}))
	c := r.named("worker").subscribe(work, 10)
	r.publish("{}")
	c.drop()
	c = r.named("worker").subscribe(work, 10)
	r.publish("{}")
	c.expect("[1] try 2").ack(1).expect("[2]")
}

func TestOneDeliveryMeansOneForAMessageThatFailsAlone(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxDeliveries: 1}))
	c := r.named("worker").subscribe(work, 10)
	r.publish("{}", "{}")
	c.expect("[1 2]").do(Release{Sub: 1, Positions: at(1)}).expect()
	equal(t, "dead letters", r.durable("work").Dead, 1)
}

func TestStoppingServerParksNothing(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxDeliveries: 1}))
	r.named("worker").subscribe(work, 1)
	r.publish("{}")
	r.LogoffAll(fault.New(fault.Unavailable, "stopping"))
	r.restart()
	r.named("worker").subscribe(work, 1).expect("[1] try 2")
}
