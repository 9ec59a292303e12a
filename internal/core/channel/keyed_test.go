package channel

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

var perKey = Call{Durable: "orders", Type: api.Shared, Key: "k"}

// serial subscribes with the promise to handle messages one at a time.
func (c *client) serial(call Call, window int) *client {
	c.rig.t.Helper()
	c.lastSub++
	c.do(Subscribe{Sub: c.lastSub, Call: call, Window: window, Serial: true})
	c.rig.must(asError(c.events[0].(Subscribed).Err))
	c.events = c.events[1:]
	return c
}

func TestOneMessageOfAKeyIsOutAtATime(t *testing.T) {
	r := newRig(t, defaults())
	a, b := r.named("a").subscribe(perKey, 9), r.named("b").subscribe(perKey, 9)
	r.publish(append(keyed(1, 1, 2, 1, 2), "{}", "{}")...)
	a.expect("[1 3]")
	b.expect("[6 7]").ack(6, 7).expect()
	a.ack(1).expect("[2]").ack(2, 3)
	b.expect("[4]")
	a.expect("[5]")
}

func TestKeyMayBeATopicOrAHeader(t *testing.T) {
	for field, envelope := range map[string]func(string) message.Envelope{
		"_dest": func(v string) message.Envelope { return message.Envelope{Topic: v} },
		"$headers.account": func(v string) message.Envelope {
			return message.Envelope{Headers: message.Headers{}.Append("account", v)}
		},
	} {
		r := newRig(t, defaults())
		c := r.named("a").subscribe(Call{Durable: "orders", Type: api.Shared, Key: field}, 9)
		var messages message.Block
		for _, v := range []string{"x", "x", "y"} {
			messages = messages.AppendEnveloped(new(envelope(v)), []byte("bytes"))
		}
		r.named("b").do(PublishSeq(1, messages))
		c.expect("[1 3]").ack(1).expect("[2]")
	}
}

func TestKeyWaitsForItsRetryWhileOthersGoOn(t *testing.T) {
	for name, restart := range map[string]func(*rig){"log": (*rig).crash, "checkpoint": (*rig).restart} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, defaults())
			c := r.named("a").subscribe(perKey, 1)
			r.publish(keyed(1, 1, 2, 1, 3)...)
			c.expect("[1]").do(Release{Sub: 1, Positions: at(1), Delay: new(time.Hour)}).expect("[3]").ack(3).expect("[5]")
			restart(r)
			unread, _, _ := r.StuckKeys(r.durable("orders").ID, 9, NeverYield)
			equal(t, "stuck keys with no member", fmt.Sprint(r.durable("orders").StuckKeys, " ", unread[0].Key), "1 1")
			c = r.named("a").subscribe(perKey, 9).expect("[5] try 2").ack(5).expect()
			stuck, _, _ := r.StuckKeys(r.durable("orders").ID, 9, NeverYield)
			equal(t, "stuck", fmt.Sprint(stuck), fmt.Sprint([]StuckKey{{Key: "1", Position: 1, Deliveries: 1, Behind: 2, Due: r.time.Add(time.Hour)}}))
			r.wait(time.Hour)
			c.expect("[1] try 2")
			stuck, _, _ = r.StuckKeys(r.durable("orders").ID, 9, NeverYield)
			equal(t, "holder", stuck[0].Holder, "a")
			c.ack(1).expect("[2]").ack(2).expect("[4]")
			equal(t, "stuck keys", r.durable("orders").StuckKeys, 0)
		})
	}
}

func TestKeyMovesOnOnceItsMessageIsParked(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxDeliveries: 1}))
	c := r.named("a").subscribe(perKey, 9)
	r.publish(keyed(1, 1, 1, 1)...)
	c.expect("[1]").do(release(1)).expect("[2]").do(Reject{1, at(2), "bad"}).expect("[3]")

	r.Requeue(r.durable("orders").ID, at(1, 2)) //nolint:errcheck // the deliveries show it
	r.commit()
	c.expect().ack(3).expect("[1]").ack(1).expect("[2]").ack(2).expect("[4]")
}

