package rest_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// A watcher reads events as a browser does.
type watcher struct {
	*rig
	lines  *bufio.Scanner
	lastID string
}

func (r *rig) watch(query, lastID string) *watcher {
	r.Helper()
	request := r.request(http.MethodGet, "watch?"+query, nil)
	request.Header.Set("Last-Event-ID", lastID)
	response, err := r.client.Do(request)
	r.must(err)
	r.Cleanup(func() { _ = response.Body.Close() })
	if kind := response.Header.Get("Content-Type"); kind != "text/event-stream" {
		r.Fatalf("got %s with status %d", kind, response.StatusCode)
	}
	return &watcher{rig: r, lines: bufio.NewScanner(response.Body)}
}

// expect reads an event with this data, which may be none.
func (w *watcher) expect(want string) {
	w.Helper()
	data := ""
	for w.lines.Scan() {
		switch field, value, _ := strings.Cut(w.lines.Text(), ": "); {
		case field == "id":
			w.lastID = value
		case field == "data":
			data += value
		case w.lines.Text() == "" && data == want:
			return
		case w.lines.Text() == "" && data != "":
			w.Fatalf("got %s, want %s", data, want)
		}
	}
	w.Fatalf("the stream ended before %s", want)
}

func TestWatchFollowsALiveChannelPastItsWindow(t *testing.T) {
	r := start(t, "")
	r.channel = "live"
	w := r.watch("", "")
	r.post("publish", "{\r\n\"s\":\"a\\nb\"\n}")
	w.expect(`{  "s":"a\nb" }`)
	r.post("publish", strings.Repeat(lines(1), 10_000)+lines(2))
	for range 10_000 {
		w.expect(`{"n":1}`)
	}
	w.expect(`{"n":2}`)
}

func TestWatchResumesAfterARestartWithNoGapOrRepeat(t *testing.T) {
	r := start(t, "")
	w := r.watch("from=now", "")
	w.expect("") // a bookmark, though there is no message yet
	for n := range 3 {
		r.restart()
		r.post("publish", lines(n))
		w = r.watch("from=now", w.lastID)
		w.expect(fmt.Sprintf(`{"n":%d}`, n))
	}
	r.watch("from=2020-01-01T00:00:00+01:00", "").expect(`{"n":0}`)
	r.call(http.StatusBadRequest, http.MethodGet, "watch?from=yesterday", "")
}
