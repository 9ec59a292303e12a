package channel

import (
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

func TestDurableCollectsFromItsCreationWhileNobodyIsThere(t *testing.T) {
	r := newRig(t, defaults())
	r.publish(`{"a":1}`)
	r.named("desk").subscribe(mine.matching(`{"a":1}`), 10).subscribe(Call{Durable: "all"}, 10)
	r.crash()
	r.publish(`{"a":1}`, `{"a":2}`)
	r.restart()
	r.publish(`{"a":1}`)
	r.named("desk").subscribe(mine, 10).expect("[2 4]").subscribe(Call{Durable: "all"}, 10).expect("[2 3 4]")
}

func TestStaticDurableCollectsOnceConfigured(t *testing.T) {
	r := newRig(t, withStatic(Static{Type: api.Standard, Match: matcher(`{"a":1}`)}))
	r.publish(`{"a":1}`, `{"a":2}`)
	r.named("desk").try(Call{Durable: "auditor"}, 10).expect("subscribed audit", "[1]")
}

func TestMapAndStaticDurablesThatDoNotMeetDrawWarnings(t *testing.T) {
	settings := withStatic(Static{Type: api.Standard})
	settings.StaticNames["auditor"] = "adit"
	r := newRig(t, settings)
	contains(t, r.logged.String(), "leads to no static durable", "no map entry leads to this static durable")
	r.named("desk").try(Call{Durable: "auditor"}, 1).expect("subscribed desk.auditor")
}

func TestFullNamesThatReadTheSameAreDifferentDurables(t *testing.T) {
	r := newRig(t, defaults())
	clients := []*client{
		r.named("a.b").try(Call{Durable: "c"}, 1), r.named("a").try(Call{Durable: "b.c"}, 1),
		r.named("x").try(Call{Durable: "a.b.c", Type: api.Shared}, 1),
	}
	r.publish("{}")
	for _, c := range clients {
		c.expect("subscribed a.b.c", "[1]")
	}
}

func TestFullNameMayHave256Bytes(t *testing.T) {
	c := newRig(t, defaults()).named("desk").subscribe(Call{Durable: strings.Repeat("d", 251)}, 1)
	c.try(Call{Durable: strings.Repeat("d", 252)}, 1).expect("refused: limit exceeded")
	c.subscribe(Call{Durable: strings.Repeat("d", 256), Type: api.Shared}, 1)
}

func TestSecondSubscriberDisplacesTheFirstAndGetsWhatItHeld(t *testing.T) {
	r := newRig(t, withStatic(Static{Type: api.Standard}))
	r.publish(blanks(4)...)
	first := r.named("a").subscribe(Call{Durable: "auditor"}, 3).expect("[1 2 3]").ack(2).expect("[4]")
	r.named("b").subscribe(Call{Durable: "auditor"}, 10).expect("[1 3 4]")
	first.expect("ended: displaced")
}

func TestAcknowledgementsOutOfOrderAreKeptExactly(t *testing.T) {
	const count = 100_000
	r := newRig(t, defaults())
	c := r.named("desk").subscribe(mine, count)
	r.publish(blanks(count)...)
	var even message.Ranges
	for p := message.Position(2); p <= count; p += 2 {
		even = even.AddOne(p)
	}
	c.skip().do(Ack{1, even}, Sync{1}).expect("done 1")
	for _, restart := range []func(){r.crash, r.restart} {
		restart()
		again := r.named("desk").subscribe(mine, count).events[0].(Deliver).Positions
		equal(t, "owed", again.Len(), count/2)
		_, acknowledged := again.Remove(even)
		equal(t, "acknowledged, but delivered again", acknowledged.Len(), 0)
	}
}

func TestAcknowledgementsAreOnDiskOnceConfirmed(t *testing.T) {
	for name, confirm := range map[string]func(*client){
		"sync":   func(c *client) { c.do(Sync{1}) },
		"leave":  func(c *client) { c.do(Leave{Sub: 1}) },
		"logoff": (*client).drop,
		"tick":   func(c *client) { c.rig.wait(time.Millisecond) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, defaults())
			c := r.named("desk").subscribe(mine, 5)
			r.publish("{}", "{}")
			confirm(c.ack(1))
			r.crash()
			r.named("desk").subscribe(mine, 5).expect("[2]")
		})
	}
}

func TestLeavingWithNothingAcknowledgedCostsNoSync(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("desk").subscribe(mine, 5)
	batches := len(r.log)
	c.do(Sync{1}, Leave{Sub: 1}).expect("done 1", "left").drop()
	equal(t, "batches", len(r.log), batches)
}

func TestAcknowledgementFromAnEarlierConnectionCounts(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("desk").subscribe(mine, 2)
	r.publish(blanks(3)...)
	c.redial().skip().do(Subscribe{Sub: 1, Call: mine, Window: 10}, Ack{1, at(1, 9)}).expect("subscribed desk.d", "[2]", "[3]")
}

