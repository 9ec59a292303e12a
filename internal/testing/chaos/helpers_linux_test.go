package chaos

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

const miB = 1 << 20

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 5*patience)
	t.Cleanup(cancel)
	return ctx
}

func connect(t *testing.T, s *testproc.Server, channel, name string) *callsign.Client {
	t.Helper()
	c, err := callsign.Connect(bounded(t), s.URL(channel), callsign.Name(name))
	testkit.Must(t, err)
	t.Cleanup(func() { _ = c.Close(t.Context()) })
	return c
}

func subscribe(t *testing.T, c *callsign.Client, options ...callsign.SubscribeOption) *callsign.Subscription {
	t.Helper()
	sub, err := c.Subscribe(bounded(t), options...)
	testkit.Must(t, err)
	return sub
}

const (
	messageBytes = 4 << 10
	rareEvery    = 1000
)

var padding = strings.Repeat("x", messageBytes-40)

// load publishes up to n messages that carry their sequence numbers.
func load(ctx context.Context, c *callsign.Client, n int) error {
	var body []byte
	for first, i := int(c.Stats().LastSeq)+1, 0; i < n; i++ {
		body = fmt.Appendf(body[:0], `{"n":%d,"rare":%t,"pad":"%s"}`, first+i, (first+i)%rareEvery == 0, padding)
		if err := c.PublishAsyncSeq(ctx, uint64(first+i), body); err != nil {
			return err
		}
	}
	return c.Flush(ctx)
}

// drain reads the messages numbered step, 2*step and so on up to last, and has
// their acknowledgements confirmed.
func drain(ctx context.Context, sub *callsign.Subscription, step, last int) error {
	next := step
	for m, err := range sub.Messages(ctx) {
		if err != nil {
			return fmt.Errorf("waiting for message %d: %w", next, err)
		}
		if n := gjson.GetBytes(m.Body, "n").Int(); n != int64(next) {
			return fmt.Errorf("got message %d, want %d", n, next)
		}
		m.Ack()
		next += step
		if next > last {
			break
		}
	}
	return sub.Sync(ctx)
}

// folderMiB returns the size of a running server's files.
func folderMiB(s *testproc.Server) (size float64) {
	_ = filepath.Walk(s.Data, func(_ string, info fs.FileInfo, _ error) error {
		if info != nil && !info.IsDir() { // nil if it has just been removed
			size += float64(info.Size()) / miB
		}
		return nil
	})
	return size
}

// statusMiB returns a figure, such as VmRSS, from a process's status.
func statusMiB(t *testing.T, s *testproc.Server, field string) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	testkit.Must(t, err)
	return figure(t, string(status), field+":") / 1024
}

// figure returns the number after a label at the start of a line.
func figure(t *testing.T, text, label string) (n float64) {
	t.Helper()
	_, rest, _ := strings.Cut(text, "\n"+label)
	if _, err := fmt.Sscan(rest, &n); err != nil {
		t.Fatalf("read %q: %v", label, err)
	}
	return n
}
