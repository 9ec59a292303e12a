package cluster

import (
	"crypto/tls"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

type sharedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *sharedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *sharedLog) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), text)
}

func TestANodeOfAnotherReleaseIsRefused(t *testing.T) {
	security := testkit.Value(mutualTLS("one secret"))
	for name, c := range map[string]struct {
		protocols  []string
		otherDials bool
	}{
		"format 1 dials":        {nil, true},
		"format 1 is dialed":    {nil, false},
		"a later one dials":     {[]string{"callsign/3"}, true},
		"a later one is dialed": {[]string{"callsign/3"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			start := func(node, listen, peer string, security *tls.Config, log *sharedLog) *bus {
				b, err := startBus(Config{
					Node: node, Listen: listen, Peers: []string{peer}, Data: t.TempDir(), abstains: true,
					Logger: slog.New(slog.NewTextHandler(log, nil)),
				}, security)
				testkit.Must(t, err)
				t.Cleanup(b.close)
				return b
			}
			theirs := security.Clone()
			theirs.NextProtos = c.protocols
			here, there := testproc.FreeAddr(t), testproc.FreeAddr(t)
			dialed := there
			if c.otherDials {
				dialed = here
			}
			log := new(sharedLog)
			other := start("other", there, dialed, theirs, new(sharedLog))
			ours := start("ours", here, dialed, sharePort(security, func(c *net.TCPConn) { _ = c.Close() }), log)
			testproc.Eventually(t, "the reason in the log", func() bool { return log.has("a peer of another release was refused") })
			if routes := ours.server.NumRoutes() + other.server.NumRoutes(); routes > 0 {
				t.Errorf("the nodes have %d routes", routes)
			}
		})
	}
}
