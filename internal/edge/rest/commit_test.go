package rest_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/limit"
)

var (
	input  = "&matcher=" + url.QueryEscape(`{"_dest":{"$ne":"out"}}`)
	output = "out?name=reader&max=10000&matcher=" + url.QueryEscape(`{"_dest":"out"}`)
)

// commitOf acknowledges messages, and publishes numbers to the topic out.
func commitOf(messages []fetchedMessage, numbers ...int) string {
	var receipts, envelopes []string
	for _, m := range messages {
		receipts = append(receipts, `"`+m.Receipt+`"`)
	}
	for _, n := range numbers {
		envelopes = append(envelopes, fmt.Sprintf(`{"topic":"out","body":{"n":%d}}`, n))
	}
	return fmt.Sprintf(`{"ack":[%s], "publish":[%s]}`, strings.Join(receipts, ","), strings.Join(envelopes, ","))
}

func TestACommitTakesEffectOnceHoweverOftenItIsSent(t *testing.T) {
	for _, durable := range []string{pool + input, ownDurable + input} {
		t.Run(durable, func(t *testing.T) {
			r := startWith(t, patientPool, durable, 1, 2, 3)
			r.fetch(output)
			batch := r.fetchAll(durable, 1, 2, 3).Messages
			if got := r.post("commit", commitOf(batch[:1], 10, 11)); got.Stored != 2 {
				t.Errorf("got %+v", got)
			}
			r.call(http.StatusConflict, http.MethodPost, "commit", commitOf(batch[:1], 10, 11))
			r.call(http.StatusConflict, http.MethodPost, "commit", commitOf(batch[:2], 12))
			r.restart()
			r.call(http.StatusConflict, http.MethodPost, "commit", commitOf(batch[:1], 10, 11))
			r.post("commit?name=a&seq=1", commitOf(batch[1:2], 20))
			if got := r.post("commit?name=a&seq=1", commitOf(batch[1:2], 20)); got.Stored != 0 || got.Duplicates != 1 {
				t.Errorf("the resend got %+v", got)
			}
			r.fetch(output, 10, 11, 20)
			r.fetch(durable+"&timeout=60", 3)
		})
	}
}

func TestACommitIsRefusedOnceItsMessageHasGoneToAnotherWorker(t *testing.T) {
	r := startWith(t, patientPool, pool+input, 1, 2)
	r.fetch(output)
	first := r.fetchAll(pool+input, 1, 2)
	r.post("release", first.receipts(0))
	second := r.fetchAll(pool+input+"&timeout=60", 1)
	r.call(http.StatusConflict, http.MethodPost, "commit", commitOf(first.Messages, 10))
	r.post("commit", commitOf([]fetchedMessage{{Receipt: second.Receipt}, first.Messages[1]}, 20))
	r.fetch(output, 20)
	r.hasNoWorkers()
}

func TestACommitChangesMapsWithItsMessagesOrNotAtAll(t *testing.T) {
	r := startWith(t, patientPool, pool, 1)
	r.post("kvmap/m/old", "{}")
	body := `{"maps":[{"map":"m","key":"total","value":{"n":%d}},{"map":"m","key":"old","remove":true}],"publish":null,"ack":["` + r.fetch(pool, 1) + `"]}`
	r.post("commit", fmt.Sprintf(body, 1))
	r.call(http.StatusConflict, http.MethodPost, "commit", fmt.Sprintf(body, 2))
	r.call(http.StatusNotFound, http.MethodGet, "kvmap/m/old", "")
	if got := r.call(http.StatusOK, http.MethodGet, "kvmap/m/total", "").Value; string(got) != `{"n":1}` {
		t.Errorf("the value is %s", got)
	}
}

func TestAMalformedCommitDoesNothing(t *testing.T) {
	r := startWith(t, patientPool, ownDurable, 1)
	start := `{"ack":["` + r.fetch(ownDurable, 1) + `"],`
	for rest, reason := range map[string]string{
		`"publsh":[]}`: `found "publsh"`, `"ack":[]}`: "each once", `"publish":{}}`: "an array", `"publish":[{}]`: "a comma", `"publish":[]}{}`: "nothing after",
		`"publish":[{},{"n":1}]}`: "message 2", `"maps":[{"map":"m","key":"k"}]}`: "map change 1",
		`"maps":[{"map":"m","key":"a","Key":"b","value":{}}]}`: "twice", `"maps":[{"map":"m","key":"k","value":7}]}`: "JSON object", ``: "expected",
	} {
		r.refused(http.StatusBadRequest, reason, "commit", start+rest)
	}
	r.refused(http.StatusBadRequest, "not a string", "commit", `{"ack":[1]}`)
	r.refused(http.StatusBadRequest, "belongs to a name", "commit?seq=1", `{"publish":[{}]}`)
	r.refused(http.StatusRequestEntityTooLarge, "may have", "commit", start+`"publish":[{}`+strings.Repeat(",{}", limit.TransactionItems)+"]}")
	large := `{"body":{"s":"` + strings.Repeat("x", 1_000_000) + `"}},`
	r.refused(http.StatusRequestEntityTooLarge, "may have", "commit", start+`"publish":[`+strings.Repeat(large, 5)+"{}]}")
	r.fetch(ownDurable, 1)
}

// Workers fail messages, and send each commit twice, and some after they have given its message back.
func TestAStageOverHTTPPassesEachMessageOnceAndInOrderOfItsKey(t *testing.T) {
	const keys, count = 20, 400
	keyed := "fetch/" + pool + input + "&key=k&max=4&timeout=20ms"
	r := start(t, "channels: {channel: {templates: {default: {}, shared: {ack_wait: 1h, max_deliveries: 1000, retry: {first: 1ms, max: 1ms}}}}}")
	r.post(keyed, "")
	r.fetch(output)
	var body strings.Builder
	for n := range count {
		fmt.Fprintf(&body, `{"k":%d,"n":%d}`, n%keys, n)
	}
	r.post("publish", body.String())
	var passed atomic.Int64
	post := func(path, body string) reply {
		got, err := r.try(r.request(http.MethodPost, path, strings.NewReader(body)))
		if err != nil || got.Status != http.StatusOK && got.Status != http.StatusConflict {
			t.Errorf("%s: got %+v (%v)", path, got, err)
		}
		passed.Add(int64(got.Stored))
		return got
	}
	var workers sync.WaitGroup
	for seed := range uint64(4) {
		workers.Go(func() {
			for random := rand.New(rand.NewPCG(seed, 1)); passed.Load() < count && !t.Failed(); {
				for _, m := range post(keyed, "").Messages {
					if random.IntN(5) == 0 {
						post("release", "receipt="+m.Receipt)
					}
					post("commit", commitOf([]fetchedMessage{m}, m.Body.N))
					post("commit", commitOf([]fetchedMessage{m}, m.Body.N))
				}
			}
		})
	}
	workers.Wait()
	got := r.post("fetch/"+output, "").numbers()
	slices.SortStableFunc(got, func(a, b int) int { return a%keys - b%keys })
	for i, n := range got {
		if len(got) != count || n != i%(count/keys)*keys+i/(count/keys) {
			t.Fatalf("by key, the stage passed %v", got)
		}
	}
}
