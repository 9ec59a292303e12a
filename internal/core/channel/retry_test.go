package channel

import (
	"fmt"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
)

func release(positions ...message.Position) Release {
	return Release{Sub: 1, Positions: at(positions...)}
}

func TestReleasedMessageWaitsAndHoldsUpNoOther(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("worker").subscribe(work, 1)
	r.publish(blanks(3)...)
	c.expect("[1]").do(release(1)).expect("[2]").ack(2).expect("[3]").ack(3).expect()
	equal(t, "retrying", r.durable("work").Retrying, 1)
	r.wait(100 * time.Millisecond)
	c.expect("[1] try 2")
}

func TestBackOffDoublesUpToItsBound(t *testing.T) {
	r := newRig(t, withPolicy(Policy{Retry: Retry{time.Second, 5 * time.Second}}))
	c := r.named("worker").subscribe(work, 1)
	r.publish("{}")
	for i, seconds := range []time.Duration{1, 2, 4, 5, 5} {
		c.skip().do(release(1))
		r.wait(seconds * time.Second * 3 / 4)
		c.expect()
		r.wait(seconds * time.Second / 4)
		c.expect(fmt.Sprint("[1] try ", i+2))
	}
	equal(t, "after many failures", DefaultRetry.delay(1, 1000) > 45*time.Second, true)
}

func TestMessagesThatFailTogetherComeBackApart(t *testing.T) {
	delays := map[time.Duration]bool{}
	for p := range message.Position(100) {
		delays[DefaultRetry.delay(p, 3)] = true
	}
	equal(t, "different delays", len(delays), jitterSteps)
}

func TestNamedDelayOutlastsARestart(t *testing.T) {
	for name, restart := range map[string]func(*rig){"log": (*rig).crash, "checkpoint": (*rig).restart} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, defaults())
			c := r.named("worker").subscribe(work, 2)
			r.publish("{}", "{}")
			c.skip().do(Release{Sub: 1, Positions: at(1), Delay: new(time.Hour)}, Release{Sub: 1, Positions: at(2), Delay: new(time.Duration(0))})
			c.expect("[2] try 2").ack(2).do(Sync{1})
			restart(r)
			c = r.named("worker").subscribe(work, 2)
			r.wait(59 * time.Minute)
			c.expect()
			r.wait(time.Minute)
			c.expect("[1] try 2")
		})
	}
}

func TestMessageThatKeepsCrashingWorkersLetsOthersPass(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("worker").subscribe(work, 1)
	r.publish("{}", "{}")
	c.drop()
	r.named("worker").subscribe(work, 1).expect("[1] try 2").drop()
	r.named("worker").subscribe(work, 1).expect("[2]")
}

func TestLastTryDrainsOneMemberWhileOthersWork(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxDeliveries: 2}))
	crasher, a, b := r.named("crasher").subscribe(work, 2), r.named("a").subscribe(work, 9), r.named("b").subscribe(work, 9)
	r.publish(blanks(3)...)
	crasher.expect("[1]").drop()
	r.publish("{}", "{}")
	b.expect("[3]", "[4 5]")
	a.expect("[2]").ack(2).expect("[1] try 2").ack(1)
	r.publish("{}", "{}")
	equal(t, "deliveries to the member that was drained", len(a.events), 1)
}

func TestReleasedMessageHasItsLastTryAmongOthers(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxDeliveries: 2}))
	c := r.named("worker").subscribe(work, 9)
	r.publish(blanks(3)...)
	c.skip().do(release(1, 2))
	r.wait(time.Second)
	r.publish("{}")
	c.expect("[1 2] try 2", "[4]").do(release(1, 2))
	equal(t, "dead letters", r.durable("work").Dead, 2)
}

func TestWaitingRetriesAreBounded(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("worker").subscribe(work, MaxWaitingRetries)
	r.publish(blanks(MaxWaitingRetries + 1)...)
	c.skip().do(Release{Sub: 1, Positions: message.Ranges{{From: 1, To: MaxWaitingRetries + 1}}}).expect()
	c.ack(1).expect(fmt.Sprint([]int{MaxWaitingRetries + 1}))
	r.Purge(r.durable("work").ID) //nolint:errcheck // it spares the check of the rebuilt state
}

func TestWaitingMessageCanExpireOrBePushedOut(t *testing.T) {
	for name, policy := range map[string]Policy{"ttl": {MessageTTL: time.Minute}, "drop_oldest": {MaxMessages: 1, DropOldest: true}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, withPolicy(policy))
			c := r.named("worker").subscribe(work, 1)
			r.publish("{}")
			c.do(Release{Sub: 1, Positions: at(1), Delay: new(time.Hour)})
			r.wait(50 * time.Second)
			r.publish("{}", "{}")
			r.wait(20 * time.Second)
			c.expect("[1]", "[2]", "gap 1").ack(2).expect("[3]").ack(3)
			r.wait(time.Hour)
			c.expect()
		})
	}
}
