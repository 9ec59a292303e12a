package callsign_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func seqsOf(messages []callsign.Outgoing) (seqs []int) {
	for _, m := range messages {
		seqs = append(seqs, int(m.Seq))
	}
	return seqs
}

func TestWhatWasLostOnTheWayIsStoredOnce(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{"messages", "answers"} {
		t.Run(lost, func(t *testing.T) {
			r := startRig(t, "")
			p := startProxy(t, r)
			c := connect(t, p.url)
			publish(t, c, 1, 10)
			p.loseUp.Store(lost == "messages")
			p.loseDown.Store(lost == "answers")
			handOver(t, c, 11, 500)
			p.awaitLoss()
			p.cut()
			publish(t, c, 501, 510)
			wantNumbers(t, stored(t, r.url), span(1, 510))
			wantEqual(t, "stats", c.Stats(), callsign.Stats{Stored: 510, LastSeq: 510})
		})
	}
}

func TestTrafficIsExactWhileConnectionsKeepBreaking(t *testing.T) {
	t.Parallel()
	const publishers, each = 4, 3000
	r := startRig(t, "")
	p := startProxy(t, r)
	c := connect(t, p.url)
	sub := subscribe(t, connect(t, p.url), callsign.Durable("all"), callsign.Window(500))
	ctx := patient(t)
	var workers sync.WaitGroup
	for i := range publishers {
		workers.Go(func() {
			for n := i*each + 1; n <= (i+1)*each; n++ {
				call := c.PublishAsync
				if n%(50<<i) == 0 {
					call = c.Publish
				}
				if err := call(ctx, numbered(n)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	var got []int
	for m, err := range sub.Messages(ctx) {
		must(t, err)
		got = append(got, numberOf(m.Body))
		if len(got) == publishers*each {
			break
		} else if len(got)%1100 == 0 {
			p.cut()
		}
	}
	workers.Wait()
	wantNumbers(t, stored(t, r.url), got)
	slices.SortStableFunc(got, func(a, b int) int { return (a-1)/each - (b-1)/each })
	wantNumbers(t, got, span(1, publishers*each))
}

func TestARepeatedLoadStoresOnlyWhatIsMissing(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	load := func(last int) callsign.Stats {
		c := connect(t, r.url, callsign.Name("loader"))
		for n := 1; n <= last; n++ {
			must(t, c.PublishAsyncSeq(patient(t), uint64(10*n), numbered(n)))
		}
		must(t, c.Close(patient(t)))
		return c.Stats()
	}
	wantEqual(t, "first load", load(60), callsign.Stats{Stored: 60, LastSeq: 600})
	r.restart()
	wantEqual(t, "second load", load(100), callsign.Stats{Stored: 40, Duplicates: 60, LastSeq: 1000})

	c := connect(t, r.url, callsign.Name("loader"))
	for _, step := range []struct {
		seq       uint64
		duplicate bool
	}{{1000, true}, {5, true}, {1001, false}, {1001, true}} {
		duplicate, err := c.PublishSeq(patient(t), step.seq, numbered(101))
		must(t, err)
		wantEqual(t, "duplicate", duplicate, step.duplicate)
	}
	must(t, c.Publish(patient(t), numbered(102)))
	wantNumbers(t, stored(t, r.url), span(1, 102))
}

func TestANumberOutOfRangeIsRefusedBeforeItIsSent(t *testing.T) {
	t.Parallel()
	c := connect(t, startRig(t, "").url)
	for _, seq := range []uint64{0, 1<<62 + 1, 1<<64 - 1} {
		_, err := c.PublishSeq(patient(t), seq, numbered(1))
		wantError(t, err, callsign.ErrBadRequest)
		wantError(t, c.PublishAsyncSeq(patient(t), seq, numbered(1)), callsign.ErrBadRequest)
	}
	_, err := c.PublishSeq(patient(t), 1<<62, numbered(1))
	must(t, err)
	wantError(t, c.Publish(patient(t), numbered(2)), callsign.ErrBadRequest)
	must(t, c.Map("still").Destroy(patient(t)))
}

func TestARefusedPublishDisturbsNoOther(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	c := connect(t, r.url)
	ctx := patient(t)
	var workers sync.WaitGroup
	for n := 1; n <= 200; n++ {
		workers.Go(func() {
			if err := c.Publish(ctx, numbered(n)); err != nil {
				t.Error(err)
			}
		})
		workers.Go(func() {
			if err := c.Publish(ctx, []byte("[]")); !errors.Is(err, callsign.ErrBadMessage) {
				t.Errorf("a list was answered with %v", err)
			}
		})
	}
	workers.Wait()
	must(t, c.Flush(ctx))
	wantNumbers(t, slices.Sorted(slices.Values(stored(t, r.url))), span(1, 200))
}

func TestARefusalStopsThePipelineAndHandsItBack(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	p := startProxy(t, r)
	c := connect(t, p.url)
	// The refusal is lost with its connection, and must not turn into a duplicate.
	p.loseDown.Store(true)
	handOver(t, c, 1, 3)
	must(t, c.PublishAsync(patient(t), []byte("{")))
	handOver(t, c, 5, 7)
	p.awaitLoss()
	p.cut()

	err := c.Flush(patient(t))
	wantError(t, err, callsign.ErrBadMessage)
	refused := wantType[*callsign.RefusedError](t, err)
	wantEqual(t, "refused number", refused.Seq, 4)
	wantNumbers(t, seqsOf(refused.Unstored), span(4, 7))
	wantNumbers(t, stored(t, r.url), span(1, 3))

	for _, m := range refused.Unstored[1:] {
		must(t, c.PublishAsyncSeq(patient(t), m.Seq, m.Body))
	}
	must(t, c.Flush(patient(t)))
	wantNumbers(t, stored(t, r.url), []int{1, 2, 3, 5, 6, 7})
}

func TestAFullDurableRefusesUntilItIsDrained(t *testing.T) {
	t.Parallel()
	r := startRig(t, "channels: {channel: {templates: {default: {max_messages: 2, when_full: refuse}}}}")
	c := connect(t, r.url)
	sub := subscribe(t, c, callsign.Durable("small"))
	publish(t, c, 1, 2)
	err := c.Publish(patient(t), numbered(3))
	wantError(t, err, callsign.ErrFull)
	expect(t, sub, 1, 2)
	must(t, sub.Sync(patient(t)))

	duplicate, err := c.PublishSeq(patient(t), wantType[*callsign.RefusedError](t, err).Seq, numbered(3))
	must(t, err)
	wantEqual(t, "duplicate", duplicate, false)
	expect(t, sub, 3)
}

func TestAPublishThatStopsWaitingIsStillStored(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	c := connect(t, r.url)
	r.stop()
	ctx, cancel := context.WithCancel(patient(t))
	waiting := meanwhile(func() error { return c.Publish(ctx, numbered(1)) })
	testproc.Eventually(t, "the message to be taken", func() bool { return c.Stats().Waiting == 1 })
	cancel()
	wantError(t, receive(t, waiting), callsign.ErrUnknownOutcome, context.Canceled)
	if err := c.Publish(ctx, numbered(2)); !errors.Is(err, context.Canceled) || errors.Is(err, callsign.ErrUnknownOutcome) {
		t.Fatalf("a message that was never taken got the error %v", err)
	}
	r.start()
	must(t, c.Flush(patient(t)))
	wantNumbers(t, stored(t, r.url), []int{1})
}

func TestAFullOutboxBlocksThePublisher(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	c := connect(t, r.url, callsign.OutboxBytes(5*(len(numbered(1))+20)))
	r.stop()
	handOver(t, c, 1, 5)
	wantError(t, c.PublishAsync(brief(t), numbered(9)), context.DeadlineExceeded)
	r.start()
	publish(t, c, 6, 300)
	wantNumbers(t, stored(t, r.url), span(1, 300))
}

func TestMessagesOfEverySizeArriveUnchanged(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	c := connect(t, r.url, callsign.OutboxBytes(600<<10))
	sub := subscribe(t, c, callsign.Durable("all"))
	sized := func(n int) []byte { return []byte(`{"p":"` + strings.Repeat("x", n-8) + `"}`) }
	sizes := []int{8, 31, 32, 125, 126, 4096, 1 << 20, 65535, 65536, 256<<10 - 5, 256 << 10, 1 << 20, 1 << 20, 9}
	for _, n := range sizes {
		must(t, c.PublishAsync(patient(t), sized(n)))
	}
	wantError(t, c.PublishAsync(patient(t), sized(1<<20+1)), callsign.ErrLimit)
	for i, m := range take(t, sub, len(sizes)) {
		if string(m.Body) != string(sized(sizes[i])) {
			t.Fatalf("message %d has %d bytes, want %d", i, len(m.Body), sizes[i])
		}
	}
}

func TestAChannelWithoutPersistenceGoesOnAfterARestart(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	watch, changes := watchConnection()
	c := connect(t, r.URL("live"), watch)
	sub := subscribe(t, c)
	publish(t, c, 1, 100)
	first := take(t, sub, 100)
	wantEqual(t, "bookmark", first[0].Bookmark(), callsign.Bookmark{})
	if age := time.Since(first[0].Time()); age < 0 || age > time.Hour {
		t.Fatalf("the message's time is %v", first[0].Time())
	}
	r.restart()
	wantError(t, receive(t, changes), callsign.ErrUnavailable)
	publish(t, c, 101, 200)
	expect(t, sub, span(101, 200)...)
}
