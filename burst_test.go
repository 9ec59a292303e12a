package callsign_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

// Messages that arrive together are handed over without the subscription's lock.

func TestABurstIsAcknowledgedUpToWhereTheLoopBrokeOut(t *testing.T) {
	t.Parallel()
	c := connect(t, startRig(t, "").url)
	for _, kind := range []callsign.DurableType{callsign.Standard, callsign.Shared} {
		options := []callsign.SubscribeOption{callsign.Durable(fmt.Sprint(kind)), callsign.Type(kind), callsign.Window(1000)}
		must(t, subscribe(t, c, options...).Close(patient(t)))
		publish(t, c, 1, 300)
		sub := subscribe(t, c, options...)
		wantNumbers(t, numbersOf(take(t, sub, 60)), span(1, 60))
		wantNumbers(t, numbersOf(take(t, sub, 71)), span(60, 130))
		must(t, sub.Close(patient(t)))
		expect(t, subscribe(t, c, options...), span(130, 300)...)
	}
}

func TestABurstKeepsEachMessagesOwnEnvelopeSenderAndBookmark(t *testing.T) {
	t.Parallel()
	url := startRig(t, "").url
	topicOf := func(n int) string { return []string{"", "", "a", "b/c"}[n%4] }
	for i, name := range []string{"first", "second"} {
		c := connect(t, url, callsign.Name(name))
		for n := 100*i + 1; n <= 100*i+100; n++ {
			if topicOf(n) == "" {
				must(t, c.PublishAsync(patient(t), numbered(n)))
			} else {
				must(t, c.SendAsync(patient(t), callsign.Envelope{Topic: topicOf(n)}, numbered(n)))
			}
		}
		must(t, c.Flush(patient(t)))
	}
	for i, m := range take(t, subscribe(t, connect(t, url), callsign.FromStart()), 200) {
		wantEqual(t, "number", numberOf(m.Body), i+1)
		wantEqual(t, "position", int(m.Bookmark().Position), i+1)
		wantEqual(t, "topic", m.Topic(), topicOf(i+1))
		wantEqual(t, "sender", m.Sender().Name, []string{"first", "second"}[i/100])
	}
}

func TestALoopThatBlocksInABurstHasAcknowledgedWhatCameBefore(t *testing.T) {
	t.Parallel()
	url := startRig(t, "").url
	c, options := connect(t, url), []callsign.SubscribeOption{callsign.Durable("jobs"), callsign.Type(callsign.Shared), callsign.Window(300)}
	must(t, subscribe(t, c, options...).Close(patient(t)))
	publish(t, c, 1, 300)
	sub := subscribe(t, c, options...)
	for m, err := range sub.Messages(patient(t)) {
		must(t, err)
		if numberOf(m.Body) < 40 {
			continue
		}
		// The window is full until the server has had 39 acknowledgements, so only then can the last come.
		publish(t, c, 301, 339)
		testproc.Eventually(t, "the rest arrives", func() bool { return sub.Buffered() == 339-40 })
		break
	}
}

func TestOtherGoroutinesMayUseASubscriptionDuringABurst(t *testing.T) {
	t.Parallel()
	const count = 20_000
	c := connect(t, startRig(t, "").url)
	sub := subscribe(t, c, callsign.Durable("all"))
	publish(t, c, 1, count)
	var asking sync.WaitGroup
	done := make(chan struct{})
	asking.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				sub.Buffered()
			}
		}
	})
	wantNumbers(t, numbersOf(take(t, sub, count)), span(1, count))
	close(done)
	asking.Wait()
	must(t, sub.Close(patient(t)))
	expect(t, subscribe(t, c, callsign.Durable("all")), count)
}