func TestKeyStaysWithItsMemberThoughAnEarlierHolderAcknowledges(t *testing.T) {
	r := newRig(t, defaults())
	late := r.named("late").subscribe(perKey, 9)
	r.publish(keyed(1, 1)...)
	other := r.named("other").subscribe(perKey, 9)
	r.wait(DefaultAckWait)
	other.expect("[1] try 2")
	late.expect("[1]", "probe").ack(1).do(Ready{1}).expect()
	other.ack(1)
	equal(t, "deliveries of the next", len(late.events)+len(other.events), 1)
}

func TestSerialMemberGetsRunsAndHearsWhatAFailureBlocks(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").serial(perKey, 8)
	r.publish(keyed(1, 2, 1, 1, 2)...)
	c.expect("[1 2 3 4 5]").ack(1).do(release(3)).expect("blocked [4]")
	r.wait(time.Second)
	c.expect().do(Release{Sub: 1, Positions: at(4), Unseen: true}).expect("[3] try 2").ack(3).expect("[4]")
}

func TestHotKeyLeavesHalfOfAWindowToOthers(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").serial(perKey, 4)
	r.publish(keyed(1, 1, 1, 1, 1)...)
	r.publish(keyed(2)...)
	c.expect("[1 2]", "[6]")
}

func TestFreshKeyGetsATurnBesideOneWithALongQueue(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").subscribe(perKey, 2)
	r.publish(keyed(slices.Repeat([]int{1}, 50)...)...)
	c.do(SetWindow{1, 1})
	r.publish(keyed(2)...)
	for p := message.Position(1); p < 6; p++ {
		if c.skip().ack(p); describeEvent(c.events[0]) == "[51]" {
			return
		}
	}
	t.Fatal("the other key never got a turn")
}

func TestKeysOfALongBacklogAreReadOnlyAsFarAsNeeded(t *testing.T) {
	r := newRig(t, defaults())
	r.named("a").subscribe(perKey, 1).drop()
	var bodies []string
	for k := range 10 * keysPerRead {
		bodies = append(bodies, fmt.Sprintf(`{"k":%d}`, k))
	}
	r.named("b").do(PublishSeq(1, block(bodies...)))
	r.named("a").subscribe(perKey, 2).expect("[1 2]")
	d := r.byID[r.durable("orders").ID].dispatcher.(*keyedDispatcher)
	equal(t, "keys in memory", len(d.keys)+len(d.unsorted) <= keysPerRead, true)
}

func TestOtherKeysPassManyMessagesOfAStuckOne(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").subscribe(perKey, 2)
	const behind = 5 * keysPerRead
	r.named("b").do(PublishSeq(1, block(append(slices.Repeat(keyed(1), 1+behind), keyed(2)...)...)))
	c.expect("[1]", fmt.Sprint([]int{behind + 2}))
	r.Purge(r.durable("orders").ID) //nolint:errcheck // the count below shows it
	c.ack(1, behind+2)
	equal(t, "keys", r.durable("orders").Keys, 0)
}

func TestMessagesBehindAKeyCanBePushedOut(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MaxMessages: 2, DropOldest: true}))
	c := r.named("a").subscribe(perKey, 9)
	r.publish(keyed(1, 1, 1, 2)...)
	r.publish(keyed(1)...)
	c.expect("[1 4]", "gap 1").ack(1).expect("[3]").ack(3).expect("[5]")
}

func TestKeyedDurableRefusesAnotherKey(t *testing.T) {
	r := newRig(t, defaults())
	r.named("a").subscribe(perKey, 1)
	r.named("b").try(Call{Durable: "orders", Type: api.Shared, Key: "other"}, 1).expect("refused: durable differs")
	answer := r.named("c").try(Call{Durable: "orders", Type: api.Shared}, 1).events[0].(Subscribed)
	equal(t, "the key of a call that names none", answer.Key, "k")
}

func TestNewMessageFollowsItsKeyToASerialMember(t *testing.T) {
	r := newRig(t, defaults())
	a, b := r.named("a").serial(perKey, 6), r.named("b").serial(perKey, 6)
	r.publish(keyed(1, 2)...)
	r.publish(keyed(2, 1, 1, 1)...)
	a.expect("[1]", "[4 5]")
	b.expect("[2]", "[3]")
	a.ack(1, 4, 5)
	equal(t, "deliveries of the rest", len(a.events)+len(b.events), 1)
}

