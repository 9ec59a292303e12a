//go:build linux

package cluster_test

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	_ "github.com/callsign-mq/callsign/internal/ops/cli" // so that the test cache sees the program
	"github.com/callsign-mq/callsign/internal/testing/chaos"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestMain(m *testing.M) { testproc.Main(m) }

// skipUnlessNamed keeps a test that waits for many elections out of a plain "go test".
func skipUnlessNamed(t *testing.T) {
	if flag.Lookup("test.run").Value.String() == "" {
		t.Skip("it takes about half a minute; name it with -run")
	}
}

// together runs subtests at once, however few cores there are: they spend their time
// waiting for elections.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

// A node is a real process, whose every link to another goes through a proxy.
type node struct {
	*testproc.Server
	name   string
	listen string
	peers  []string
	links  []*chaos.Proxy // to it and from it
	to     map[*node]*chaos.Proxy
	disk   string // the mount point of its own file system, if it has one
}

type nodes struct {
	t    *testing.T
	all  []*node
	made int

	// secret is its own, since an address that the nodes guess may be another test's proxy.
	secret string
}

const oneChannel = "channels: {channel: {}}\n"

// newNodes configures a cluster, and starts nothing.
func newNodes(t *testing.T, size int, config string) *nodes {
	return newNodesAt(t, size, config, func() string { return ownAddress(t) })
}

func newNodesAt(t *testing.T, size int, config string, listen func() string) *nodes {
	c := &nodes{t: t, secret: fmt.Sprint("the secret of cluster ", os.Getpid(), secrets.Add(1))}
	for range size {
		c.newNode(listen())
	}
	for _, from := range c.all {
		c.introduce(from, config)
	}
	return c
}

func (c *nodes) newNode(listen string) *node {
	n := &node{Server: testproc.NewServer(c.t, ""), name: string(rune('a' + c.made)), listen: listen, to: map[*node]*chaos.Proxy{}}
	n.Addr = ownAddress(c.t)
	c.all, c.made = append(c.all, n), c.made+1
	return n
}

// introduce configures a node with a proxy to each other. Nodes tell each other where a link
// comes from, and may dial that. Listening on another loopback address than the proxies'
// keeps them to the proxies.
func (c *nodes) introduce(from *node, config string) {
	from.peers = []string{from.listen}
	for _, to := range c.others(from) {
		link := chaos.NewProxy(c.t, to.listen)
		from.to[to] = link
		from.peers, from.links, to.links = append(from.peers, link.Addr()), append(from.links, link), append(to.links, link)
	}
	from.configure(c.secret, config)
}

var addresses, secrets atomic.Uint32

// ownAddress returns a port that the system picks, on a loopback address that nothing
// else uses, so that it stays free while its node is down.
func ownAddress(t *testing.T) string {
	n := addresses.Add(1)
	listener, err := net.Listen("tcp", fmt.Sprintf("127.%d.%d.%d:0", 1+os.Getpid()%250, n/250%250, 1+n%250))
	testkit.Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func startNodes(t *testing.T, size int, config string) *nodes {
	c := newNodes(t, size, config)
	c.start()
	return c
}

func (n *node) configure(secret, rest string) {
	n.Configure(fmt.Sprintf("cluster: {node: %s, listen: %q, peers: [\"%s\"], secret: %q}\n%s",
		n.name, n.listen, strings.Join(n.peers, `", "`), secret, rest))
}

func (c *nodes) start() {
	for _, n := range c.all {
		n.Launch()
	}
	c.awaitReady()
}

func (c *nodes) awaitReady() {
	c.t.Helper()
	for _, n := range c.all {
		n.Await("node "+n.name+" was ready", func() bool { return slowly(n.Ready()) })
	}
}

// slowly keeps a wait from hogging a core.
func slowly(done bool) bool {
	if !done {
		time.Sleep(50 * time.Millisecond)
	}
	return done
}

func (c *nodes) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.all), func(other *node) bool { return other == n })
}

func (c *nodes) urls() (urls []string) {
	for _, n := range c.all {
		urls = append(urls, n.URL("channel"))
	}
	return urls
}

func (n *node) isolate() {
	for _, link := range n.links {
		link.Stall()
	}
}

// mute holds back all that a node sends to another.
func (n *node) mute(towards *node) {
	n.to[towards].StallOneWay(chaos.ToTarget)
	towards.to[n].StallOneWay(chaos.FromTarget)
}

func (n *node) rejoin() {
	for _, link := range n.links {
		link.Heal()
	}
}

func (n *node) admin() *admin.Client {
	return &admin.Client{Servers: []*url.URL{{Scheme: "http", Host: n.Addr}}, Channel: "channel"}
}

// view returns what a node knows of the cluster, or nothing if it does not say.
func (n *node) view() clusterstate.View {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	status, err := n.admin().Status(ctx)
	if err != nil || status.Cluster == nil {
		return clusterstate.View{}
	}
	return *status.Cluster
}

// owner waits until, in a witness's eyes, the channel has an owner but the given one.
func (c *nodes) owner(witness, but *node) (owner *node) {
	c.t.Helper()
	witness.Await("the channel had an owner", func() bool {
		name := witness.view().Channels["channel"].Owner
		i := slices.IndexFunc(c.all, func(n *node) bool { return n.name == name && n != but })
		if i >= 0 {
			owner = c.all[i]
		}
		return slowly(i >= 0)
	})
	return owner
}

func (c *nodes) context() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), testproc.Patience)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *nodes) connect(name string, urls ...string) *callsign.Client {
	c.t.Helper()
	client, err := callsign.Connect(c.context(), strings.Join(urls, ","), callsign.Name(name), callsign.WaitForServer())
	testkit.Must(c.t, err)
	c.t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = client.Close(ended)
	})
	return client
}

// files returns the size of each file under a folder.
func files(dir string) map[string]int64 {
	sizes := map[string]int64{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil { // a running server removes files
				sizes[path] = info.Size()
			}
		}
		return nil
	})
	return sizes
}

var lines = testkit.Lines

func publish(t *testing.T, via *testproc.Server, text string) {
	t.Helper()
	pub := via.Client("pub", "--name", "loader")
	pub.Stdin = strings.NewReader(text)
	pub.Output(t)
}

// createDurable and drain work on one durable.
func createDurable(t *testing.T, via *testproc.Server) {
	t.Helper()
	via.Client("sub", "--name", "desk", "--durable", "d", "--count", "0").Output(t)
}

func drain(t *testing.T, via *testproc.Server, want string) {
	t.Helper()
	count := fmt.Sprint(strings.Count(want, "\n"))
	if got := via.Client("sub", "--name", "desk", "--durable", "d", "--count", count).Output(t); got != want {
		t.Fatalf("the durable delivered %.200q, want %.200q", got, want)
	}
}
