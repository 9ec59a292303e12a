package cli_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/ops/cli"
	"github.com/callsign-mq/callsign/internal/transport/wire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// interruptedSub runs sub against a server that accepts the subscription and never
// confirms its end, and interrupts it as it leaves. It returns the window that it asked for.
func interruptedSub(t *testing.T, durable string, args ...string) (window, status int, stderr string) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	windows := make(chan int, 1)
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := wsconn.Upgrade(w, r, wire.Subprotocol)
		if err != nil {
			return
		}
		defer conn.Abort()
		for _, data, err := conn.Read(); err == nil; _, data, err = conn.Read() {
			switch frame, _ := wire.Decode(data); f := frame.(type) {
			case *wire.Logon:
				_ = conn.Send(wsconn.Binary, wire.Append(nil, &wire.Welcome{Name: "desk", Epoch: 7}))
			case *wire.Subscribe:
				windows <- f.Window
				_ = conn.Send(wsconn.Binary, wire.Append(nil, &wire.Subscribed{Sub: f.Sub, Durable: durable}))
			case *wire.Sync:
				_ = conn.Send(wsconn.Binary, wire.Append(nil, &wire.Result{Op: f.Op}))
			case *wire.Leave:
				interrupt()
			}
		}
	}))
	defer mock.Close()
	var out, errs strings.Builder
	args = append(args, "--idle", "1ms", "--name", "desk", "--url", "ws"+strings.TrimPrefix(mock.URL, "http")+"/channel")
	status = cli.Run(ctx, append([]string{"sub"}, args...), strings.NewReader(""), &out, &errs)
	if len(windows) == 0 {
		t.Fatalf("sub did not subscribe: %s", &errs)
	}
	return <-windows, status, errs.String()
}

func TestAReplayAsksForItsCountAndWarnsOfNoRepeats(t *testing.T) {
	t.Parallel()
	window, status, stderr := interruptedSub(t, "", "--from", "start", "--count", "3")
	if window != 3 || status != 0 || stderr != "" {
		t.Fatalf("got the window %d, the status %d and %q", window, status, stderr)
	}
}

func TestADurableWhoseEndIsNotConfirmedWarnsOfRepeats(t *testing.T) {
	t.Parallel()
	if _, status, stderr := interruptedSub(t, "desk.d", "--durable", "d"); status != 1 || !strings.Contains(stderr, "may come again") {
		t.Fatalf("got the status %d and %q", status, stderr)
	}
}
