package server

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// A blockingLog takes no line from block until unblocked is closed.
type blockingLog struct {
	blocked   atomic.Bool
	unblocked chan struct{}
	mu        sync.Mutex
	text      strings.Builder
}

func (l *blockingLog) Write(p []byte) (int, error) {
	if l.blocked.Load() {
		<-l.unblocked
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func TestBlockedLogStallsNoPublisher(t *testing.T) {
	for name, options := range map[string]func(*blockingLog) Options{
		"LogOutput": func(log *blockingLog) Options { return Options{LogOutput: log} },
		"Logger":    func(log *blockingLog) Options { return Options{Logger: slog.New(slog.NewTextHandler(log, nil))} },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			log := &blockingLog{unblocked: make(chan struct{})}
			unblock := sync.OnceFunc(func() { close(log.unblocked) })
			defer unblock()
			s := StartTestWith(t, options(log))
			client, err := callsign.Connect(ctx, s.URL("channel"), callsign.Name("desk"))
			testkit.Must(t, err)
			sub, err := client.Subscribe(ctx, callsign.Durable("d"))
			testkit.Must(t, err)

			log.blocked.Store(true)
			testkit.Must(t, sub.Unsubscribe(ctx)) // the core logs this under its lock
			testkit.Must(t, client.Publish(ctx, []byte(`{}`)))
			testkit.Must(t, client.Close(ctx))

			unblock()
			testkit.Must(t, s.Close())
			if text := log.text.String(); !strings.Contains(text, "durable deleted") || !strings.HasSuffix(text, "msg=stopped\n") {
				t.Errorf("after Close the log has:\n%s", text)
			}
		})
	}
}
