package rest_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/callsign-mq/callsign/internal/edge/auth"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
)

func TestBodiesAsPeopleSaveThemGiveTheSameMessages(t *testing.T) {
	r := start(t, "")
	const d = "d?name=a"
	r.fetch(d)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lines(1, 2))
	r.must(err)
	for _, body := range []string{
		lines(1, 2), `{"n":1}{"n":2}`, "\ufeff{\"n\":1}\r\n\r\n{\"n\":2}\r\n", utf16,
		"[\n  {\n    \"n\": 1\n  },\n  {\"n\": 2}\n]\n", "{\n\"n\":1,\"s\":\"}\\\"{\\\\\",\"m\":{}\n} {\"n\":2}",
	} {
		r.post("publish", body)
		r.post("ack", "receipt="+r.fetch(d, 1, 2)+"\r\n")
	}
}

func TestMalformedBodyStoresNothingAndNamesTheLine(t *testing.T) {
	r := start(t, "")
	r.fetch("d?name=a")
	for body, reason := range map[string]string{
		"":                                   "found nothing",
		lines(1) + "\n{\"n\":}\n" + lines(3): "message 2, on line 3",
		lines(1) + "{\"n\":\"x\n" + lines(3): "message 2, on line 2",
		lines(1) + `{"n":2`:                  "message 2, on line 2",
		lines(1) + "hello":                   `found "hello"`,
		`{"n":1},{"n":2}`:                    "expected a JSON object",
		`[{"n":1} {"n":2}]`:                  "expected a comma",
		`[{"n":1},]`:                         "message 2",
		`[{"n":1}`:                           "end of the array",
		`[{"n":1}] {"n":2}`:                  "nothing after the array",
		"{\"s\":\"caf\xe9\"}":                "UTF-8",
	} {
		r.refused(http.StatusBadRequest, reason, "publish", body)
	}
	r.fetch("d?name=a")
}

func TestBodyPastALimitIsRefused(t *testing.T) {
	r := start(t, "")
	const tooBig = http.StatusRequestEntityTooLarge
	r.refused(tooBig, "100000 messages", "publish", strings.Repeat("{}", 100_001))
	r.refused(tooBig, "the most is 1048576", "publish", `{"s":"`+strings.Repeat("x", 1<<20)+`"}`)
	r.refused(tooBig, "nested", "publish", strings.Repeat(`{"a":`, 100_000))

	body, _ := io.Pipe() // which is never sent
	request := r.request(http.MethodPost, "publish", body)
	defer body.Close()
	request.ContentLength = 16<<20 + 1
	if got, err := r.try(request); err != nil || got.Status != tooBig {
		t.Fatalf("got %+v (%v)", got, err)
	}
}

func TestLargeNumberedBatchIsStoredOnceAcrossARestart(t *testing.T) {
	r := start(t, "")
	r.fetch("d?name=a")
	numbers := make([]int, 60_000)
	for i := range numbers {
		numbers[i] = i
	}
	r.post("publish?name=p&seq=5", lines(numbers[:30_000]...))
	r.restart()
	if got := r.post("publish?name=p&seq=5", lines(numbers...)); got.Stored != 30_000 || got.Duplicates != 30_000 || got.LastSeq != 60_004 {
		t.Fatalf("got %+v", got)
	}
	if got := r.post("publish?client_id=p", "[]"); got.LastSeq != 60_004 {
		t.Fatalf("got %+v", got)
	}
	r.fetch("d?name=a&max=100000", numbers...)
}

