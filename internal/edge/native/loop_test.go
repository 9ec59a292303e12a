package native

import (
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

func TestAChannelWhoseDiskHangsHoldsUpNoOther(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // all connections share one poller
	var hanging atomic.Bool
	hung, resumed := make(chan struct{}), make(chan struct{})
	noteHang, resume := sync.OnceFunc(func() { close(hung) }), sync.OnceFunc(func() { close(resumed) })
	fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if hanging.Load() && op.Kind == errorfs.OpFileSyncData && strings.Contains(op.Path, "orders") {
			noteHang()
			<-resumed
		}
		return nil
	}))
	config := broker.ChannelConfig{Rules: channel.DefaultSettings(channel.Persistent), RetainAge: time.Hour, RetainBytes: 1 << 30}
	b, err := broker.Open(broker.Config{
		Dir: "data", FS: fs, Logger: slog.New(slog.DiscardHandler),
		Channels: map[string]broker.ChannelConfig{"orders": config, "prices": config},
	})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, b.Close()) })
	s := newSite(t, func(env *edge.Env) { env.Broker = b })
	defer resume()

	first, second := s.logOn("first"), s.logOn("second")
	other := s.dial("prices").send(&wire.Logon{Version: wire.Version, Name: "other", Token: uint64(channel.NewRunID())})
	next[*wire.Welcome](other)

	hanging.Store(true)
	first.send(publish(1, `{}`))
	<-hung
	// Small frames, until the open batch is full and the connection has to wait.
	const frames = 2400
	body := `{"pad":"` + strings.Repeat("x", 900) + `"}`
	for i := range uint64(frames) {
		second.send(publish(i+1, body))
		other.store(i+1, `{}`)
	}
	resume()
	first.expect(&wire.Published{First: 1, Count: 1})
	for stored := 0; stored < frames; {
		answer := next[*wire.Published](second)
		if answer.Err != nil {
			t.Fatal(answer.Err)
		}
		stored += answer.Count
	}
}