func TestWindowPauseAndRelease(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("desk").subscribe(mine, 2)
	r.publish(blanks(6)...)
	c.expect("[1 2]").do(SetWindow{1, 3}).expect("[3]")
	c.do(Pause{1}).ack(1).do(Release{Sub: 1, Positions: at(3)}).expect("paused")
	c.do(Resume{1}).expect("[3]", "[4]")
}

func TestSubscriptionsTakeTurnsAtTheSessionsWindow(t *testing.T) {
	r := newRig(t, defaults())
	c := r.connect(Logon{Name: "app", Window: 2}).subscribe(mine.matching(`{"a":1}`), 10).subscribe(Call{Durable: "e", Matcher: `{"a":2}`}, 10)
	r.publish(`{"a":1}`, `{"a":1}`, `{"a":1}`, `{"a":1}`, `{"a":2}`, `{"a":2}`, `{"a":2}`)
	c.expect("[1 2]").do(Ack{1, at(1, 2)}).expect("[5 6]").do(Ack{2, at(5, 6)}).expect("[3 4]")
}

func TestUnsubscribingDeletesAndClosingKeeps(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("desk").subscribe(mine, 1)
	r.publish("{}")
	c.do(Leave{Sub: 1}).expect("[1]", "left").subscribe(mine, 1).expect("[1]")
	r.checkpoint()
	c.do(Leave{Sub: 2, Delete: true}).expect("left")
	r.restart()
	equal(t, "durables", r.Stats().Durables, 0)
	c = r.named("desk").subscribe(mine, 1).expect()
	c.do(Unsubscribe{Op: 1, Durable: "d"}, Unsubscribe{Op: 2, Durable: "d"}).expect("ended: durable deleted", "done 1", "failed 2: not found")
}

func TestUnsubscribingEmptiesAStaticDurable(t *testing.T) {
	r := newRig(t, withStatic(Static{Type: api.Standard}))
	r.publish("{}")
	c := r.named("desk").do(Unsubscribe{Op: 1, Durable: "auditor"}).expect("done 1")
	r.publish("{}")
	c.subscribe(Call{Durable: "auditor"}, 5).expect("[2]")
}

func TestUnsubscribingLeavesADurableToItsOtherMembers(t *testing.T) {
	r := newRig(t, defaults())
	leaver := r.named("a").subscribe(work, 1)
	r.publish("{}")
	stayer := r.named("b").subscribe(work, 1)
	leaver.do(Leave{Sub: 1, Delete: true}).expect("[1]", "left: durable in use")
	stayer.expect("[1] try 2")
}

func TestCallMustAgreeWithTheDurable(t *testing.T) {
	r := newRig(t, defaults())
	holder := r.named("desk").subscribe(mine.matching(`{"a":1,"b":"é"}`), 1).subscribe(prices, 1).skip()
	refusal := holder.try(mine.matching(`{"a":2}`), 1).events[0].(Subscribed).Err
	contains(t, refusal.Reason, `{"a":1,"b":"é"}`, `{"a":2}`)
	holder.try(Call{Durable: "prices", Type: api.Shared}, 1).try(Call{Durable: "prices", Type: api.LastValue, Key: "other"}, 1)
	holder.expect("refused: durable differs", "refused: durable differs", "refused: durable differs")

	r.publish(`{"a":1,"b":"é"}`, `{"a":2}`)
	for _, same := range []string{"", "{}", `{ "b": "\u00e9", "a": 1.0 }`} {
		r.named("desk").subscribe(mine.matching(same), 5).expect("[1]")
	}
}

func TestConfigurationNeverDiscardsABacklog(t *testing.T) {
	audit := Static{Type: api.Standard, Match: matcher(`{"a":1}`)}
	r := newRig(t, withStatic(audit))
	r.publish(`{"a":1}`, `{"a":2}`)
	c := r.named("desk").subscribe(Call{Durable: "auditor"}, 5).expect("[1]")

	audit = Static{Type: api.Shared}
	r.configure(func(s *Settings) { s.Durables["audit"] = audit })
	c.expect("ended: durable deleted")
	r.publish(`{"a":2}`)

	r.configure(func(s *Settings) { s.Durables = nil })
	r.publish(`{"a":1}`)
	r.restart()
	equal(t, "retired", r.durable("audit").Retired, true)

	contains(t, r.CheckSettings(withStatic(Static{Type: api.LastValue, Key: "k"})).Error(), "purge it while it has its old settings")
	r.configure(func(s *Settings) { s.Durables = map[string]Static{"audit": audit} })
	r.publish("{}")
	r.named("desk").subscribe(Call{Durable: "auditor"}, 5).expect("gap 0 after a deletion", "[1 3 5]").ack(1, 3, 5)

	r.configure(func(s *Settings) { s.Durables = nil })
	equal(t, "durables, once the retired one is empty", r.Stats().Durables, 0)
}

