package callsign_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/callsign-mq/callsign"
)

func TestEachAskerGetsItsOwnReply(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	for channel, call := range map[string][]callsign.SubscribeOption{"channel": {callsign.Durable("d")}, "live": nil} {
		asker := connect(t, r.URL(channel))
		ctx := patient(t)
		_, err := asker.Request(ctx, numbered(1))
		wantError(t, err, callsign.ErrNoResponder)

		sub := subscribe(t, connect(t, r.URL(channel)), call...)
		var askers sync.WaitGroup
		for n := 1; n <= 50; n++ {
			askers.Go(func() {
				if reply, err := asker.Request(ctx, numbered(n)); err != nil || numberOf(reply) != -n {
					t.Errorf("request %d got %s, %v", n, reply, err)
				}
			})
		}
		for _, m := range take(t, sub, 50) {
			must(t, m.Reply(ctx, numbered(-numberOf(m.Body))))
			must(t, m.Reply(ctx, numbered(0))) // only the first counts
			m.Ack()
		}
		askers.Wait()

		publish(t, asker, 1, 1)
		wantError(t, take(t, sub, 1)[0].Reply(ctx, numbered(1)), callsign.ErrBadRequest)
	}
}

func TestCloseWaitsForRepliesThatNobodyWaitedFor(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	p := startProxy(t, r)
	asker, responder := connect(t, r.url), connect(t, p.url)
	sub := subscribe(t, responder, callsign.FromStart())
	ctx := patient(t)
	const requests = 300 // more than may be under way
	var askers sync.WaitGroup
	for n := 1; n <= requests; n++ {
		askers.Go(func() {
			if reply, err := asker.Request(ctx, numbered(n)); err != nil || numberOf(reply) != -n {
				t.Errorf("request %d got %s, %v", n, reply, err)
			}
		})
	}
	taken := take(t, sub, requests)
	must(t, sub.Close(ctx))
	wantError(t, taken[0].ReplyAsync(ctx, []byte("not JSON")), callsign.ErrBadMessage)
	for i, m := range taken {
		if i == requests-10 {
			p.cut()
		}
		body := numbered(-numberOf(m.Body))
		must(t, m.ReplyAsync(ctx, body))
		clear(body)
	}
	must(t, responder.Close(ctx))
	askers.Wait()
	wantError(t, taken[0].ReplyAsync(ctx, numbered(0)), callsign.ErrClosed)
}

func TestCloseReportsRepliesThatMayBeLost(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	p := startProxy(t, r)
	asker, responder := connect(t, r.url), connect(t, p.url, callsign.Name("responder"))
	sub := subscribe(t, responder, callsign.FromStart())
	ctx, giveUp := context.WithCancel(patient(t))
	asked := meanwhile(func() error { _, err := asker.Request(ctx, numbered(1)); return err })
	request := take(t, sub, 1)[0]
	must(t, sub.Close(ctx))
	p.block()
	must(t, request.ReplyAsync(ctx, numbered(2)))
	connect(t, r.url, callsign.Name("responder"))
	p.mend()
	wantError(t, awaitStop(t, responder), callsign.ErrTakenOver)
	wantError(t, responder.Close(ctx), callsign.ErrUnknownOutcome)
	giveUp()
	wantError(t, receive(t, asked), context.Canceled)
}

func TestARequestIsStoredOnceAndAnsweredAcrossAReconnect(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	p := startProxy(t, r)
	watch, changes := watchConnection()
	asker := connect(t, p.url, watch)
	sub := subscribe(t, connect(t, r.url), callsign.Durable("d"))
	ctx := patient(t)
	var reply []byte
	asked := meanwhile(func() (err error) { reply, err = asker.Request(ctx, numbered(1)); return err })
	request := take(t, sub, 1)[0]
	p.cut()
	_, _ = receive(t, changes), receive(t, changes)
	must(t, asker.Map("m").Destroy(ctx))
	must(t, request.Reply(ctx, numbered(2)))
	must(t, receive(t, asked))
	wantEqual(t, "reply", numberOf(reply), 2)
	wantNumbers(t, stored(t, r.url), []int{1})
}

func TestARequestThatNobodyAnswersEndsWithItsContext(t *testing.T) {
	t.Parallel()
	c := connect(t, startRig(t, "").url)
	sub := subscribe(t, c, callsign.Durable("d"))
	ctx, cancel := context.WithCancel(patient(t))
	asked := meanwhile(func() error { _, err := c.Request(ctx, numbered(1)); return err })
	request := take(t, sub, 1)[0]
	cancel()
	wantError(t, receive(t, asked), callsign.ErrUnknownOutcome, context.Canceled)
	must(t, request.Reply(patient(t), numbered(2)))
}

func TestAMapKeepsItsValuesThroughARestart(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	m, ctx := connect(t, r.url).Map("limits"), patient(t)
	must(t, m.Set(ctx, "a", numbered(1)))
	must(t, m.Set(ctx, "b", numbered(2)))
	must(t, m.Set(ctx, "a", numbered(3)))
	must(t, m.Remove(ctx, "b"))
	wantError(t, m.Set(ctx, "a", []byte("3")), callsign.ErrBadMessage)
	wantError(t, m.Set(ctx, strings.Repeat("k", 2<<20), numbered(1)), callsign.ErrLimit)
	r.restart()

	value, err := m.Get(ctx, "a")
	must(t, err)
	wantEqual(t, "value", numberOf(value), 3)
	_, err = m.Get(ctx, "b")
	wantError(t, err, callsign.ErrNotFound)
	must(t, m.Destroy(ctx))
	_, err = m.Get(ctx, "a")
	wantError(t, err, callsign.ErrNotFound)
	wantError(t, connect(t, r.URL("live")).Map("m").Destroy(ctx), callsign.ErrNotPersistent)
}

func TestAChangeWhoseAnswerWasLostDoesNotUndoALaterOne(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	p := startProxy(t, r)
	slow, other, ctx := connect(t, p.url).Map("m"), connect(t, r.url).Map("m"), patient(t)
	p.loseDown.Store(true)
	set := meanwhile(func() error { return slow.Set(ctx, "k", numbered(1)) })
	p.awaitLoss()
	must(t, other.Set(ctx, "k", numbered(2)))
	p.cut()
	must(t, receive(t, set))
	value, err := slow.Get(ctx, "k")
	must(t, err)
	wantEqual(t, "value", numberOf(value), 2)
}