func TestRefusedMessagesAreListedAndCanBeSentAgain(t *testing.T) {
	r := start(t, "channels: {channel: {templates: {default: {max_messages: 1, when_full: refuse}}}}")
	r.post("subscribe/d?name=a", `{"n":1}`)
	got := r.refused(http.StatusInsufficientStorage, "a.d", "publish?name=p&seq=1", lines(1, 1, 2))
	if got.Stored != 1 || got.LastSeq != 1 || !slices.Equal(got.Refused, []int{1, 2}) {
		t.Fatalf("with numbers, got %+v", got)
	}
	got = r.refused(http.StatusInsufficientStorage, "a.d", "publish", lines(2, 1, 2))
	if got.Stored != 2 || !slices.Equal(got.Refused, []int{1}) {
		t.Fatalf("without numbers, got %+v", got)
	}
	r.post("ack", "receipt="+r.fetch("d?name=a", 1))
	got = r.post("publish?name=p&seq=1", lines(1, 1, 2))
	if got.Stored != 2 || got.Duplicates != 1 {
		t.Fatalf("the retry got %+v", got)
	}
}

func TestBadParametersAreNamed(t *testing.T) {
	r := start(t, "")
	for path, reason := range map[string]string{
		"publish?seq=1":              "belongs to a name",
		"publish?name=p&seq=0":       `seq is "0"`,
		"publish?name=p&sqe=1":       `no parameter "sqe"`,
		"publish?name=p&name=q":      "twice",
		"publish?name=%zz":           "URL-encoded",
		"subscribe/d?matcher=%7B%7D": "twice",
		"subscribe/":                 "durable's name",
		"kvmap/m":                    "no body",
	} {
		r.refused(http.StatusBadRequest, reason, path, "{}")
	}
	for body, reason := range map[string]string{
		"name=a&max=0": `max is "0"`, "name=a&timeout=1h": "at most", "name=a&matcher={": "bad matcher", "": "give one", `{"name":"a"}`: "no parameter",
	} {
		r.refused(http.StatusBadRequest, reason, "fetch/d", body)
	}
	r.channel = "nowhere"
	r.refused(http.StatusNotFound, "nowhere", "publish", "{}")
}

func TestOnlyAGoodRequestTakesANameOver(t *testing.T) {
	r := start(t, "")
	c, err := eftltest.Connect(r.server.URL("channel"), eftltest.Options{ClientID: "p"})
	r.must(err)
	defer c.Drop()
	r.refused(http.StatusBadRequest, "JSON", "publish?name=p", "hello")
	r.must(c.Publish(`{}`))
	r.post("publish?name=p", "{}")
	if _, err := c.Next(); eftltest.Code(err) != 4000 {
		t.Fatalf("the connected client got %v", err)
	}
}

func TestUsersGroupsAndOwnersApply(t *testing.T) {
	hash, err := auth.HashPassword("secret", auth.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	r := start(t, fmt.Sprintf(`
users: {andy: {password_hash: %q, groups: [desk]}, mia: {password_hash: %[1]q}}
channels: {channel: {publish: [desk]}}`, hash.Text()))
	r.refused(http.StatusUnauthorized, "authentication", "publish", "{}")

	r.user = url.UserPassword("andy", "secret")
	r.post("subscribe/d", "")
	r.post("publish", lines(1))
	receipt := r.fetch("d?name=rest-andy", 1)

	r.user = url.UserPassword("mia", "secret")
	r.post("subscribe/d", "") // her own
	r.refused(http.StatusForbidden, "another user", "ack", "receipt="+receipt)
	for path, code := range map[string]int{"publish": 12, "kvmap/m/k": 14} {
		if got := r.refused(http.StatusForbidden, "publish list", path, "{}"); got.Error.Code != code {
			t.Errorf("%s: got %+v", path, got)
		}
	}
}

func TestMapKeysAreAnyText(t *testing.T) {
	r := start(t, "")
	r.post("kvmap/m", "")
	path := "kvmap/" + url.PathEscape("a/m") + "/" + url.PathEscape("../é /?")
	r.post(path, lines(1))
	c, err := eftltest.Connect(r.server.URL("channel"), eftltest.Options{})
	r.must(err)
	defer c.Drop()
	if value, err := c.MapGet("a/m", "../é /?"); err != nil || value != `{"n":1}` {
		t.Fatalf("got %q (%v)", value, err)
	}
	r.call(http.StatusOK, http.MethodDelete, path, "")
	r.call(http.StatusNotFound, http.MethodGet, path, "")
}
