package channel

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/match"
)

func durableRig(t *testing.T) *rig { return newRig(t, DefaultSettings(Persistent)) }

// bothRestarts runs a test with a restart from the log, and with one from a checkpoint.
func bothRestarts(t *testing.T, test func(t *testing.T, r *rig, restart func())) {
	t.Run("log", func(t *testing.T) { r := durableRig(t); test(t, r, r.crash) })
	t.Run("checkpoint", func(t *testing.T) { r := durableRig(t); test(t, r, r.restart) })
}

func numberedAs(f FilterRequest, identifier uint32) FilterRequest {
	f.Identifier = identifier
	return f
}

func TestOverlappingFiltersGiveOneCopyAtTheHighestGuarantee(t *testing.T) {
	for _, others := range []int{0, 20} { // with many, the table uses its index
		r := durableRig(t)
		r.lasting("first").add(on("a/#", AtMostOnce), on("a/+", AtMostOnce)) // so that those below are in groups
		for _, c := range []*topicClient{r.lasting("lasting"), r.passing("passing")} {
			for i := range others {
				c.add(on(fmt.Sprint("other/", i), ExactlyOnce))
			}
			c.add(numberedAs(on("a/#", AtMostOnce), 7), numberedAs(on("a/+", ExactlyOnce), 3), on("+/b", AtLeastOnce))
			r.post("a/b=1", "a/b/c=2", "x/b=3", "y=4", "$sys/b=5")
			r.publishBlock(onTopics(message.Envelope{Traits: message.AtLeastOnce}, "a/b=6"))
			r.publish(`{"_dest":"a/json"}`, `{"_dest":"a/not+valid"}`, `{}`)
			c.expect("1 a/b=1 2 [3 7]", "2 a/b/c=2 0 [7]", "3 x/b=3 1", "4 a/b=6 1 [3 7]", `5 a/json={"_dest":"a/json"} 2 [3 7]`)
		}
	}
}

func TestFilterOptions(t *testing.T) {
	r := durableRig(t)
	own, keep, narrow := on("own", AtLeastOnce), on("keep", AtLeastOnce), on("n/+", AtLeastOnce)
	own.NoLocal, keep.KeepRetain, narrow.Matcher = true, true, `{"v":{"$gt":1}}`
	c := r.lasting("c").add(own, keep, narrow, on("plain", AtLeastOnce))
	c.do(PublishOp(0, onTopics(message.Envelope{}, "own=mine"))).expect("stored 0+1", "1 not sent")
	r.postRetained("own=theirs", "keep=k", "plain=p", `n/a={"v":1}`, `n/b={"v":2}`)
	c.expect("2 own=theirs 1", "3 keep=k 1 retained", "4 plain=p 1", `5 n/b={"v":2} 1`)
	c.add(narrow).expect("6 not sent", `7 n/b={"v":2} 1 retained`)
	c.do(AddFilters{Filters: []FilterRequest{on("a/#/b", AtMostOnce)}}).expect("refused: bad matcher")
}

func TestResendKeepsItsIDAndGuarantee(t *testing.T) {
	bothRestarts(t, func(t *testing.T, r *rig, restart func()) {
		r.postRetained("a/old=0")
		c := r.lasting("c").add(on("a/#", ExactlyOnce), on("b", AtLeastOnce), on("zero", AtMostOnce))
		r.post("a/x=1", "b=2", "a/y=3", "zero=4", "b=5")
		c.expect("1 a/old=0 2 retained", "2 a/x=1 2", "3 b=2 1", "4 a/y=3 2", "5 zero=4 0", "6 b=5 1")
		c.complete(3).do(ConfirmDeliveries{ids(2)}).expect("confirmed [2]")
		c.add(FilterRequest{on("a/#", AtMostOnce).Filter, RetainedNever}).do(RemoveFilters{Names: []string{"b", "none"}}).expect("removed [true false]")
		r.postRetained("a/old=")
		c.expect("7 a/old= 0")
		restart()
		r.post("b=6", "a/z=7")
		c = r.lasting("c")
		equal(t, "resumed", c.opened.Resumed, true)
		c.expect("confirmed [2]", "1 a/old=0 2 retained again", "4 a/y=3 2 again", "5 not sent", "6 b=5 1 again", "7 not sent", "8 a/z=7 0")
		c.complete(1, 2, 4, 5, 6, 7, 8)
		equal(t, "backlog", r.durable("c.$session").Backlog, 0)
		equal(t, "past filters", len(r.topics.sessions["c"].past), 0)
		equal(t, "kept", r.kept(r.head).Len(), 0)
	})
}

