package channel

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

var auditor = Call{Durable: "auditor"}

func (r *rig) user(id Identity) *client { return r.connect(Logon{Identity: id, Name: id.User}) }

func TestOnlyItsCreatorOrAnAdministratorDeletesADurable(t *testing.T) {
	for _, call := range []Call{work, prices} {
		for _, deleter := range []Identity{alice, root} {
			r := newRig(t, defaults())
			r.user(alice).subscribe(call, 1).drop()
			r.publish(`{"k":1}`)
			r.restart()
			unsubscribe := Unsubscribe{Op: 1, Durable: call.Durable, Type: call.Type}
			r.user(bob).do(unsubscribe).expect("failed 1: forbidden").subscribe(call, 1).skip().do(Leave{Sub: 1, Delete: true}).expect("left: forbidden")
			equal(t, "backlog", r.durable(call.Durable).Backlog, 1)

			r.user(deleter).do(unsubscribe).expect("done 1")
			contains(t, r.logged.String(), `msg="durable deleted" durable=`+call.Durable+" messages=1", `user \"`+deleter.User)
			equal(t, "counted", r.Counters().Lost[LostToUnsubscribe], 1)
		}
	}
}

func TestStaticDurableBelongsToItsGroups(t *testing.T) {
	r := newRig(t, withStatic(Static{Type: api.Shared}))
	r.publish("{}")
	empty := Unsubscribe{Op: 1, Durable: "auditor"}
	r.user(alice).do(empty).expect("failed 1: forbidden")
	r.user(root).do(empty).expect("done 1")
	contains(t, r.logged.String(), `msg="durable emptied" durable=audit messages=1`)

	outsider := r.user(bob).subscribe(auditor, 1).expect("gap 1")
	r.configure(func(s *Settings) { s.Durables["audit"] = Static{Type: api.Shared, Groups: Groups{"desk"}} })
	outsider.expect("ended: forbidden").try(auditor, 1).expect("refused: forbidden").do(empty).expect("failed 1: forbidden")
	r.publish("{}")
	r.user(alice).subscribe(auditor, 1).expect("gap 1", "[2]").do(Leave{Sub: 1, Delete: true}).expect("left")
	equal(t, "backlog", r.durable("audit").Backlog, 0)
}

func TestAcknowledgementSettlesOnlyWhatTheNameWasGiven(t *testing.T) {
	all := message.Ranges{{From: 1, To: 1 << 40}}
	r := newRig(t, defaults())
	a, b, own := r.named("a").subscribe(work, 1), r.named("b").subscribe(work, 1), r.named("own").subscribe(mine, 1)
	r.publish(blanks(9)...)
	a.expect("[1]")
	b.expect("[2]").do(Ack{1, all}).expect("[3]").ack(1, 2, 3, 5).expect("[4]")
	equal(t, "shared backlog", r.durable("work").Backlog, 7)
	own.expect("[1]").do(Ack{1, all}).expect("[2]").ack(7)
	equal(t, "standard backlog", r.durable("own.d").Backlog, 8)

	a.drop()
	b.ack(1)
	equal(t, "shared backlog", r.durable("work").Backlog, 7)
	a.redial().skip().do(Subscribe{Sub: 1, Call: work, Paused: true}, Ack{1, at(1)})
	equal(t, "after the holder's late acknowledgement", r.durable("work").Backlog, 6)

	r.flush()
	r.crash()
	r.named("b").do(Subscribe{Sub: 1, Call: work, Paused: true}, Ack{1, all}, Ack{1, at(4)})
	equal(t, "after a restart", r.durable("work").Backlog, 5)
}

func TestGapStaysUntilItIsAcknowledged(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxMessages: 1, DropOldest: true}))
	r.named("desk").subscribe(mine, 1).drop()
	r.publish(blanks(3)...)
	r.named("desk").do(Subscribe{Sub: 1, Call: mine, Paused: true}).expect("subscribed desk.d")
	r.named("desk").do(Subscribe{Sub: 1, Call: mine, IgnoresGaps: true}).expect("subscribed desk.d", "[3]")
	r.named("desk").subscribe(mine, 1).expect("gap 2", "[3]").drop()
	r.restart()
	c := r.named("desk").subscribe(mine, 1)
	first := c.events[0].(Gap)
	r.publish(blanks(2)...)
	c.expect("gap 2", "[3]", "gap 1").do(AckGap{1, GapMark{first.Mark.Durable + 1, 9}}, AckGap{1, first.Mark}, Sync{1})
	r.crash()
	r.named("desk").subscribe(mine, 5).expect("gap 2", "[5]")
}

