package rest_test

import (
	"net/http"
	"strings"
	"testing"
)

const keepTwo = `channels: {channel: {templates: {
  default: {max_messages: 2, when_full: drop_oldest}, shared: {max_messages: 2, when_full: drop_oldest}}}}`

func (r *rig) wantDropped(got reply, want int) reply {
	r.Helper()
	if got.Gap.Dropped != want {
		r.Fatalf("got %+v, want a gap of %d", got, want)
	}
	return got
}

func TestAFetchShowsAGapUntilItsReceiptIsAcknowledged(t *testing.T) {
	r := start(t, keepTwo)
	const d = "d?name=a"
	r.fetch(d)
	r.post("publish", lines(1, 2, 3, 4, 5))
	r.post("subscribe/"+d, "")
	r.wantDropped(r.post("fetch/"+d, ""), 3)
	receipt := r.wantDropped(r.post("fetch/"+d, ""), 3).Receipt
	r.restart()
	r.post("publish", lines(6))
	r.post("ack", "receipt="+receipt)
	receipt = r.wantDropped(r.post("fetch/"+d, ""), 1).Receipt
	r.wantDropped(r.post("fetch/"+d, "receipt="+receipt), 0)
}

func TestAnyWorkersReceiptAcknowledgesASharedDurablesGap(t *testing.T) {
	r := start(t, keepTwo)
	const d = "d?type=shared"
	r.fetch(d)
	r.post("publish", lines(1, 2, 3))
	r.post("ack", "receipt="+r.wantDropped(r.post("fetch/"+d, ""), 1).Receipt)
	r.wantDropped(r.post("fetch/"+d, ""), 0)
}

func TestEFTLsCallShowsAGapOnce(t *testing.T) {
	r := start(t, keepTwo)
	r.post("subscribe/d", "")
	r.post("publish", lines(1, 2, 3))
	r.wantDropped(r.call(http.StatusOK, http.MethodGet, "subscribe/d", ""), 1)
	r.wantDropped(r.call(http.StatusOK, http.MethodGet, "subscribe/d", ""), 0)
}

// deleteOnlyDurable deletes, as an administrator, the first durable that the channel made.
func (r *rig) deleteOnlyDurable() {
	request := r.request(http.MethodDelete, "", nil)
	request.URL.Path = "/api/v1/channels/channel/durables/1"
	response, err := r.client.Do(request)
	r.must(err)
	r.must(response.Body.Close())
	if response.StatusCode != http.StatusOK {
		r.Fatalf("got the status %d", response.StatusCode)
	}
}

func TestAnAckForADeletedDurableLeavesTheNoticeForTheNextFetch(t *testing.T) {
	r := start(t, "")
	const d = "d?name=a"
	r.fetch(d)
	r.post("publish", lines(1, 2))
	receipt := r.fetch(d, 1, 2)
	r.deleteOnlyDurable()
	r.refused(http.StatusGone, "deleted", "ack", "receipt="+receipt)

	got := r.wantDropped(r.post("fetch/"+d, ""), 2)
	if got.Gap.Deleted == "" || len(got.Messages) > 0 {
		t.Fatalf("got %+v", got)
	}
	got = r.post("fetch/"+d, "receipt="+got.Receipt)
	if got.Gap.Deleted != "" || got.Receipt != "" {
		t.Fatalf("after the acknowledgement, got %+v", got)
	}
}

func TestALastValueFetchShowsThatItsDurableWasDeletedUntilAcknowledged(t *testing.T) {
	r := start(t, "")
	const d = "d?type=last-value&key=k"
	r.fetch(d)
	r.post("publish", `{"k":"a","n":9}`)
	r.deleteOnlyDurable()
	r.fetch(d)
	r.post("publish", `{"k":"a","n":1}`)
	r.fetch(d, 1)
	got := r.post("fetch/"+d, "")
	if got.Gap.Deleted == "" {
		t.Fatalf("got %+v", got)
	}
	r.post("ack", "receipt="+got.Receipt)
	if receipt := r.fetch(d, 1); receipt != "" {
		t.Fatalf("got the receipt %q", receipt)
	}
}

func TestAStandardDurableBesideASharedOneDrawsAWarning(t *testing.T) {
	r := start(t, "")
	r.post("subscribe/jobs?type=shared", "")
	for _, path := range []string{"subscribe/jobs?name=a", "fetch/jobs?name=b"} {
		if got := r.post(path, ""); !strings.Contains(got.Warning, "beside the shared durable") {
			t.Errorf("%s: got %+v", path, got)
		}
	}
}
