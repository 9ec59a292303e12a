package callsign_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

var manual = callsign.Acks(callsign.AckClient)

func wantSilence(t testing.TB, s *callsign.Subscription) {
	t.Helper()
	must(t, s.Sync(patient(t)))
	for m, err := range s.Messages(brief(t)) {
		if err == nil {
			t.Fatalf("got the message %s, want none", m.Body)
		}
		wantError(t, err, context.DeadlineExceeded)
	}
}

func TestEachModeSettlesWhatItPromises(t *testing.T) {
	t.Parallel()
	c := connect(t, startRig(t, "").url)
	for mode, again := range map[callsign.AckMode][]int{
		callsign.AckAuto: {3, 4, 5}, callsign.AckClient: {1, 2, 3, 4, 5}, callsign.AckNone: {4, 5},
	} {
		durable := callsign.Durable(fmt.Sprint(mode))
		sub := subscribe(t, c, durable, callsign.Acks(mode))
		publish(t, c, 1, 5)
		take(t, sub, 3)
		must(t, sub.Close(patient(t)))
		expect(t, subscribe(t, c, durable), again...)
	}
}

func TestALoopThatBrokeOutResumesWithTheUnfinishedMessage(t *testing.T) {
	t.Parallel()
	c := connect(t, startRig(t, "").url)
	sub := subscribe(t, c, callsign.Durable("all"))
	publish(t, c, 1, 4)
	take(t, sub, 2)
	expect(t, sub, 2, 3)
	for _, err := range sub.Messages(patient(t)) {
		must(t, err)
		wantError(t, nextError(t, sub), callsign.ErrBadRequest) // one loop at a time
		break
	}
	expect(t, sub, 4)
}

func TestAcknowledgementsOutOfOrderAreKeptExactly(t *testing.T) {
	t.Parallel()
	const count = 80_000 // more gaps than one frame carries
	r := startRig(t, "")
	c := connect(t, r.url, callsign.Name("desk"))
	sub := subscribe(t, c, callsign.Durable("all"), manual, callsign.Window(count))
	publish(t, c, 1, count)
	messages := take(t, sub, count)
	r.stop()
	var odd []int
	for i := count - 1; i > 0; i -= 2 {
		messages[i].Ack()
		odd = append(odd, count-i)
	}
	r.start()
	must(t, c.Close(patient(t)))
	r.restart()
	expect(t, subscribe(t, connect(t, r.url, callsign.Name("desk")), callsign.Durable("all"), manual), odd...)
}

func TestLostAcknowledgementsAreSentAgain(t *testing.T) {
	t.Parallel()
	for _, kind := range []callsign.DurableType{callsign.Standard, callsign.Shared} {
		r := startRig(t, "")
		p := startProxy(t, r)
		c := connect(t, p.url)
		call := []callsign.SubscribeOption{callsign.Durable("d"), callsign.Type(kind), manual}
		sub := subscribe(t, c, call...)
		publish(t, c, 1, 20)
		take(t, sub, 20)
		must(t, sub.Sync(patient(t)))
		p.loseUp.Store(true)
		sub.AckAll()
		p.awaitLoss()
		p.cut()
		publish(t, c, 21, 22)
		wantNumbers(t, numbersOf(take(t, sub, 2)), []int{21, 22})
		must(t, sub.Close(patient(t)))
		expect(t, subscribe(t, c, call...), 21, 22)
	}
}

func TestTheWindowBoundsWhatIsUnacknowledged(t *testing.T) {
	t.Parallel()
	c := connect(t, startRig(t, "").url)
	sub := subscribe(t, c, callsign.Durable("all"), manual, callsign.Window(10))
	publish(t, c, 1, 30)
	held := take(t, sub, 10)
	wantSilence(t, sub)
	held[4].Ack()
	held[4].Ack()
	wantNumbers(t, numbersOf(take(t, sub, 1)), []int{11})
	wantSilence(t, sub)
	sub.AckAll()
	testproc.Eventually(t, "a full window", func() bool { return sub.Buffered() == 10 })
}