func TestWindowCountsUntilCompletion(t *testing.T) {
	r := durableRig(t)
	c := r.openAs(Logon{Name: "c", Window: 2}, OpenTopicSession{Expiry: Forever}).add(on("a", ExactlyOnce))
	r.post("a=1", "a=2", "a=3", "a=4")
	c.expect("1 a=1 2", "2 a=2 2").complete(3).expect()
	c.do(ConfirmDeliveries{ids(1)}).expect("confirmed [1]")
	batches := len(r.log)
	c.complete(1).expect("3 a=3 2")
	equal(t, "syncs for a message that was numbered ahead", len(r.log)-batches, 0)
	c.drop()
	r.lasting("c").expect("2 a=2 2 again", "3 a=3 2 again", "4 a=4 2")
}

func TestIDsWrapAndWaitForTheOldest(t *testing.T) {
	r := durableRig(t)
	c := r.lasting("c").add(on("a", AtLeastOnce))
	r.post(slices.Repeat([]string{"a=x"}, StreamIDs-1)...)
	r.post("a=last", "a=wrapped")
	c.skip().do(CompleteDeliveries{IDRuns{{2, StreamIDs - 2}}}).expect(fmt.Sprint(StreamIDs, " a=last 1"))
	c.complete(1).expect("1 a=wrapped 1")
	c.complete(StreamIDs, 1)
	equal(t, "backlog", r.durable("c.$session").Backlog, 0)
}

func TestDroppedMessageThatTheClientMayHaveIsConfirmed(t *testing.T) {
	bothRestarts(t, func(_ *testing.T, r *rig, restart func()) {
		c := r.lasting("c").add(on("a", ExactlyOnce))
		r.post("a=1")
		c.drop()
		r.post("a=2")
		_, err := r.Purge(r.durable("c.$session").ID)
		r.must(asError(err))
		r.post("a=3")
		restart()
		r.lasting("c").expect("confirmed [1]", "2 a=3 2")
	})
}

func TestSkippedMessageGivesUpItsID(t *testing.T) {
	r := durableRig(t)
	for _, c := range []*topicClient{r.openAs(Logon{Name: "a", Window: 1}, OpenTopicSession{}), r.openAs(Logon{Name: "b", Window: 1}, OpenTopicSession{Expiry: Forever})} {
		c.add(on("a", ExactlyOnce))
		r.post("a=1", "a=2")
		c.expect("1 a=1 2").do(Skipped{Sub: StreamSub, Positions: at(r.head - 2)}).expect("2 a=2 2").drop()
	}
	equal(t, "backlog", r.durable("b.$session").Backlog, 1)
}

func TestPublishOnce(t *testing.T) {
	bothRestarts(t, func(t *testing.T, r *rig, restart func()) {
		publish := func(first ExchangeID, count int) Command {
			return PublishOnce{PublishOp(0, onTopics(message.Envelope{}, slices.Repeat([]string{"a=x"}, count)...)), first}
		}
		r.lasting("c").do(publish(5, 3)).expect("stored 0+3").do(ReleaseIDs{ids(5)})
		restart()
		c := r.lasting("c").do(publish(5, 5)).expect("stored 0+1", "duplicate 0+2", "stored 0+2")
		released := c.do(ReleaseIDs{ids(6, 20)}).seen[0].(IDsReleased)
		equal(t, "in use", fmt.Sprint(released.WasInUse(6), released.WasInUse(20)), "true false")
		c.skip().drop()
		r.passing("c").do(publish(7, 1), publish(7, 1)).expect("stored 0+1", "duplicate 0+1").do(publish(65535, 2)).expect("closed: protocol error")
		equal(t, "stored", r.Stats().Stored, 7)
	})
}

