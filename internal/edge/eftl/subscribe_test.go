package eftl_test

import (
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/eftltest"
)

func TestDurableCollectsWhileTheProgramIsAway(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		wanted := call{Durable: "d", Matcher: `{"n":{"$ne":3}}`}
		c, _ := r.subscriber(d, wanted)
		r.publish(1)
		c.expect(1)
		r.must(c.Disconnect())
		r.publish(2, 3, 4)
		c, _ = r.subscriber(d, wanted)
		c.expectOnly(2, 4)
	})
}

func TestCloseKeepsTheDurableAndUnsubscribeDeletesIt(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c, sub := r.subscriber(d, call{Durable: "d"})
		r.must(sub.Close()) // Go writes "del":"false"
		c.sync()
		r.publish(1)
		sub = c.subscribe(call{Durable: "d"})
		c.expect(1)

		r.must(sub.Unsubscribe())
		c.sync()
		r.publish(2)
		c.subscribe(call{Durable: "d"})
		c.expectOnly()
	})
}

func TestAcknowledgementsAfterACloseDoNotCount(t *testing.T) {
	r := start(t, "")
	c, sub := r.subscriber(eftltest.C, call{Durable: "d"})
	r.publish(1, 2)
	inFlight := r.exchange(c.Socket, 2)
	r.must(sub.Close())
	for _, f := range inFlight {
		r.must(c.Ack(eftltest.Event{Frame: f}))
	}
	c.subscribe(call{Durable: "d"})
	c.expectOnly(1, 2)
}

// twoSubscriptions gives a client, in turn, messages 1 and 3 on "odd" and 2 and 4 on "even".
func twoSubscriptions(r *rig, d eftltest.Dialect) (*client, []eftltest.Event) {
	c, _ := r.subscriber(d, call{Durable: "odd", Matcher: `{"n":[1,3,999999]}`, Ack: "client"})
	c.subscribe(call{Durable: "even", Matcher: `{"n":[2,4,999999]}`, Ack: "client"})
	var events []eftltest.Event
	for n := 1; n <= 4; n++ {
		r.publish(n)
		events = append(events, c.expect(n)...)
	}
	return c, events
}

// wantBacklogs restarts the program, and checks what those two durables hold.
func (c *client) wantBacklogs(odd, even []int) {
	c.r.Helper()
	c.sync()
	c, sub := c.r.subscriber(eftltest.Go, call{Durable: "odd"})
	c.expectOnly(odd...)
	c.r.must(sub.Close())
	c.subscribe(call{Durable: "even"})
	c.expect(append(even, marker)...)
}

func TestAcknowledgementWithoutAnIDSettlesOneEventOfOneSubscription(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c, events := twoSubscriptions(r, d)
		r.must(c.Ack(events[3]))
		c.wantBacklogs([]int{1, 3}, []int{2})
	})
}

func TestCumulativeAcknowledgementStaysInItsSubscription(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c, events := twoSubscriptions(r, d)
		r.must(c.AckAll(events[2]))
		c.wantBacklogs(nil, []int{2, 4})
	})
}

func TestModeNoneSettlesOnSending(t *testing.T) {
	r := start(t, "")
	c := r.connect(options{ClientID: "desk", MaxPendingAcks: 1})
	c.subscribe(call{Durable: "d", Ack: "none"})
	r.publish(1, 2, 3)
	c.expect(1, 2, 3) // with room for one, so 1 and 2 are settled
	c, _ = r.subscriber(eftltest.Go, call{Durable: "d"})
	r.publish(4)
	if e, err := c.Next(); err != nil || e.StoreID < 3 {
		t.Fatalf("got %s (%v)", e.Text, err)
	}
}

func TestMaxPendingAcksBoundsAllSubscriptionsTogether(t *testing.T) {
	r := start(t, "")
	c := r.connect(options{Dialect: eftltest.Java, MaxPendingAcks: 2})
	c.subscribe(call{Durable: "a", Matcher: `{"n":[1,3]}`, Ack: "client"})
	c.subscribe(call{Durable: "b", Matcher: `{"n":2}`, Ack: "client"})
	r.publish(1)
	c.expect(1)
	r.publish(2, 3)
	second := c.expect(2)[0]
	c.expectQuiet()
	r.must(c.Ack(second))
	c.expect(3)
}

func TestRepeatedSubscribeIsOneSubscription(t *testing.T) {
	r := start(t, "")
	r.channel = "live"
	c, sub := r.subscriber(eftltest.C, call{})
	if f := r.exchange(c.Socket, 1, `{"op":3,"id":"`+sub.ID+`","ack":"auto"}`)[0]; f.Op != 4 {
		t.Fatalf("got %s", f.Text)
	}
	r.publish(1)
	c.expectOnly(1)
}

func TestRefusedSubscribeSaysWhyAndKeepsTheConnection(t *testing.T) {
	r := start(t, "")
	c, _ := r.subscriber(eftltest.C, call{Durable: "d", Matcher: `{"n":1}`})
	for reason, bad := range map[string]call{
		"name a durable":  {},
		"bad matcher":     {Durable: "x", Matcher: `{"n":`},
		"durable differs": {Durable: "d", Matcher: `{"n":2}`},
		"no type":         {Durable: "x", Type: "queue"},
		"use auto":        {Durable: "x", Ack: "sometimes"},
	} {
		_, err := c.Subscribe(bad)
		r.wantCode(err, 22)
		if !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
	r.publish(1)
	c.expect(1)
}

func TestDisplacedSubscriptionIsTold(t *testing.T) {
	r := start(t, "channels: {channel: {durables: {audit: {type: standard}}, map: {auditor: audit}}}")
	first, _ := r.subscriber(eftltest.Java, call{Durable: "auditor"})
	r.connect(options{}).subscribe(call{Durable: "auditor"})
	_, err := first.Next()
	r.wantCode(err, 22)
}

func TestSharedDurablePassesOnWhatALeaverHeld(t *testing.T) {
	r := start(t, "")
	work := call{Durable: "work", Type: "shared", Ack: "client"}
	leaver, _ := r.subscriber(eftltest.Python, work)
	r.publish(1)
	first := leaver.expect(1)[0]
	heir := r.connect(options{Dialect: eftltest.JS})
	heir.subscribe(work)
	leaver.Drop()
	if again := heir.expect(1)[0]; first.Count != 1 || again.Count != 2 || again.StoreID != first.StoreID {
		t.Fatalf("got %s and then %s", first.Text, again.Text)
	}
}

func TestSilentWorkerGetsMoreOnceItHasCaughtUp(t *testing.T) {
	r := start(t, "channels: {channel: {templates: {shared: {ack_wait: 100ms}}}}")
	c, _ := r.subscriber(eftltest.Go, call{Durable: "work", Type: "shared", Ack: "client"})
	r.publish(1)
	if events := c.expect(1, 1); events[1].Count != 2 {
		t.Fatalf("got %s", events[1].Text)
	}
}

func TestLastValueGivesTheCurrentValueAndThenUpdates(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		price := call{Durable: "prices", Type: "last-value", Key: "sym", Matcher: `{"sym":"A"}`}
		c, _ := r.subscriber(d, price)
		r.must(c.Disconnect())
		r.publishText(`{"sym":"A","n":1}`)
		r.publishText(`{"sym":"A","n":2}`)
		r.publishText(`{"sym":"B","n":3}`)
		c, _ = r.subscriber(d, price)
		r.publishText(`{"sym":"A","n":4}`)
		c.expect(2, 4)
	})
}