func TestASecondSubscriberDisplacesTheFirst(t *testing.T) {
	t.Parallel()
	r := startRig(t, "channels: {channel: {durables: {audit: {}}, map: {auditor: audit}}}")
	c := connect(t, r.url)
	publish(t, c, 1, 3)
	first := subscribe(t, c, callsign.Durable("auditor"), callsign.Window(1))
	take(t, first, 1)
	expect(t, subscribe(t, connect(t, r.url), callsign.Durable("auditor")), 1, 2, 3)
	must(t, c.Publish(patient(t), numbered(4)))
	wantError(t, nextError(t, first), callsign.ErrDisplaced)
}

func TestUnsubscribeDiscardsTheBacklog(t *testing.T) {
	t.Parallel()
	c := connect(t, startRig(t, "").url)
	sub := subscribe(t, c, callsign.Durable("all"))
	publish(t, c, 1, 3)
	must(t, sub.Unsubscribe(patient(t)))
	must(t, nextError(t, sub))
	wantError(t, sub.Unsubscribe(patient(t)), callsign.ErrClosed)

	must(t, subscribe(t, c, callsign.Durable("all")).Close(patient(t)))
	publish(t, c, 4, 5)
	must(t, c.Unsubscribe(patient(t), "all", ""))
	wantError(t, c.Unsubscribe(patient(t), "all", ""), callsign.ErrNotFound)
	sub = subscribe(t, c, callsign.Durable("all"))
	publish(t, c, 6, 6)
	expect(t, sub, 6)
}

func TestSubscribeSaysWhyItFails(t *testing.T) {
	t.Parallel()
	r := startRig(t, "channels: {channel: {}, bare: {templates: {}}, live: {persistence: none}}")
	c, bare, live := connect(t, r.url), connect(t, r.URL("bare")), connect(t, r.URL("live"))
	d := callsign.Durable("fills")
	must(t, subscribe(t, c, d, callsign.Match(`{"n":1}`)).Close(patient(t)))
	publish(t, c, 1, 2)
	type options = []callsign.SubscribeOption
	for name, test := range map[string]struct {
		client *callsign.Client
		call   options
		want   error
	}{
		"no durable":       {c, nil, callsign.ErrDurableRequired},
		"no persistence":   {live, options{d}, callsign.ErrNotPersistent},
		"no default":       {bare, options{d}, callsign.ErrUnknownDurable},
		"no template":      {bare, options{d, callsign.Type(callsign.Shared)}, callsign.ErrNoTemplate},
		"another matcher":  {c, options{d, callsign.Match(`{"n":2}`)}, callsign.ErrMismatch},
		"a bad matcher":    {c, options{d, callsign.Match(`{"n":{"$near":2}}`)}, callsign.ErrBadMatcher},
		"a huge matcher":   {c, options{d, callsign.Match(strings.Repeat(" ", 2<<20))}, callsign.ErrLimit},
		"a huge window":    {c, options{d, callsign.Window(100_001)}, callsign.ErrLimit},
		"a foreign place":  {c, options{callsign.FromBookmark(callsign.Bookmark{Epoch: 7, Position: 1})}, callsign.ErrBadBookmark},
		"two places":       {c, options{d, callsign.BookmarkFile("unused")}, callsign.ErrBadRequest},
		"a nameless place": {c, options{callsign.BookmarkFile("unused")}, callsign.ErrBadRequest},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := test.client.Subscribe(patient(t), test.call...)
			wantError(t, err, test.want)
		})
	}
	expect(t, subscribe(t, c, d), 1)
}

func TestDroppedMessagesAreReportedAsAGap(t *testing.T) {
	t.Parallel()
	r := startRig(t, "channels: {channel: {templates: {default: {max_messages: 3, when_full: drop_oldest}}}}")
	c := connect(t, r.url)
	must(t, subscribe(t, c, callsign.Durable("few")).Close(patient(t)))
	publish(t, c, 1, 10)
	sub := subscribe(t, c, callsign.Durable("few"))
	wantEqual(t, "gap", *wantType[*callsign.GapError](t, nextError(t, sub)), callsign.GapError{Dropped: 7})
	expect(t, sub, 8, 9, 10)
}