func TestKeysStayInOrderWhenAStaticDurableChanges(t *testing.T) {
	r := newRig(t, withStatic(Static{Type: api.Shared, Key: "k"}))
	c := r.named("a").subscribe(Call{Durable: "auditor"}, 9)
	r.publish(keyed(1, 1, 2)...)
	r.configure(func(s *Settings) { s.Durables["audit"] = Static{Type: api.Shared, Key: "k", Match: matcher(`{"k":1}`)} })
	c.skip().subscribe(Call{Durable: "auditor"}, 9).expect("[1 3] try 2").ack(1, 3).expect("[2]")
}

func TestMessagesBehindAKeyExpire(t *testing.T) {
	r := newRig(t, withPolicy(Policy{MessageTTL: 10 * time.Second}))
	c := r.named("a").subscribe(perKey, 9)
	r.publish(keyed(1, 1, 2)...)
	r.wait(6 * time.Second)
	r.publish(keyed(1)...)
	r.wait(6 * time.Second)
	c.expect("[1 3]", "gap 1").ack(1).expect("[4]")
}

func TestKeyThatIsHeldForLongIsListedWithItsHolder(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").subscribe(perKey, 9)
	r.publish(append(keyed(1, 1, 2), "{}")...)
	given := r.time
	r.wait(longHeld)
	r.publish(keyed(3)...)
	c.ack(3, 4).do(Working{Sub: 1})
	stuck, total, _ := r.StuckKeys(r.durable("orders").ID, 9, NeverYield)
	equal(t, "stuck", fmt.Sprint(total, stuck), fmt.Sprint(1, []StuckKey{{Key: "1", Position: 1, Deliveries: 1, Behind: 1, Holder: "a", Since: given}}))
	equal(t, "messages without the key", r.durable("orders").Keyless, 1)
}

func TestAdministratorCanFreeAStuckKey(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").subscribe(perKey, 9)
	r.publish(keyed(1, 1)...)
	id, fail := r.durable("orders").ID, Release{Sub: 1, Positions: at(1), Delay: new(time.Hour), Reason: "down"}
	c.skip().do(fail)
	retries, _ := r.Retries(id, 0, 9)
	equal(t, "reason", retries[0].Reason, "down")
	retried, _ := r.RetryNow(id, at(1, 2))
	equal(t, "retried", retried, 1)
	r.wait(time.Second)
	c.expect("[1] try 2").do(fail)
	r.wait(time.Hour - time.Second)
	c.expect()

	parked, _ := r.Park(id, at(1, 9), "root")
	equal(t, "parked", parked, 1)
	c.do().expect("[2]")
	equal(t, "dead letter", r.deadLettersOf("orders")[0], `1 administrator "" by /root at 13:00:00 after 2`)
}

func TestLargeReleaseIsDoneInSlices(t *testing.T) {
	const n = 3 * maxKeysPerBatch
	r := startRig(t, defaults())
	c := r.named("a").subscribe(perKey, n)
	r.named("b").do(PublishSeq(1, block(blanks(n)...)))
	rest := r.Do(c.session, Release{Sub: 1, Positions: r.allPositions(), Delay: new(time.Second)})
	equal(t, "given back in one step", r.durable("orders").Retrying, failuresPerSlice)
	c.do(rest())
	equal(t, "given back", r.durable("orders").Retrying, n)
	r.wait(time.Second)
	equal(t, "held again", r.durable("orders").Members[0].Holding, n)
}

func TestMemberGetsWorkThoughAReadyKeyHasLostItsMessage(t *testing.T) {
	r := newRig(t, defaults())
	c := r.named("a").subscribe(perKey, 2)
	r.publish(keyed(1, 1)...)
	c.do(SetWindow{1, 1})
	r.publish(keyed(2, 3)...)
	c.ack(1).expect("[1]", "[2]") // the key of 3 is ready, and 4 is not sorted

	r.Park(r.durable("orders").ID, at(3), "root") //nolint:errcheck // the delivery shows it
	c.ack(2).expect("[4]")
}
