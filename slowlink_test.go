package callsign_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/transport/wire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

func TestASubscriptionFetchesNoMoreThanTheProgramExpects(t *testing.T) {
	t.Parallel()
	c := connect(t, startRig(t, "").url)
	for i, kind := range []callsign.DurableType{callsign.Standard, callsign.Shared} {
		sub := subscribe(t, c, callsign.Durable(fmt.Sprint("d", i)), callsign.Type(kind), callsign.Expect(5), manual)
		publish(t, c, 1, 100)
		expect(t, sub, 1, 2, 3)
		for range 3 { // time for the acknowledgements to draw more
			must(t, sub.Sync(patient(t)))
		}
		if n := sub.Buffered(); n > 2 {
			t.Fatalf("a %s durable has sent %d more messages, want 2", kind, n)
		}
		expect(t, sub, span(4, 100)...)
		must(t, sub.Unsubscribe(patient(t)))
	}
}

func TestAnAnswerDoesNotWaitBehindABacklogOnASlowLink(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	near := connect(t, r.url)
	for n := 1; n <= 6000; n++ {
		must(t, near.PublishAsync(patient(t), fmt.Appendf(nil, `{"n":%d,"pad":"%01000d"}`, n, 0)))
	}
	must(t, near.Flush(patient(t)))
	p := startProxy(t, r)
	p.bytesPerSecond.Store(400_000)
	far := connect(t, p.url)
	expect(t, subscribe(t, far, callsign.FromStart()), span(1, 100)...)

	before := p.carried.Load()
	must(t, far.Publish(patient(t), numbered(0)))
	if ahead := p.carried.Load() - before; ahead > 2<<20 {
		t.Fatalf("%d bytes came before the answer", ahead)
	}
}

func TestOnlyOneOfSeveralSlowURLsIsSentTheLogon(t *testing.T) {
	t.Parallel()
	var logons atomic.Int32
	slow := func(conn *wsconn.Conn) {
		logons.Add(1)
		time.Sleep(600 * time.Millisecond) // two head starts
		send(conn, &wire.Welcome{Name: "far", Heartbeat: time.Minute, Timeout: time.Hour})
	}
	connect(t, strings.Join([]string{mockURL(t, slow), mockURL(t, slow), mockURL(t, slow)}, ","))
	if n := logons.Load(); n != 1 {
		t.Fatalf("%d logons were sent, and the last would have ended the first's session", n)
	}
}

func TestAMessagesTimeOnASlowLinkIsNotTheWorkers(t *testing.T) {
	t.Parallel()
	r := startRig(t, "channels: {channel: {templates: {shared: {ack_wait: 1500ms}}}}")
	p := startProxy(t, r)
	sub := subscribe(t, connect(t, p.url), callsign.Durable("jobs"), callsign.Type(callsign.Shared), manual)
	p.bytesPerSecond.Store(300_000)
	must(t, connect(t, r.url).Publish(patient(t), fmt.Appendf(nil, `{"n":1,"pad":"%01000000d"}`, 0)))
	if m := take(t, sub, 1)[0]; m.Deliveries() != 1 || p.carried.Load() > 1<<20 {
		t.Fatalf("it came as delivery %d, after %d bytes", m.Deliveries(), p.carried.Load())
	}
}