func TestDurableOutlivesItsTemplate(t *testing.T) {
	r := newRig(t, defaults())
	r.named("desk").subscribe(mine, 1).subscribe(work, 1)
	r.rules.Templates = nil
	r.restart()
	r.publish("{}")
	r.named("desk").subscribe(mine, 1).expect("[1]").subscribe(work, 1).expect("[1]").try(Call{Durable: "new"}, 1).expect("refused: unknown durable")
}

func TestByDefaultNothingExpires(t *testing.T) {
	r := newRig(t, defaults())
	r.named("desk").subscribe(mine, 1).drop()
	r.publish("{}")
	r.wait(10 * 365 * 24 * time.Hour)
	r.named("desk").subscribe(mine, 1).expect("[1]")
}

func TestExpiredMessagesAreCountedAndAnnounced(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MessageTTL: time.Minute}))
	holder := r.named("holder").subscribe(mine, 1)
	r.named("away").subscribe(mine, 1).drop()
	r.publish("{}", "{}")
	r.wait(40 * time.Second)
	r.publish("{}")
	r.wait(40 * time.Second)
	holder.expect("[1]", "gap 1").ack(1).expect("[3]")
	r.restart()
	equal(t, "dropped", r.durable("away.d").Dropped, 2)
	r.named("away").subscribe(mine, 5).expect("gap 2", "[3]").ack(3)
	r.named("away").subscribe(mine, 5).expect()
}

func TestIdleDurableExpiresByUptime(t *testing.T) {
	r := newRig(t, withPolicy(Policy{IdleTTL: time.Hour}))
	r.named("desk").subscribe(mine, 1)
	r.wait(5 * time.Hour)
	r.time = r.time.Add(5 * time.Hour) // the server is down
	r.crash()
	r.wait(59 * time.Minute)
	equal(t, "durables", r.Stats().Durables, 1)
	r.wait(time.Minute)
	equal(t, "durables", r.Stats().Durables, 0)
}

func TestFullDurableRefusesOnlyWhatItWouldCollect(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxMessages: 2}))
	c := r.named("desk").subscribe(mine.matching(`{"a":1}`), 1)
	publisher := r.named("p").do(PublishOp(1, block(`{"a":1}`, `{"a":1}`, `{"a":1}`, `{"a":2}`)))
	contains(t, publisher.events[1].(Published).Err.Reason, `"desk.d"`, "max_messages")
	publisher.expect("stored 1+2", "refused 3: full", "stored 4+1")
	c.ack(1)
	publisher.do(PublishOp(5, block(`{"a":1}`))).expect("stored 5+1")
}

func TestFullDurableDropsItsOldest(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxMessages: 2, DropOldest: true}))
	c := r.named("desk").subscribe(mine, 1)
	r.named("away").subscribe(mine.matching(`{"a":false}`), 1).drop()
	r.publish(blanks(5)...)
	c.expect("[1]", "gap 2").ack(1).expect("[4]")
	r.crash()
	r.named("away").subscribe(mine, 5).expect("gap 3", "[4 5]")
}

func TestEMSCallWithoutANameFindsItsBacklogByMeaning(t *testing.T) {
	r := newRig(t, DefaultSettings(EMS))
	r.named("app").subscribe(Call{Matcher: `{"_dest":"fills"}`}, 5)
	r.publish(`{"_dest":"TOPIC:fills"}`, `{"_dest":"other"}`, `{"_dest":"fills"}`)
	r.restart()
	r.named("app").subscribe(Call{Matcher: `{ "_dest": "TOPIC:fills" }`}, 5).expect("[1 3]").
		do(PublishOp(1, block(`{"_dest":"QUEUE:q"}`))).expect("refused 1: not supported")
}

func TestOnlyOwedMessagesAreKept(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("desk").subscribe(mine.matching(`{"a":1}`), 5)
	r.publish(`{"a":1}`, "{}", `{"a":1}`, `{"a":1}`)
	c.ack(3)
	equal(t, "kept", describeEvent(Deliver{Positions: r.kept(5).Within(message.Range{To: 5})}), "[1 4]")
}

func TestUnreadableMessageStopsDeliveryAndStaysOwed(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("desk").subscribe(mine, 5)
	r.publish("{}", "{}")
	c.do(Missing{Sub: 1, Positions: at(1)}).expect("[1 2]", "ended: data damaged")
	r.Recover(2, at(1))
	c.subscribe(mine, 5).expect("gap 1", "[2]")
}

func TestARestoreDoesNotGiveALostDurablesIDToAnother(t *testing.T) {
	idAfter := func(restore func(*rig)) DurableID {
		r := newRig(t, defaults())
		restore(r)
		r.named("desk").subscribe(mine, 1)
		return r.durable("desk.d").ID
	}
	lost := idAfter(func(*rig) {})
	first, second := idAfter(func(r *rig) { r.Recover(2, nil) }), idAfter(func(r *rig) { r.Recover(3, nil) })
	if first == lost || second == lost || first == second {
		t.Errorf("the ids are %d, %d and %d", lost, first, second)
	}
}
