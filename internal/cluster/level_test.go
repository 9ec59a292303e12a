package cluster

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestFeatureLevelRisesOnceAllNodesHaveIt(t *testing.T) {
	t.Parallel()
	peers := []string{testproc.FreeAddr(t), testproc.FreeAddr(t), testproc.FreeAddr(t)}
	folders := []string{t.TempDir(), t.TempDir(), t.TempDir()}
	nodes, stops := make([]*Node, len(peers)), make([]func(), len(peers))
	start := func(i, level int) {
		if stops[i] != nil {
			stops[i]()
		}
		channels := map[string]broker.ChannelConfig{"c": {Rules: channel.DefaultSettings(channel.Persistent)}}
		b := testkit.Value(broker.Open(broker.Config{Dir: folders[i], Channels: channels, Replicated: true}))
		n := testkit.Value(New(Config{
			Node: "abc"[i : i+1], Listen: peers[i], Peers: peers, Secret: folders[0], Data: folders[i],
			Logger: slog.New(slog.DiscardHandler), MaxLinks: func() int { return 100 }, level: level,
		}, b))
		testkit.Must(t, n.Start(http.NotFoundHandler()))
		nodes[i], stops[i] = n, func() {
			n.Close()
			testkit.Must(t, b.Close())
		}
	}
	for i := range nodes {
		start(i, 1)
		t.Cleanup(func() { stops[i]() })
	}
	awaitLevel := func(level int) {
		t.Helper()
		testproc.Eventually(t, "all nodes to be ready at one level", func() bool {
			return count(nodes, func(n *Node) bool { return n.Ready() && n.State().Level == level }) == len(nodes)
		})
	}
	awaitLevel(1)
	start(0, 2)
	start(1, 2)
	awaitLevel(1)
	start(2, 2)
	awaitLevel(2)

	start(2, 1)
	testproc.Eventually(t, "the older release to stay out", func() bool {
		return strings.Contains(nodes[0].roster.beatOf("c").Problem, "feature level 2") && !nodes[0].roster.beatOf("c").Votes
	})
}
