//go:build linux

package cluster_test

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"golang.org/x/sync/errgroup"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

var (
	fullSize = flag.Bool("full-size", false, "run TestLinks with 1,000 senders and 200 readers, one subtest at a time")
	uploads  = flag.Int("uploads", 1000, "how many HTTP requests of 16 MiB -full-size sends")
)

func TestLinks(t *testing.T) {
	tests := map[string]func(*testing.T){
		"nodes are found at their listed addresses":  nodesListenOnAllAddresses,
		"readers on slow links cause no failover":    readersOnSlowLinks,
		"a frozen owner's relayed clients are freed": frozenOwner,
		"a lost node's relayed clients are dropped":  lostRelay,
		"one slow follower costs no election":        oneSlowFollower,
		"a stalled owner is not ready":               stalledOwner,
		"large requests take little memory":          largeRequests,
	}
	if !*fullSize {
		together(t, tests)
		return
	}
	for name, test := range tests {
		t.Run(name, test)
	}
}

func (n *node) scrape(t *testing.T) string {
	t.Helper()
	response, err := http.Get("http://" + n.Addr + "/metrics")
	testkit.Must(t, err)
	defer response.Body.Close()
	text := string(testkit.Value(io.ReadAll(response.Body)))
	if response.StatusCode != http.StatusOK {
		t.Fatalf("/metrics answers %s: %s", response.Status, text)
	}
	return text
}

func nodesListenOnAllAddresses(t *testing.T) {
	// The ports must be free on every address, so no outgoing connection may be given them.
	c := newNodesAt(t, 3, oneChannel, func() string { return testproc.FreeAddr(t) })
	for _, n := range c.all {
		n.listen = "0.0.0.0" + n.listen[strings.LastIndex(n.listen, ":"):]
		n.configure(c.secret, oneChannel)
	}
	first := c.all[0]
	first.Launch()
	first.AwaitStderr("listening")
	if peers := strings.Count(first.scrape(t), "\ncallsign_cluster_peer_reachable{"); peers != 3 {
		t.Errorf("a node that has heard no other reports %d peers", peers)
	}
	for _, n := range c.others(first) {
		n.Launch()
	}
	c.awaitReady()
	createDurable(t, first.Server)
	for i, n := range c.all {
		publish(t, n.Server, lines(i+1, i+1))
	}
	drain(t, first.Server, lines(1, 3))
	for _, peer := range first.peers {
		first.Await("the metrics had "+peer, func() bool {
			return slowly(strings.Contains(first.scrape(t), fmt.Sprintf("cluster_peer_reachable{peer=%q} 1", peer)))
		})
	}
}

// watchStability returns a check that no node has lost sight of another, or given
// up a channel or a client, and that each has stayed within its memory.
func (c *nodes) watchStability() (check func()) {
	logged := map[*node]int{}
	for _, n := range c.all {
		logged[n] = len(n.Stderr())
	}
	return func() {
		c.t.Helper()
		for _, n := range c.all {
			for _, trouble := range []string{"node is unreachable", "no longer owns", "client disconnected"} {
				if count := strings.Count(n.Stderr()[logged[n]:], trouble); count > 0 {
					c.t.Errorf("node %s has logged %q %d times", n.name, trouble, count)
				}
			}
			_, peak := n.Memory()
			c.t.Logf("node %s: at most %.0f MiB", n.name, peak/(1<<20))
			if peak > 512<<20 {
				c.t.Errorf("node %s took more than 512 MiB", n.name)
			}
		}
	}
}

func (c *nodes) longContext() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), 9*time.Minute)
	c.t.Cleanup(cancel)
	return ctx
}

// What the readers ask for takes the link several leases to carry.
func readersOnSlowLinks(t *testing.T) {
	readers, messages, bytesPerSecond := 24, 1, 4_000_000
	if *fullSize {
		readers, messages, bytesPerSecond = 200, 8, 50_000_000
	}
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	large := testkit.Padded(limit.MessageBytes)
	publish(t, owner.Server, strings.Repeat(large+"\n", messages))
	clients := make([]*callsign.Client, readers)
	for i := range clients {
		clients[i] = c.connect(fmt.Sprint("reader-", i), c.others(owner)[0].URL("channel"))
	}
	for _, link := range owner.links {
		link.Throttle(bytesPerSecond)
	}
	check := c.watchStability()
	reading, ctx := errgroup.WithContext(c.longContext())
	for _, client := range clients {
		reading.Go(func() error {
			sub, err := client.Subscribe(ctx, callsign.FromStart())
			if err != nil {
				return err
			}
			left := messages
			for m, err := range sub.Messages(ctx) {
				if err != nil || string(m.Body) != large {
					return fmt.Errorf("got %d bytes, %w", len(m.Body), err)
				}
				left--
				if left == 0 {
					break
				}
			}
			return nil
		})
	}
	testkit.Must(t, reading.Wait())
	check()
}