func TestAcknowledgingAnEarlierMessageLeavesTheGap(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxMessages: 1, DropOldest: true}))
	c := r.named("desk").subscribe(mine, 1)
	r.publish(blanks(3)...)
	c.expect("[1]", "gap 1").ack(1).drop()
	r.named("desk").do(Subscribe{Sub: 1, Call: mine, AcksGaps: true}).expect("subscribed desk.d", "gap 1", "[3]").do(Ack{1, at(3)})
	r.publish("{}")
	r.named("desk").subscribe(mine, 1).expect("gap 1", "[4]").ack(4)
	r.named("desk").subscribe(mine, 1).expect()
}

func TestGapPassesToAnotherMemberWhenTheFirstLeaves(t *testing.T) {
	r := newRig(t, defaults())
	a, b := r.named("a").subscribe(work, 1), r.named("b").subscribe(work, 1)
	r.publish(blanks(3)...)
	_, err := r.Purge(r.durable("work").ID)
	r.must(asError(err))
	b.do().expect("[2]")
	a.expect("[1]", "gap 3").drop()
	b.expect("gap 3")
}

func TestSubscriberLearnsThatItsDurableWasDeleted(t *testing.T) {
	deletions := map[LossCause]func(*rig, DurableID){
		LostToIdleness: func(r *rig, _ DurableID) { r.wait(time.Hour) },
		LostToDeletion: func(r *rig, id DurableID) { r.must(asError(r.DeleteDurable(id))) },
	}
	for cause, remove := range deletions {
		for name, call := range map[string]Call{"desk.d": mine, "work": work, "prices": prices} {
			r := newRig(t, withPolicy(Policy{IdleTTL: time.Hour}))
			r.named("desk").subscribe(call, 1).drop()
			r.publish(keyed(1, 2, 3)...)
			remove(r, r.durable(name).ID)
			equal(t, "counted", r.Counters().Lost[cause], 3)
			for range 2 {
				r.restart()
				c := r.named("desk").subscribe(call, 1)
				equal(t, "first event", describeEvent(c.events[0]), "gap 3 after a deletion")
			}
			c := r.named("desk").subscribe(call, 1)
			c.do(AckGap{1, c.events[0].(Gap).Mark})
			equal(t, "gaps", slices.ContainsFunc(r.named("desk").subscribe(call, 1).events, isGap), false)
			equal(t, "tombstones", r.tombstoneCount, 0)
		}
	}
}

func isGap(e Event) bool {
	_, is := e.(Gap)
	return is
}

func TestTombstonesGoWithTheirName(t *testing.T) {
	r := newRig(t, withPolicy(Policy{IdleTTL: time.Hour}))
	r.named("desk").subscribe(mine, 1).drop()
	r.wait(time.Hour)
	r.checkpoint()
	equal(t, "tombstones", r.tombstoneCount, 1)
	r.must(asError(r.DeleteName("desk")))
	r.restart()
	equal(t, "tombstones", r.tombstoneCount, 0)
	r.named("desk").subscribe(mine, 1).expect()
}

func TestDropsAreCountedAndLoggedInSums(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxMessages: 1, DropOldest: true}))
	r.named("desk").subscribe(mine, 1).drop()
	for range 6 {
		r.publish("{}", "{}")
		r.wait(time.Second)
	}
	r.wait(logLossesEvery)
	equal(t, "counted", r.Counters().Lost[LostToOverflow], 11)
	contains(t, r.logged.String(), "durable=desk.d messages=1 cause=drop_oldest", "durable=desk.d messages=10 cause=drop_oldest")
}