func TestRefusedPublishLeavesItsIDFree(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxMessages: 2}))
	reader := r.lasting("reader").add(on("a/#", AtLeastOnce), on("a/+", AtLeastOnce))
	r.post("other=1", "other=2", "other=3")
	three := PublishOnce{PublishOp(0, onTopics(message.Envelope{}, "a/b=1", "a/b=2", "a/b=3")), 1}
	c := r.lasting("c").do(three).expect("stored 0+2", "refused 0: full")
	reader.complete(1, 2)
	c.do(three).expect("duplicate 0+2", "stored 0+1")
}

func TestCleanStartLeavesTheNamesOtherState(t *testing.T) {
	r := durableRig(t)
	r.named("c").subscribe(mine, 1).do(PublishSeq(1, block("{}")))
	r.lasting("c").add(on("a", AtLeastOnce)).drop()
	r.post("a=1")
	c := r.passing("c").expect()
	equal(t, "resumed", c.opened.Resumed, false)
	c.drop()
	equal(t, "durables", r.Stats().Durables, 1)
	equal(t, "backlog", r.durable("c.d").Backlog, 2)
	equal(t, "last number", r.named("c").welcome.LastSeq, 1)
}

func TestSessionExpiry(t *testing.T) {
	bothRestarts(t, func(t *testing.T, r *rig, restart func()) {
		minute, zero := time.Minute, time.Duration(0)
		r.lasting("short").add(on("a", AtLeastOnce)).do(CloseTopicSession{Expiry: &minute}).drop()
		r.lasting("ended").add(on("a", AtLeastOnce)).do(CloseTopicSession{Expiry: &zero}).drop()
		r.openAs(Logon{Name: "connected"}, OpenTopicSession{Expiry: 2 * time.Minute}).add(on("a", AtLeastOnce))
		r.lasting("resumed").add(on("a", AtLeastOnce))
		equal(t, "resumed", r.openAs(Logon{Name: "resumed"}, OpenTopicSession{}).opened.Resumed, true)
		r.passing("passing").add(on("a", AtLeastOnce))
		restart()
		for _, left := range []int{2, 1, 0} {
			r.wait(59 * time.Second)
			equal(t, "sessions", r.TopicStats().Sessions, left)
			equal(t, "durables", r.Stats().Durables, left)
			r.wait(time.Second)
		}
		r.checkpoint()
		for key := range r.saved {
			if key[0] != prefixTotals && key[0] != prefixDisconnect {
				t.Errorf("the store still has %q", key)
			}
		}
		equal(t, "filters in the index", r.selective.Len()+len(r.topics.groups), 0)
	})
}

func TestPassingSessionNeedsNoSync(t *testing.T) {
	r := durableRig(t)
	r.postRetained("a=1")
	c := r.passing("c")
	batches := len(r.log)
	c.add(on("a", ExactlyOnce)).do(ConfirmDeliveries{ids(1)}).expect("1 a=1 2 retained", "confirmed [1]").complete(1).drop()
	equal(t, "batches", len(r.log)-batches, 0)
}

func TestTopicSessionWithoutPersistence(t *testing.T) {
	r := newRig(t, DefaultSettings(None))
	c := r.lasting("c").add(on("#", ExactlyOnce))
	equal(t, "expiry", c.opened.Expiry, 0)
	r.openAs(Logon{Name: "d"}, OpenTopicSession{Will: willOf("w=gone", time.Hour)}).drop()
	c.expect("1 w=gone 2").do(AddFilters{Filters: []FilterRequest{inGroup("g", "a")}}).expect("refused: channel has no persistence").drop()
	equal(t, "left over", r.TopicStats().Sessions+len(r.unsaved.names)+len(r.unsaved.topics.sessions)+len(r.private), 0)
}

func TestSessionBelongsToItsUser(t *testing.T) {
	r := durableRig(t)
	r.openAs(Logon{Name: "c", Identity: Identity{User: "ann"}}, OpenTopicSession{Expiry: Forever}).drop()
	r.dial(Logon{Name: "c", Identity: Identity{User: "bob"}}).expect("closed: " + fault.NameOwned.Error())
}

