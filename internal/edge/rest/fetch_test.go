package rest_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestFetchedMessagesComeAgainUntilAcknowledged(t *testing.T) {
	r := start(t, "")
	const d = "d?name=a&max=2"
	r.fetch(d)
	r.post("publish", lines(1, 2, 3))
	r.fetch(d, 1, 2)
	receipt := r.fetch(d, 1, 2)
	r.restart()
	r.post("ack", "receipt="+receipt)
	r.post("ack?receipt="+receipt, "")
	r.restart()
	r.fetch(d + "&receipt=" + r.fetch(d, 3))
	r.fetch(d)
}

func TestFetchWaitsForTheFirstMessage(t *testing.T) {
	r := start(t, "")
	r.fetch("d?name=a&timeout=0.01")
	var waiting sync.WaitGroup
	defer waiting.Wait()
	waiting.Go(func() {
		if got, err := r.try(r.request(http.MethodPost, "fetch/d?name=a&timeout=60", nil)); err != nil || len(got.Messages) != 1 {
			t.Errorf("got %+v (%v)", got, err)
		}
	})
	r.fetch("other?name=b&timeout=50ms")
	r.post("publish", lines(1))
}

func TestReceiptSettlesNothingElse(t *testing.T) {
	r := start(t, "")
	r.fetch("d?name=a")
	r.fetch("e?name=a")
	r.post("publish", lines(1, 2))
	receipt := r.fetch("d?name=a&max=1", 1)
	r.refused(http.StatusBadRequest, `durable "d"`, "fetch/e?name=a", "receipt="+receipt)
	for i := range receipt {
		r.refused(http.StatusBadRequest, "not the receipt", "ack", "receipt="+receipt[:i])
		if receipt[i] != 'A' {
			r.refused(http.StatusBadRequest, "not the receipt", "ack", "receipt="+receipt[:i]+"A"+receipt[i+1:])
		}
	}
	r.channel = "map"
	r.refused(http.StatusBadRequest, "another channel", "ack", "receipt="+receipt)
	r.channel = "channel"
	r.fetch("d?name=a", 1, 2)
	r.fetch("e?name=a", 1, 2)
}

func TestAcknowledgingDoesNotBringADeletedDurableBack(t *testing.T) {
	r := start(t, "")
	r.fetch("d?name=a")
	r.post("publish", lines(1))
	receipt := r.fetch("d?name=a", 1)
	r.call(http.StatusOK, http.MethodDelete, "subscribe/d?name=a", "")
	r.refused(http.StatusGone, "deleted", "ack", "receipt="+receipt)
	r.call(http.StatusNotFound, http.MethodDelete, "subscribe/d?name=a", "")
}

func TestWorkersOfASharedDurableGetEachMessageOnce(t *testing.T) {
	r := start(t, "channels: {channel: {templates: {shared: {ack_wait: 1h}}}}")
	const work = "fetch/work?type=shared&max=7&receipt="
	r.post(work, "")
	want := make([]int, 500)
	for i := range want {
		want[i] = i
	}
	r.post("publish", lines(want...))
	var workers sync.WaitGroup
	handled := make([][]int, 4)
	for i := range handled {
		workers.Go(func() {
			for receipt := ""; ; {
				got, err := r.try(r.request(http.MethodPost, work+receipt, nil))
				if err != nil || got.Error.Code != 0 {
					t.Errorf("got %+v (%v)", got, err)
				}
				handled[i], receipt = append(handled[i], got.numbers()...), got.Receipt
				if receipt == "" {
					return
				}
			}
		})
	}
	workers.Wait()
	if got := slices.Sorted(slices.Values(slices.Concat(handled...))); !slices.Equal(got, want) {
		t.Fatalf("the workers got %v", got)
	}
	// No member is left over, or the durable would stay.
	r.call(http.StatusOK, http.MethodDelete, "subscribe/work?type=shared", "")
}

func TestAbandonedFetchGoesToAnotherWorkerAndAtLastIsParked(t *testing.T) {
	r := start(t, "channels: {channel: {templates: {shared: {ack_wait: 200ms, max_deliveries: 2}}}}")
	const work = "work?type=shared&max=1&timeout="
	r.fetch(work + "0")
	r.post("publish", lines(1))
	r.fetch(work+"60", 1)
	r.fetch(work+"60", 1)
	r.fetch(work + "1")
}

func TestLastValuesAreFetchedWholeAndStay(t *testing.T) {
	r := start(t, "")
	const prices = "prices?type=last-value&key=sym&max=1"
	r.fetch(prices)
	r.post("publish", `{"sym":"A","n":1} {"sym":"B","n":2} {"sym":"A","n":3} {"sym":"C","n":4}`)
	r.fetch(prices, 2, 3, 4)
	if receipt := r.fetch(prices+"&matcher="+url.QueryEscape(`{"sym":{"$gt":"B"}}`), 4); receipt != "" {
		t.Fatalf("the receipt is %q", receipt)
	}
}

func TestEFTLCallConsumesButItsHeadDoesNot(t *testing.T) {
	r := start(t, "")
	r.post("subscribe/d", `{"n":{"$ne":2}}`)
	r.post("publish", lines(1, 2, 3, 4))
	r.call(http.StatusMethodNotAllowed, http.MethodHead, "subscribe/d", "")
	for _, want := range [][]int{{1, 3}, {4}, nil} {
		if got := r.call(http.StatusOK, http.MethodGet, "subscribe/d?max=2&_=17", "").numbers(); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func TestEFTLCallThatIsCutOffConsumesNothing(t *testing.T) {
	r := start(t, "")
	const d = "subscribe/d?type=shared" // so the second call waits for the first to end
	r.post(d, "")
	const count = 30 // more than the sockets' buffers hold
	for range count {
		r.post("publish", `{"s":"`+strings.Repeat("x", 1<<20-8)+`"}`)
	}
	response, err := r.client.Do(r.request(http.MethodGet, d, nil))
	r.must(err)
	r.must(response.Body.Close())
	if got := r.call(http.StatusOK, http.MethodGet, d+"&timeout=20", ""); len(got.Messages) != count {
		t.Fatalf("got %d messages", len(got.Messages))
	}
}