func TestExpiryOfScatteredBacklogsMakesASmallBatch(t *testing.T) {
	const durables = 40
	r := newRig(t, withPolicy(Policy{MessageTTL: time.Minute}))
	c := r.named("desk")
	for i := range durables {
		c.subscribe(Call{Durable: fmt.Sprint(i), Matcher: `{"a":1}`}, 1)
	}
	c.drop()
	for range 2 { // each fits one slice
		r.publish(slices.Repeat([]string{`{"a":1}`, "{}"}, 2500)...)
	}
	r.wait(time.Hour)
	equal(t, "dropped", r.Counters().Lost[LostToExpiry], durables*5000)
	if size := len(r.log[len(r.log)-1].Records); size > 20*durables {
		t.Fatalf("the batch has %d bytes of records", size)
	}
}

func TestStandardDurableBesideASharedOneDrawsAWarning(t *testing.T) {
	r := newRig(t, defaults())
	r.named("a").subscribe(work, 1)
	c := r.named("b").try(Call{Durable: "work"}, 1)
	contains(t, c.events[0].(Subscribed).Warning, `"b.work"`, "shared")
	equal(t, "another's warning", c.skip().try(mine, 1).events[0].(Subscribed).Warning, "")
}

func TestSubscribeCanRefuseToCreateOrOwn(t *testing.T) {
	r := newRig(t, defaults())
	r.named("").do(Subscribe{Sub: 1, Call: work, MustExist: true}, Subscribe{Sub: 2, Call: mine, NotOwned: true}, Subscribe{Sub: 3, Call: work, NotOwned: true}).
		expect("refused: durable deleted", "refused: name required", "subscribed work")
}

func TestTimesRecoverFromAForwardJumpOfTheClock(t *testing.T) {
	r := newRig(t, defaults())
	stamp := func(step time.Duration) time.Duration {
		r.wait(step)
		r.publish("{}")
		return time.UnixMicro(r.log[len(r.log)-1].Time).Sub(r.time)
	}
	stamp(24 * time.Hour)
	r.restart()
	equal(t, "ahead after a large step back", stamp(-24*time.Hour), 0)
	equal(t, "ahead after a small step back", stamp(-time.Second), time.Second)
}

func TestOthersLearnWhatAnUnsubscribeHasCostThem(t *testing.T) {
	for want, call := range map[string]Call{"gap 2 after a deletion": work, "gap 2": auditor} {
		for _, next := range []string{"worker", "cleaner"} {
			r := newRig(t, withStatic(Static{Type: api.Shared}))
			r.named("worker").subscribe(call, 1).drop()
			r.publish("{}", "{}")
			r.named("cleaner").do(Unsubscribe{Op: 1, Durable: call.Durable, Type: call.Type}).expect("done 1")
			c := r.named(next).subscribe(call, 1)
			if next == "cleaner" {
				c.expect()
			} else {
				c.expect(want)
			}
		}
	}
}

func TestDeletedNameLearnsWhatItsDurablesHeld(t *testing.T) {
	r := newRig(t, defaults())
	r.named("desk").subscribe(mine, 1).drop()
	r.publish("{}", "{}")
	r.must(asError(r.DeleteName("desk")))
	r.restart()
	r.named("desk").subscribe(mine, 1).expect("gap 2 after a deletion")
}

func TestStaticDurableReportsThatItWasNotConfigured(t *testing.T) {
	for name, purge := range map[string]bool{"empty": true, "with a backlog": false} {
		t.Run(name, func(t *testing.T) {
			settings := withStatic(Static{Type: api.Standard})
			r, want := newRig(t, settings), []string{"gap 0 after a deletion", "[1 3]"}
			r.publish("{}")
			if purge {
				_, err := r.Purge(r.durable("audit").ID)
				r.must(asError(err))
				want = []string{"gap 1 after a deletion", "[3]"}
			}
			r.configure(func(s *Settings) { s.Durables = nil })
			r.publish("{}")
			r.restart()
			r.configure(func(s *Settings) { s.Durables = settings.Durables })
			r.publish("{}")
			r.named("desk").subscribe(auditor, 5).expect(want...)
		})
	}
}
