package callsign_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
	"github.com/callsign-mq/callsign/server"
)

// patient returns a context that only a broken client or server can outlast.
func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), testproc.Patience/2)
	t.Cleanup(cancel)
	return ctx
}

// brief returns a context for a call that is expected to block.
func brief(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

var must = testkit.Must

func wantError(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got the error %v, want %v", err, target)
		}
	}
}

func wantType[E error](t testing.TB, err error) E {
	t.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got the error %v, want a %T", err, typed)
	}
	return typed
}

func wantEqual[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	testkit.Equal(t, what, got, want)
}

// A rig is a server in this process that keeps its address and data through restarts.
type rig struct {
	*server.Server
	t       testing.TB
	options server.Options
	url     string // of the channel "channel"
}

func startRig(t testing.TB, config string) *rig {
	r := &rig{t: t, options: server.Options{Config: config, Listen: testproc.FreeAddr(t), Data: t.TempDir()}}
	r.start()
	r.url = r.URL("channel")
	return r
}

func (r *rig) start()   { r.Server = server.StartTestWith(r.t, r.options) }
func (r *rig) stop()    { must(r.t, r.Close()) }
func (r *rig) restart() { r.stop(); r.start() }

// get returns a reply of the admin API.
func (r *rig) get(path string) []byte {
	response, err := http.Get("http://" + r.Addr() + "/api/v1" + path)
	must(r.t, err)
	defer response.Body.Close()
	return testkit.Value(io.ReadAll(response.Body))
}

// connect returns a client that is closed with the test, whatever it still holds.
func connect(t testing.TB, urls string, opts ...callsign.Option) *callsign.Client {
	t.Helper()
	c, err := callsign.Connect(patient(t), urls, opts...)
	must(t, err)
	t.Cleanup(func() { _ = c.Close(brief(t)) })
	return c
}

// subscribe spares a test's clients the need for names.
func subscribe(t testing.TB, c *callsign.Client, opts ...callsign.SubscribeOption) *callsign.Subscription {
	t.Helper()
	s, err := c.Subscribe(patient(t), append(slices.Clip(opts), callsign.Temporary())...)
	must(t, err)
	return s
}

func numbered(n int) []byte { return fmt.Appendf(nil, `{"n":%d}`, n) }

func numberOf(body []byte) int { return int(gjson.GetBytes(body, "n").Int()) }

// span returns the numbers from first to last.
func span(first, last int) (numbers []int) {
	for n := first; n <= last; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// handOver pipelines the messages numbered from first to last.
func handOver(t testing.TB, c *callsign.Client, first, last int) {
	t.Helper()
	ctx := patient(t)
	for n := first; n <= last; n++ {
		if err := c.PublishAsync(ctx, numbered(n)); err != nil {
			t.Fatal(err)
		}
	}
}

func publish(t testing.TB, c *callsign.Client, first, last int) {
	t.Helper()
	handOver(t, c, first, last)
	must(t, c.Flush(patient(t)))
}

// take reads n messages and leaves their acknowledgement to the subscription's mode,
// so AckAuto does not settle the last.
func take(t testing.TB, s *callsign.Subscription, n int) (messages []callsign.Message) {
	t.Helper()
	for m, err := range s.Messages(patient(t)) {
		if err != nil {
			t.Fatalf("after %d of %d messages: %v", len(messages), n, err)
		}
		messages = append(messages, m)
		if len(messages) == n {
			return messages
		}
	}
	t.Fatalf("the loop ended after %d of %d messages", len(messages), n)
	return nil
}

// expect reads and acknowledges the messages with these numbers.
func expect(t testing.TB, s *callsign.Subscription, want ...int) {
	t.Helper()
	messages := take(t, s, len(want))
	for _, m := range messages {
		m.Ack()
	}
	wantNumbers(t, numbersOf(messages), want)
}

// nextError returns the error that the loop yields in place of a message.
func nextError(t testing.TB, s *callsign.Subscription) error {
	t.Helper()
	for m, err := range s.Messages(patient(t)) {
		if err == nil {
			t.Fatalf("got the message %s, want an error", m.Body)
		}
		return err
	}
	return nil
}

func numbersOf(messages []callsign.Message) (numbers []int) {
	for _, m := range messages {
		numbers = append(numbers, numberOf(m.Body))
	}
	return numbers
}

func wantNumbers(t testing.TB, got, want []int) {
	t.Helper()
	if slices.Equal(got, want) {
		return
	}
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	t.Fatalf("got %d messages, want %d; from index %d they are %v, want %v",
		len(got), len(want), i, got[i:min(i+10, len(got))], want[i:min(i+10, len(want))])
}

// stored returns the number in every message that the channel's log holds.
func stored(t testing.TB, url string) (numbers []int) {
	t.Helper()
	c := connect(t, url)
	end := fmt.Sprintf(`{"end":%q}`, c.Name())
	must(t, c.Publish(patient(t), []byte(end)))
	for m, err := range subscribe(t, c, callsign.FromStart()).Messages(patient(t)) {
		if err != nil {
			t.Fatal(err)
		}
		if string(m.Body) == end {
			break
		}
		if n := numberOf(m.Body); n != 0 {
			numbers = append(numbers, n)
		}
	}
	must(t, c.Close(patient(t)))
	return numbers
}

func awaitStop(t testing.TB, c *callsign.Client) error {
	t.Helper()
	select {
	case <-c.Done():
	case <-patient(t).Done():
		t.Fatal("the client has not stopped")
	}
	return c.Err()
}

type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

// captureLog returns an option that sends a client's first log lines to a channel.
func captureLog() (callsign.Option, <-chan string) {
	lines := make(lineWriter, 16)
	return callsign.Logger(slog.New(slog.NewTextHandler(lines, nil))), lines
}

func wantText(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("got %q, want %q in it", text, part)
	}
}

// post calls the admin API.
func (r *rig) post(path, body string) {
	response, err := http.Post("http://"+r.Addr()+"/api/v1"+path, "application/json", strings.NewReader(body))
	must(r.t, err)
	defer response.Body.Close()
	if answer := testkit.Value(io.ReadAll(response.Body)); response.StatusCode != http.StatusOK {
		r.t.Fatalf("%s: %s: %s", path, response.Status, answer)
	}
}