func TestADurableDeletedBehindTheClientsBackIsAGap(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	p := startProxy(t, r)
	sub := subscribe(t, connect(t, p.url), callsign.Durable("jobs"), callsign.Type(callsign.Shared))
	other := connect(t, r.url)
	p.block()
	testproc.Eventually(t, "the deletion", func() bool { return other.Unsubscribe(patient(t), "jobs", callsign.Shared) == nil })
	p.mend()
	wantEqual(t, "gap", *wantType[*callsign.GapError](t, nextError(t, sub)), callsign.GapError{Recreated: true})
	publish(t, other, 1, 1)
	expect(t, sub, 1)
}

func TestAReplacedServerIsAGapOrAnErrorAndNeverASkip(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	c := connect(t, r.url, callsign.Name("desk"))
	durable, replay := subscribe(t, c, callsign.Durable("all"), manual), subscribe(t, c, callsign.FromStart())
	publish(t, c, 1, 3)
	stale := take(t, durable, 3)
	expect(t, replay, 1, 2, 3)
	r.options.Data = t.TempDir()
	r.restart()

	wantError(t, nextError(t, replay), callsign.ErrBadBookmark)
	wantEqual(t, "gap", *wantType[*callsign.GapError](t, nextError(t, durable)), callsign.GapError{Restored: true})
	wantEqual(t, "loss", *wantType[*callsign.LostError](t, c.Flush(patient(t))), callsign.LostError{First: 1, Last: 3})
	publish(t, c, 4, 6)
	take(t, durable, 3)
	stale[0].Ack() // its position now belongs to another message
	must(t, durable.Close(patient(t)))
	expect(t, subscribe(t, c, callsign.Durable("all")), 4, 5, 6)
}

func TestALastValueSubscriberGetsTheSnapshotAndThenUpdates(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	c := connect(t, r.url)
	call := []callsign.SubscribeOption{callsign.Durable("prices"), callsign.Type(callsign.LastValue), callsign.Key("sym")}
	must(t, subscribe(t, c, call...).Close(patient(t)))
	quote := func(sym string, n int) { must(t, c.Publish(patient(t), fmt.Appendf(nil, `{"sym":%q,"n":%d}`, sym, n))) }
	snapshot := func(s *callsign.Subscription) (numbers []int) {
		for m, err := range s.Snapshot(patient(t)) {
			must(t, err)
			numbers = append(numbers, numberOf(m.Body))
		}
		return numbers
	}
	quote("a", 1)
	quote("b", 2)
	quote("a", 3)
	all, one := subscribe(t, c, call...), subscribe(t, c, append(call, callsign.Match(`{"sym":"b"}`))...)
	wantNumbers(t, snapshot(all), []int{2, 3})
	wantNumbers(t, snapshot(one), []int{2})
	quote("a", 4)
	quote("b", 5)
	expect(t, all, 4, 5)
	expect(t, one, 5)

	r.restart()
	expect(t, one, 5) // the current value comes again, and never an older one
}

func TestAReplayStartsWhereItIsTold(t *testing.T) {
	t.Parallel()
	c := connect(t, startRig(t, "").url)
	publish(t, c, 1, 3)
	time.Sleep(2 * time.Millisecond)
	between := time.Now()
	publish(t, c, 4, 6)
	bookmark, err := callsign.ParseBookmark(take(t, subscribe(t, c, callsign.FromStart()), 2)[1].Bookmark().String())
	must(t, err)
	subs := map[int]*callsign.Subscription{
		1: subscribe(t, c, callsign.FromStart()),
		3: subscribe(t, c, callsign.FromBookmark(bookmark)),
		4: subscribe(t, c, callsign.FromTime(between)),
		7: subscribe(t, c, callsign.FromNow()),
	}
	publish(t, c, 7, 8)
	for first, sub := range subs {
		expect(t, sub, span(first, 8)...)
	}
}

func TestAReplayHasNoGapOrRepeatAcrossReconnects(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	p := startProxy(t, r)
	writer, c := connect(t, r.url), connect(t, p.url)
	publish(t, writer, 1, 5000)
	now := subscribe(t, c, callsign.FromNow())
	selective := subscribe(t, c, callsign.FromStart(), callsign.Match(`{"n":{"$gt":1000}}`), callsign.Window(300))
	for first := 1001; first < 9000; first += 1000 {
		p.block()
		publish(t, writer, first+4000, first+4999)
		p.mend()
		expect(t, selective, span(first, first+999)...)
	}
	expect(t, now, span(5001, 13_000)...)
}