func TestSessionWhoseDurableWasDeletedIsNotResumed(t *testing.T) {
	bothRestarts(t, func(t *testing.T, r *rig, restart func()) {
		c := r.lasting("c").add(on("a", AtLeastOnce))
		r.post("a=1")
		r.must(asError(r.DeleteDurable(r.durable("c.$session").ID)))
		c.do().expect("1 a=1 1", "ended: durable deleted").complete(1)
		restart()
		c = r.lasting("c")
		equal(t, "resumed", c.opened.Resumed, false)
		c.add(on("a", AtLeastOnce))
		r.post("a=2")
		c.expect("1 a=2 1")
		r.must(asError(r.DeleteName("c")))
		equal(t, "sessions", r.TopicStats().Sessions+r.selective.Len(), 0)
	})
}

func TestTemporaryDurableLastsWhileASessionHasItsFilter(t *testing.T) {
	bothRestarts(t, func(t *testing.T, r *rig, restart func()) {
		jobs := inGroup("g", "jobs/+")
		r.lasting("a").add(jobs).expect("joined 2 1").add(jobs).expect("joined 2 1").drop()
		r.passing("b").add(jobs, inGroup("alone", "jobs/+"))
		restart()
		r.wait(time.Second)
		r.post("jobs/1=x", "other=y")
		equal(t, "durables", r.Stats().Durables, 1)
		a := r.lasting("a").expect("[1]")
		equal(t, "joined", fmt.Sprint(a.opened.Joined[0].Sub, a.opened.Joined[0].Name), "2g:jobs/+")
		b := r.passing("b").add(jobs).skip()
		a.do(RemoveFilters{Names: []string{jobs.Name}}).expect("left", "removed [true]")
		b.expect("[1] try 2").drop()
		equal(t, "durables", r.Stats().Durables, 0)
	})
}

func TestWill(t *testing.T) {
	bothRestarts(t, func(_ *testing.T, r *rig, restart func()) {
		open := func(name string, expiry, delay time.Duration) *topicClient {
			return r.openAs(Logon{Name: name}, OpenTopicSession{Expiry: expiry, Will: willOf("w="+name, delay)})
		}
		watcher := r.lasting("watcher").add(on("w", AtLeastOnce))
		open("orderly", Forever, 0).do(CloseTopicSession{}).drop()
		open("asks", Forever, 0).do(CloseTopicSession{KeepWill: true}).drop()
		open("passing", 0, time.Hour).drop()
		open("replaced", Forever, 0)
		r.lasting("replaced")
		open("cleaned", Forever, time.Hour).drop()
		r.passing("cleaned")
		watcher.expect("1 w=asks 1", "2 w=passing 1", "3 w=replaced 1", "4 w=cleaned 1").complete(1, 2, 3, 4)

		open("crashed", 0, 0)
		open("back at once", 0, 0)
		open("returns", Forever, time.Minute)
		open("late", Forever, time.Minute).drop()
		open("expires", 2*time.Minute, time.Hour)
		restart()
		watcher = r.lasting("watcher")
		r.wait(returnGrace - time.Second)
		r.passing("back at once")
		watcher.expect()
		r.wait(time.Minute - returnGrace)
		r.lasting("returns")
		watcher.expect("5 w=crashed 1")
		r.wait(time.Second)
		watcher.expect("6 w=late 1")
		r.wait(time.Minute)
		watcher.expect("7 w=expires 1").complete(5, 6, 7)
		r.flush()
		restart()
		r.wait(2 * time.Hour)
		r.lasting("watcher").expect()
	})
}

func TestWillWaitsForAClientThatTheServerSentAway(t *testing.T) {
	bothRestarts(t, func(_ *testing.T, r *rig, restart func()) {
		r.lasting("watcher").add(on("w", AtLeastOnce))
		for _, name := range []string{"returns", "gone"} {
			r.openAs(Logon{Name: name}, OpenTopicSession{Will: willOf("w="+name, 0)})
		}
		r.LogoffAll(fault.New(fault.Unavailable, "the server is stopping"))
		r.flush()
		restart()
		watcher := r.lasting("watcher")
		equal(t, "resumed", r.openAs(Logon{Name: "returns"}, OpenTopicSession{}).opened.Resumed, false)
		watcher.expect()
		r.wait(returnGrace)
		watcher.expect("1 w=gone 1")
	})
}

