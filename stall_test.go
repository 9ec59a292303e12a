package callsign_test

import (
	"fmt"
	"testing"

	"github.com/callsign-mq/callsign"
)

// flood publishes 80 MiB, which is more than any buffer on the way holds, while
// keepingUp reads each part.
func flood(t *testing.T, c *callsign.Client, keepingUp *callsign.Subscription) (count int) {
	for ctx := patient(t); count < 1280; count += 128 {
		for n := count + 1; n <= count+128; n++ {
			must(t, c.PublishAsync(ctx, fmt.Appendf(nil, `{"n":%d,"pad":"%065536d"}`, n, 0)))
		}
		expect(t, keepingUp, span(count+1, count+128)...)
	}
	return count
}

func TestAStalledDurableHoldsNobodyUpAndCatchesUpFromDisk(t *testing.T) {
	t.Parallel()
	c := connect(t, startRig(t, "").url)
	stalled := subscribe(t, c, callsign.Durable("stalled"))
	count := flood(t, c, subscribe(t, c, callsign.Durable("quick")))
	if n := stalled.Buffered(); n > 80 {
		t.Fatalf("the client has buffered %d messages of 64 KiB", n)
	}
	expect(t, stalled, span(1, count)...)
}

func TestAStalledSubscriberWithNoLogIsToldWhy(t *testing.T) {
	t.Parallel()
	url := startRig(t, "").URL("live")
	c := connect(t, url)
	stalled := subscribe(t, connect(t, url))
	flood(t, c, subscribe(t, c))
	next := 1
	for m, err := range stalled.Messages(patient(t)) {
		if err != nil {
			wantError(t, err, callsign.ErrTooSlow)
			return
		}
		wantEqual(t, "message", numberOf(m.Body), next)
		next++
	}
	t.Fatal("the loop ended with no error")
}
