package cluster

import (
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// This fails if NATS changes the words by which natsLog knows the error.
func TestPeerThatIsDownDrawsNoWarning(t *testing.T) {
	var addresses []string
	var listeners []net.Listener
	for range 2 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testkit.Must(t, err)
		addresses, listeners = append(addresses, listener.Addr().String()), append(listeners, listener)
	}
	for _, listener := range listeners {
		testkit.Must(t, listener.Close())
	}
	security, err := mutualTLS("a secret")
	testkit.Must(t, err)
	var logged lockedText
	b, err := startBus(Config{
		Node: "a", Listen: addresses[0], Peers: addresses[1:], Data: t.TempDir(), abstains: true,
		Logger: slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}, security)
	testkit.Must(t, err)
	defer b.close()
	testproc.Eventually(t, "the peer to be tried", func() bool { return strings.Contains(logged.String(), "dial tcp "+addresses[1]) })
	if strings.Contains(logged.String(), "level=WARN") {
		t.Errorf("the log has\n%s", logged.String())
	}
}