func TestWillNeedsTheRightToPublish(t *testing.T) {
	r := durableRig(t)
	ann := Logon{Name: "c", Identity: Identity{User: "ann"}}
	c := r.openAs(ann, OpenTopicSession{Will: willOf("w=x", 0)})
	r.configure(func(s *Settings) { s.Publish = Groups{} })
	c.drop()
	equal(t, "stored", r.Stats().Stored, 0)
	r.openAs(ann, OpenTopicSession{Will: willOf("w=x", 0)}).expect("closed: forbidden")
}

func TestCheckpointHasASessionAsItWasAtItsStart(t *testing.T) {
	r := durableRig(t)
	c := r.lasting("c").add(on("a", AtLeastOnce))
	ends := r.lasting("ends").add(on("a", AtLeastOnce))
	r.post("a=1")
	r.flush()
	cp := r.Checkpoint()
	r.post("a=2")
	c.complete(1)
	ends.drop()
	r.passing("ends")
	r.Complete(NeverYield)
	cp.Write(r.saved)
	r.Saved()
	r.checkRebuild()
	r.crash()
	r.lasting("c").expect("2 a=2 1 again")
}

func TestNewEpochHasClientsForgetEveryID(t *testing.T) {
	bothRestarts(t, func(_ *testing.T, r *rig, restart func()) {
		all := fmt.Sprint("confirmed ", IDRuns{{1, StreamIDs}}.list())
		r.lasting("exact").add(on("a", ExactlyOnce)).drop()
		r.lasting("other").add(on("b", AtLeastOnce)).drop()
		r.Recover(7, nil)
		r.post("a=new")
		restart()
		r.lasting("exact").expect(all, "1 a=new 2").drop()
		// The answers to that must not complete the new message.
		r.lasting("exact").expect(all, "1 a=new 2 again").do(CompleteConfirmed{IDRuns{{1, StreamIDs}}}).drop()
		r.lasting("exact").expect("1 a=new 2 again")
		r.lasting("other").expect().add(on("b", ExactlyOnce)).expect(all)
	})
}

func TestOversizedMessagesAreCountedAsLost(t *testing.T) {
	r := durableRig(t)
	clients := []*topicClient{r.lasting("lasting"), r.passing("passing")}
	for _, c := range clients {
		c.add(on("a", AtLeastOnce))
	}
	r.post("a=large", "a=small")
	for _, c := range clients {
		c.skip().do(DropOversized{ids(1)}).drop()
	}
	equal(t, "lost", r.counters.Lost[LostToSize], 2)
	equal(t, "dropped", r.durable("lasting.$session").Dropped, 1)
	r.lasting("lasting").expect("2 a=small 1 again")
}

func TestAGroupThatHasDeadLettersStaysForThem(t *testing.T) {
	bothRestarts(t, func(t *testing.T, r *rig, restart func()) {
		group := inGroup("g", "jobs")
		c := r.passing("worker").add(group)
		r.post("jobs=bad", "jobs=unhandled")
		c.do(Reject{Sub: 2, Positions: at(1), Reason: "no"}).drop()
		r.post("jobs=unwanted")
		restart()
		check := func(backlog int, retired bool) {
			t.Helper()
			d := r.durable(group.Durable)
			equal(t, "the durable", fmt.Sprint(d.Backlog, d.Dead, d.Retired), fmt.Sprint(backlog, 1, retired))
		}
		check(0, true)
		c = r.passing("worker").add(group)
		r.post("jobs=next")
		check(1, false)
		c.drop()
		check(0, true)
		_, err := r.Discard(r.durable(group.Durable).ID, at(1))
		r.must(asError(err))
		equal(t, "durables", len(r.byID), 0)
	})
}

func TestAGroupLeavesADurableThatItDidNotMake(t *testing.T) {
	r := durableRig(t)
	group := inGroup("g", "jobs")
	r.named("maker").do(Subscribe{Sub: 1, Call: group.call(match.Topic("jobs"))}).drop()
	r.post("jobs=1")
	r.passing("worker").add(group).add(group).drop()
	equal(t, "backlog", r.durable(group.Durable).Backlog, 1)
}

func TestNewEpochForgetsTheIDsInUse(t *testing.T) {
	r := durableRig(t)
	publish := PublishOnce{PublishOp(0, block("{}")), 1}
	r.lasting("c").do(publish).drop()
	r.Recover(7, nil)
	r.lasting("c").do(publish).expect("stored 0+1")
}
