package callsign_test

import (
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

const keepThree = "channels: {channel: {templates: {default: {max_messages: 3, when_full: drop_oldest}}}}"

func nextGap(t *testing.T, s *callsign.Subscription) callsign.GapError {
	t.Helper()
	return *wantType[*callsign.GapError](t, nextError(t, s))
}

func awaitBuffered(t *testing.T, s *callsign.Subscription, n int) {
	t.Helper()
	testproc.Eventually(t, "the messages to arrive", func() bool { return s.Buffered() == n })
}

func TestAGapStaysUntilALoopHasHadIt(t *testing.T) {
	t.Parallel()
	c, few := connect(t, startRig(t, keepThree).url), callsign.Durable("few")
	must(t, subscribe(t, c, few).Close(patient(t)))
	publish(t, c, 1, 5)
	unread := subscribe(t, c, few)
	awaitBuffered(t, unread, 3)
	must(t, unread.Close(patient(t)))

	sub := subscribe(t, c, few)
	wantEqual(t, "gap", nextGap(t, sub), callsign.GapError{Dropped: 2})
	must(t, sub.Close(patient(t)))
	expect(t, subscribe(t, c, few), 3, 4, 5)
}

func TestAGapIsReportedOnceAcrossReconnects(t *testing.T) {
	t.Parallel()
	for _, readFirst := range []bool{false, true} {
		r, few := startRig(t, keepThree), callsign.Durable("few")
		p := startProxy(t, r)
		watch, changes := watchConnection()
		c := connect(t, p.url, watch)
		must(t, subscribe(t, c, few).Close(patient(t)))
		publish(t, c, 1, 5)
		sub := subscribe(t, c, few)
		awaitBuffered(t, sub, 3)
		p.loseUp.Store(true)
		if readFirst {
			wantEqual(t, "gap", nextGap(t, sub), callsign.GapError{Dropped: 2})
		}
		p.cut()
		awaitReturn(t, changes)
		awaitBuffered(t, sub, 3)
		if !readFirst {
			wantEqual(t, "gap", nextGap(t, sub), callsign.GapError{Dropped: 2})
		}
		wantNumbers(t, numbersOf(take(t, sub, 1)), []int{3})
		must(t, sub.Close(patient(t)))
		expect(t, subscribe(t, c, few), 3, 4, 5)
	}
}

func TestARestartedProgramHearsThatItsDurableExpired(t *testing.T) {
	t.Parallel()
	r := startRig(t, "channels: {channel: {templates: {default: {idle_ttl: 50ms}}}}")
	c := connect(t, r.url, callsign.Name("desk"))
	sub := subscribe(t, c, callsign.Durable("all"))
	publish(t, c, 1, 3)
	must(t, sub.Close(patient(t)))
	testproc.Eventually(t, "the expiry", func() bool { return r.durables() == 0 })

	sub = subscribe(t, connect(t, r.url, callsign.Name("desk")), callsign.Durable("all"))
	gap := nextGap(t, sub)
	if !gap.Recreated || gap.Dropped != 3 {
		t.Fatalf("got %+v", gap)
	}
	wantText(t, gap.Error(), "idle")
}