func frozenOwner(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	follower := c.others(owner)[0]
	// Its heartbeats are minutes apart, so only the follower can tell it.
	sdk, err := eftltest.Connect(follower.URL("channel"), eftltest.Options{ClientID: "sdk"})
	testkit.Must(t, err)
	defer sdk.Drop()
	owner.Signal(syscall.SIGSTOP)
	defer owner.Signal(syscall.SIGCONT)
	if _, err := sdk.NextWithin(30 * time.Second); eftltest.Code(err) != 1012 {
		t.Errorf("the relayed client got %v, want a close with 1012", err)
	}
}

// The client has no keep-alive, so only the loss of its node can tell the owner that it is gone.
func lostRelay(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	relay := c.others(owner)[0]
	createDurable(t, owner.Server)
	conn, err := net.Dial("tcp", relay.Addr)
	testkit.Must(t, err)
	defer conn.Close()
	_, err = (&packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: "device", Properties: new(packets.Properties),
		WillFlag: true, WillTopic: "gone", WillMessage: []byte(`{}`), WillProperties: new(packets.Properties),
	}).WriteTo(conn)
	testkit.Must(t, err)
	answer, err := packets.ReadPacket(conn)
	testkit.Must(t, err)
	if accepted, ok := answer.Content.(*packets.Connack); !ok || accepted.ReasonCode != 0 {
		t.Fatalf("the client was answered with %v", answer)
	}
	relay.isolate()
	drain(t, owner.Server, `{"_dest":"gone"}`+"\n")
}

func largeRequests(t *testing.T) {
	senders := map[string]int{"native": 80, "eFTL": 20, "HTTP": 2}
	if *fullSize {
		senders = map[string]int{"native": 1000, "eFTL": 1000, "HTTP": *uploads}
	}
	c := newNodes(t, 3, oneChannel)
	for _, n := range c.all {
		// The proxies' sockets would take from the kernel's memory for TCP, which all share here.
		n.peers = []string{c.all[0].listen, c.all[1].listen, c.all[2].listen}
		n.configure(c.secret, "channels: {channel: {retain: {size: 64MiB}}}\n")
	}
	c.start()
	follower := c.others(c.owner(c.all[0], nil))[0]
	large := noise(limit.MessageBytes)
	var batch string
	for range 16 {
		batch += noise(limit.MessageBytes-1) + "\n"
	}
	body := []byte(large)
	// Each connects one client, and returns how it sends.
	edges := map[string]func(t *testing.T, name string) func(context.Context) error{
		"native": func(t *testing.T, name string) func(context.Context) error {
			client := c.connect(name, follower.URL("channel"))
			t.Cleanup(func() { _ = client.Close(c.t.Context()) })
			return func(ctx context.Context) error { return client.Publish(ctx, body) }
		},
		"eFTL": func(t *testing.T, name string) func(context.Context) error {
			sdk, err := eftltest.Connect(follower.URL("channel"), eftltest.Options{ClientID: name, Timeout: 9 * time.Minute})
			testkit.Must(t, err)
			t.Cleanup(func() { _ = sdk.Disconnect() })
			return func(context.Context) error { return sdk.Publish(large) }
		},
		"HTTP": func(*testing.T, string) func(context.Context) error {
			return func(ctx context.Context) error {
				return post(ctx, "http://"+follower.Addr+"/channel/v1/publish", batch)
			}
		},
	}
	for _, edge := range []string{"native", "eFTL", "HTTP"} {
		t.Run(edge, func(t *testing.T) {
			var sends []func(context.Context) error
			for i := range senders[edge] {
				sends = append(sends, edges[edge](t, fmt.Sprint(edge, "-", i)))
			}
			check, ctx := c.watchStability(), c.longContext()
			var sending sync.WaitGroup
			var failed sync.Once
			for _, send := range sends {
				sending.Go(func() {
					if err := send(ctx); err != nil {
						failed.Do(func() { t.Error(err) })
					}
				})
			}
			sending.Wait()
			check()
		})
	}
}

// noise returns a message that JetStream cannot compress.
func noise(size int) string {
	text := []byte(`{"a":"`)
	for len(text) < size {
		text = append(text, rand.Text()...)
	}
	return string(text[:size-2]) + `"}`
}

// uploader has small send buffers, since its sockets share a kernel with the nodes'.
var uploader = http.Client{Transport: &http.Transport{
	DisableKeepAlives: true,
	DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return conn, conn.(*net.TCPConn).SetWriteBuffer(128 << 10)
	},
}}

func post(ctx context.Context, url, body string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := uploader.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, text)
	}
	return nil
}
