package eftl_test

import (
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/eftltest"
)

func TestResumedAutoSubscriptionSeesNoRepeats(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c, _ := r.subscriber(d, call{Durable: "d"})
		c.LoseAcks = true
		r.publish(1, 2, 3, 4)
		c.expect(1, 2)
		c.reconnect()
		c.expect(3)
		c.Drop()
		c.LoseAcks = false
		c.reconnect()
		c.expectOnly(4)
		c.sync()
		c, _ = r.subscriber(d, call{Durable: "d"})
		c.expectOnly()
	}, eftltest.Go, eftltest.JS, eftltest.Java, eftltest.C)
}

// Under their old numbers the SDK would drop them, and C would acknowledge them too.
func TestUnacknowledgedEventsReachTheProgramAgainInClientMode(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c := r.connect(options{Dialect: d, MaxPendingAcks: 2})
		c.subscribe(call{Durable: "d", Ack: "client"})
		r.publish(1, 2, 3)
		c.expect(1, 2)
		c.reconnect()
		r.must(c.AckAll(c.expect(1, 2)[1]))
		c.expect(3)
	})
}

func TestEventNumbersKeepRisingAcrossARestart(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c, _ := r.subscriber(d, call{Durable: "d"})
		r.publish(1, 2, 3)
		c.expect(1, 2, 3)
		c.sync()
		r.restart()
		r.publish(4)
		c.reconnect()
		c.expectOnly(4)
	})
}

func TestLateAcknowledgementNeverHitsANewEvent(t *testing.T) {
	for name, interrupt := range map[string]func(*rig){
		"reconnect": func(*rig) {},
		"restart":   (*rig).restart,
		"lost data": func(r *rig) { r.options.Data = r.TempDir(); r.restart() },
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, "")
			c, _ := r.subscriber(eftltest.Java, call{Durable: "d", Ack: "client"})
			r.publish(1)
			old := c.expect(1)[0]
			r.must(c.Ack(old))
			c.sync()
			interrupt(r)
			c.reconnect()
			c.sync()
			r.publish(2)
			c.expect(2)
			r.must(c.Ack(old))
			r.must(c.AckAll(old))
			c.sync()
			c.reconnect()
			c.expectOnly(2)
		})
	}
}

func TestLiveSubscriptionCarriesOnAfterAReconnectAndARestart(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		r.channel = "live"
		c, _ := r.subscriber(d, call{})
		for n, interrupt := range []func(){c.Drop, r.restart, c.Drop} {
			interrupt()
			c.reconnect()
			c.sync()
			r.publish(n, n)
			c.expect(n, n)
		}
	})
}

func TestEventsThatPythonStillHasQueuedHideNoNewOnesAfterARestart(t *testing.T) {
	r := start(t, "")
	r.channel = "live"
	c, _ := r.subscriber(eftltest.Python, call{})
	r.publish(1)
	queued := c.expect(1)[0]
	r.restart()
	c.reconnect()
	c.sync()
	r.publish(2)
	if fresh := c.expect(2)[0]; fresh.Seq <= queued.Seq {
		t.Fatalf("event %d follows event %d", fresh.Seq, queued.Seq)
	}
}

func TestStopGivesBackWhatTheProgramHasNotSeen(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c, sub := r.subscriber(d, call{Durable: "d"})
		r.publish(1, 2, 3)
		c.expect(1)
		r.must(sub.Stop())
		c.sync()
		r.publish(4)
		c.expectQuiet()
		r.must(sub.Start())
		c.expectOnly(2, 3, 4)
	}, eftltest.Go, eftltest.JS, eftltest.Java, eftltest.Python)
}

func TestEventsThatCHandlesAfterAStopDoNotComeAgain(t *testing.T) {
	r := start(t, "")
	c, sub := r.subscriber(eftltest.C, call{Durable: "d", Ack: "client"})
	r.publish(1)
	inFlight := eftltest.Event{Frame: r.exchange(c.Socket, 1)[0]}
	r.must(sub.Stop())
	r.must(c.Ack(inFlight))
	r.must(sub.Start())
	c.expectOnly()
}

// An SDK may take the answer to one start for that of the next, and so handle
// events that its stop has already given back. Those come twice.
func TestRapidStopsAndStartsSkipNothing(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c, sub := r.subscriber(d, call{Durable: "d"})
		for n := range 30 {
			r.publish(n)
		}
		for seen := int64(0); seen < 30; {
			e, err := c.Next()
			if err != nil || e.StoreID > seen+1 {
				r.Fatalf("got %s (%v) after message %d", e.Text, err, seen)
			}
			if e.StoreID <= seen {
				continue
			}
			seen++
			for range 1 + seen%3 {
				r.must(sub.Stop())
				r.must(sub.Start())
			}
		}
	}, eftltest.Go, eftltest.JS, eftltest.Java)
}

func TestStoppedSubscriptionStaysStoppedAcrossAReconnect(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c, sub := r.subscriber(d, call{Durable: "d"})
		r.must(sub.Stop())
		c.reconnect()
		r.publish(1)
		c.expectQuiet()
		r.must(sub.Start())
		c.expectOnly(1)
	})
}

func TestStartLostWithTheConnectionIsConfirmedOnTheNext(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c, sub := r.subscriber(d, call{Durable: "d"})
		r.must(sub.Stop())
		c.sync()
		c.Drop()
		_ = sub.Start() // into the closed socket
		r.publish(1)
		c.reconnect()
		c.expectOnly(1)
	}, eftltest.Go, eftltest.Java)
}
