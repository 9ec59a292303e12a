package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
	"github.com/callsign-mq/callsign/server"
)

func startNode(t *testing.T, name byte, listen string, peers []string) *server.Server {
	return server.StartTestWith(t, server.Options{Config: fmt.Sprintf(
		"channels: {orders: {}}\ncluster:\n  node: %c\n  listen: %s\n  peers: [%s]\n  secret: the same on every node", name, listen, strings.Join(peers, ", "))})
}

// startNodes names them a, b and so on.
func startNodes(t *testing.T, peers []string) (nodes []*server.Server) {
	for i, peer := range peers {
		nodes = append(nodes, startNode(t, 'a'+byte(i), peer, peers))
	}
	return nodes
}

func TestAClustersChannelIsSeenToMoveToANewNode(t *testing.T) {
	needFull(t)
	peers := []string{testproc.FreeAddr(t), testproc.FreeAddr(t), testproc.FreeAddr(t)}
	first, added := startNodes(t, peers)[0], testproc.FreeAddr(t)
	b := openBrowser(t, "http://"+first.Addr()+"/#/orders/cluster")
	b.see(".tiles", "Nodes ready3 of 3")
	startNode(t, 'd', added, append(peers, added))
	api := &admin.Client{Servers: []*url.URL{{Scheme: "http", Host: first.Addr()}}}
	testkit.Value(api.AddNode(t.Context(), added))
	b.see(".tiles", "Nodes ready4 of 4")
	testkit.Value(api.RemoveNode(t.Context(), "c"))
	b.see("tr", peers[2], "removed")
	b.see(".tiles", "Nodes ready3 of 3", "Channels serving1 of 1", "nothing is moving")
	b.await("[...document.querySelectorAll('.copies b')].map(e => e.textContent).join('') === 'abd'")
	b.photograph("cluster-moved")
}

func TestAClusterLosesANodeAndThenItsMajority(t *testing.T) {
	needFull(t)
	peers := []string{testproc.FreeAddr(t), testproc.FreeAddr(t), testproc.FreeAddr(t)}
	nodes := startNodes(t, peers)
	b := openBrowser(t, "http://"+nodes[0].Addr()+"/#/orders/cluster")
	b.see(".tiles", "Nodes ready3 of 3", "Channels serving1 of 1")
	b.await("[...document.querySelectorAll('.copies .badge')].filter(e => /owner|up to date/.test(e.textContent)).length === 3")
	owner := int(evaluate[string](b, element(".copies .badge", "owner")+".textContent")[0] - 'a')
	follower, third := (owner+1)%3, (owner+2)%3

	b = b.another("http://" + nodes[follower].Addr() + "/#/orders/messages")
	publish := func(body string) {
		b.choose("message", body)
		b.click("button", "Publish")
	}
	b.startWatching()
	publish(`{"n":1}`)
	b.awaitWatched(`{"n":1}`)
	testkit.Must(t, nodes[owner].Close())
	api := &admin.Client{Servers: []*url.URL{{Scheme: "http", Host: nodes[follower].Addr()}}, Channel: "orders"}
	testproc.Eventually(t, "a new owner", func() bool {
		_, err := api.Summary(t.Context())
		return err == nil
	})
	publish(`{"n":2}`)
	b.awaitWatched(`{"n":2}{"n":1}`)

	b.visit("Cluster")
	b.see("tr", peers[owner], "unreachable")
	b.see(".copies", fmt.Sprintf("%c unreachable", 'a'+owner), "owner")
	b.photograph("cluster-node-lost")

	testkit.Must(t, nodes[third].Close())
	b.see(".tiles", "Channels serving0 of 1")
	b.see(".trouble", "cannot reach a majority")
	b.miss(".copies", "up to date")
	b.photograph("cluster-no-majority")
	b.resize(phone)
	b.fitsScreen()
}

// No real cluster stays in these states for long enough.
func TestMovesAndBlockedMovesAreShown(t *testing.T) {
	needFull(t)
	view := clusterstate.View{Self: "a", Channels: map[string]clusterstate.Placement{
		"orders": {
			Owner: "a", Holders: []string{"a", "b", "c"}, Replicas: 3, Lag: map[string]uint64{"a": 0, "b": 0, "c": 12},
			Moves: []clusterstate.Move{{To: "d", From: "c", DoneBytes: 1 << 30, TotalBytes: 4 << 30}},
		},
		"quotes":    {Holders: []string{"b", "e", "f"}, Replicas: 3, NoMajority: true, Lag: map[string]uint64{"b": 0}},
		"telemetry": {Owner: "b", Holders: []string{"a", "b", "c"}, Replicas: 3, Lag: map[string]uint64{"a": 0, "b": 0, "c": 0}, Blocked: "no node has room for it"},
	}}
	for i, name := range strings.Fields("a b c d e f") {
		view.Nodes = append(view.Nodes, clusterstate.Node{
			Name: name, Address: fmt.Sprintf("10.0.0.%d:7001", i+1), Membership: clusterstate.Member, Reachable: i < 4, Ready: i < 4,
			Channels: []int{2, 3, 2, 0, 1, 1}[i], Bytes: int64(i%3+1) << 31, FreeBytes: 80 << 30,
		})
	}
	view.Nodes[2].Membership = clusterstate.Leaving
	front := startFront(t, server.StartTest(t).Addr())
	front.on("/status", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		status := admin.Status{Version: "test", Started: time.Now(), Time: time.Now(), Cluster: &view}
		for _, name := range []string{"orders", "quotes", "telemetry"} {
			status.Channels = append(status.Channels, admin.Summary{Name: name, Persistence: "durable"})
		}
		_ = json.NewEncoder(w).Encode(status) // the browser may have left
	})
	b := openBrowser(t, front.url+"#/orders/cluster")
	b.see(".card", "Copies under way", "orders", "1.0 GiB of 4.0 GiB")
	b.see("tr", "orders", "a owner", "b up to date", "c 12 behind", "d being copied")
	b.see("tr", "quotes", "no majority", "b not known", "e unreachable")
	b.see("tr", "telemetry", "Cannot move: no node has room")
	b.see("tr", "10.0.0.3", "leaving")
	b.photograph("cluster")
	b.resize(phone)
	b.fitsScreen()
}
