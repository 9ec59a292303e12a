//go:build linux

package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestCluster(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"any node serves any client":              anyNodeServes,
		"a logon that has given up is dropped":    abandonedLogons,
		"state fails over":                        stateFailsOver,
		"a minority serves nobody":                minorityServesNobody,
		"a rolling restart hands over":            rollingRestart,
		"a single server's data seeds it":         seeding,
		"two seeds are refused":                   twoSeeds,
		"the stream is trimmed and damage mended": trimAndMend,
		"strangers and differences are told":      strangersAndDifferences,
		"a channel is added node by node":         addingAChannel,
		"five nodes survive two":                  fiveNodes,
	})
}

func anyNodeServes(t *testing.T) {
	c := startNodes(t, 3, "")
	testproc.Eventually(t, "each node to own one of the three channels", func() bool {
		owners := map[string]bool{}
		for _, placement := range c.all[0].view().Channels {
			owners[placement.Owner] = true
		}
		return slowly(len(owners) == 3 && !owners[""])
	})
	c.awaitReady()
	createDurable(t, c.all[0].Server)
	var want string
	for i, n := range c.all {
		publish(t, n.Server, lines(3*i+1, 3*i+1))
		sdk, err := eftltest.Connect(n.URL("channel"), eftltest.Options{Dialect: eftltest.Dialects[i]})
		testkit.Must(t, err)
		testkit.Must(t, errors.Join(sdk.Publish(strings.TrimSpace(lines(3*i+2, 3*i+2))), sdk.Disconnect()))
		response, err := http.Post("http://"+n.Addr+"/channel/v1/publish", "application/json", strings.NewReader(strings.TrimSpace(lines(3*i+3, 3*i+3))))
		testkit.Must(t, err)
		testkit.Must(t, response.Body.Close())
		if response.StatusCode != http.StatusOK {
			t.Fatalf("an HTTP publish through node %s: %s", n.name, response.Status)
		}
		want += lines(3*i+1, 3*i+3)
	}
	large := `{"text":"` + strings.Repeat("x", 1<<20-11) + "\"}\n"
	others := c.others(c.owner(c.all[0], nil))
	publish(t, others[0].Server, large)
	drain(t, others[1].Server, want+large)

	first := c.connect("desk", others[0].URL("channel"))
	c.connect("desk", others[1].URL("channel"))
	<-first.Done()
	if !errors.Is(first.Err(), callsign.ErrTakenOver) {
		t.Errorf("the name's first holder ended with %v, want a takeover", first.Err())
	}
	names, err := others[0].admin().Names(c.context(), admin.Query{Search: "desk"})
	testkit.Must(t, err)
	if len(names.Items) != 1 || len(names.Items[0].Connections) != 1 || !strings.HasPrefix(names.Items[0].Connections[0].Address, "127.0.0.1:") {
		t.Errorf("through another node, the owner lists %+v; want one connection, with the client's address", names.Items)
	}

	testkit.Must(t, c.connect("talker", c.all[1].URL("live")).Publish(c.context(), []byte(`{}`)))
	if ports := listeningPorts(t, c.all[0].PID()); ports != 2 {
		t.Errorf("a node listens on %d ports, want one for clients and one for its peers", ports)
	}
}

func listeningPorts(t *testing.T, pid int) (ports int) {
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	testkit.Must(t, err)
	var sockets []string
	for _, path := range descriptors {
		target, _ := os.Readlink(path) // it may have been closed since
		sockets = append(sockets, target)
	}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table)) // there may be no IPv6
		for line := range strings.Lines(string(text)) {
			const state, inode, listening = 3, 9, "0A"
			if f := strings.Fields(line); f[state] == listening && slices.Contains(sockets, "socket:["+f[inode]+"]") {
				ports++
			}
		}
	}
	return ports
}

func stateFailsOver(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	survivor := c.others(owner)[0]
	createDurable(t, owner.Server)
	publish(t, owner.Server, lines(1, 5))
	drain(t, owner.Server, lines(1, 2))
	client := c.connect("keeper", c.urls()...)
	testkit.Must(t, client.Map("m").Set(c.context(), "k", []byte(`{"v":1}`)))
	sdk, err := eftltest.Connect(survivor.URL("channel"), eftltest.Options{ClientID: "sdk"})
	testkit.Must(t, err)
	// The SDK never reads this answer, so it will send the message again.
	unanswered := sdk.PublishAsync(`{"n":6}`)
	owner.Client("sub", "--from", "start", "--count", "6").Output(t)
	sdk.Drop()
	relayed, err := eftltest.Connect(survivor.URL("channel"), eftltest.Options{ClientID: "relayed"})
	testkit.Must(t, err)

	owner.Kill()
	if _, err := relayed.NextWithin(testproc.Patience); eftltest.Code(err) != 1012 {
		t.Errorf("a client that was passed to the dead owner got %v, want close 1012", err)
	}
	if value, err := client.Map("m").Get(c.context(), "k"); err != nil || string(value) != `{"v":1}` {
		t.Errorf("after the failover the map has %q, %v", value, err)
	}
	testkit.Must(t, sdk.Reconnect())
	_, err = sdk.Await(unanswered)
	testkit.Must(t, err)
	pub := survivor.Client("pub", "--name", "loader", "--first-seq", "5", "--json", `{"n":5}`, `{"n":7}`)
	if got := strings.TrimSpace(pub.Output(t)); got != `{"stored":1,"duplicates":1,"last_seq":6}` {
		t.Errorf("a repeated load reported %s", got)
	}
	drain(t, survivor.Server, lines(3, 7))
}

func minorityServesNobody(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	createDurable(t, owner.Server)
	sdk, err := eftltest.Connect(owner.URL("channel"), eftltest.Options{ClientID: "sdk"})
	testkit.Must(t, err)
	follower := c.others(owner)[0]
	healthy := gauges{
		"majority": 1, "feature_level": 1,
		ofChannel("holder"): 1, ofChannel("channel_majority"): 1, ofChannel("move_blocked"): 0, ofChannel("lag_batches"): 0,
	}
	owner.awaitGauges(healthy)
	owner.isolate()
	if err := sdk.Publish(`{"n":2}`); eftltest.Code(err) != 1012 {
		t.Fatalf("a publish to a node that is cut off ended with %v, want close 1012", err)
	}
	if owner.Ready() {
		t.Error("a node that is cut off says that it is ready")
	}
	if _, err := callsign.Connect(c.context(), owner.URL("channel")); !errors.Is(err, callsign.ErrUnavailable) {
		t.Errorf("connecting to a node that is cut off: %v", err)
	}
	owner.awaitGauges(gauges{"majority": 0, ofChannel("channel_majority"): 0, ofChannel("owner"): 0, ofChannel("holder"): 1})
	successor := c.owner(follower, owner)
	follower.awaitGauges(healthy)
	publish(t, successor.Server, lines(1, 1))
	// The old leader must not get a word in, though it knows nothing of the new one yet.
	busy, logged := c.connect("busy", successor.URL("channel")).Map("m"), len(successor.Stderr())
	for i := range 40 {
		if i == 20 {
			owner.rejoin()
		}
		testkit.Must(t, busy.Set(c.context(), "k", []byte(`{}`)))
	}
	c.awaitReady()
	if strings.Contains(successor.Stderr()[logged:], "cannot replicate") {
		t.Error("the old owner's return has cost the new one its term")
	}
	testkit.Must(t, sdk.Reconnect())
	testkit.Must(t, sdk.Sync())
	publish(t, owner.Server, lines(3, 3))
	drain(t, owner.Server, lines(1, 3))
	owner.awaitGauges(healthy)
}

func rollingRestart(t *testing.T) {
	c := startNodes(t, 3, "")
	w := c.load()
	var handedOver int
	for _, n := range c.all {
		n.Stop()
		handedOver += strings.Count(n.Stderr(), "channel handed over")
		for name, placement := range c.others(n)[0].view().Channels {
			if placement.Owner == n.name {
				t.Errorf("node %s has stopped and still owns %q", n.name, name)
			}
		}
		w.AwaitProgress()
		n.Start()
		c.awaitReady()
	}
	w.Finish()
	if handedOver < 3 {
		t.Errorf("%d channels were handed over, want all three", handedOver)
	}
}

// runAlone fills a node's data folder as a single server.
func runAlone(t *testing.T, n *node, text string) {
	alone := testproc.NewServer(t, oneChannel)
	alone.Data = n.Data
	alone.Start()
	createDurable(t, alone)
	publish(t, alone, text)
	alone.Stop()
}

func seeding(t *testing.T) {
	c := newNodes(t, 3, oneChannel)
	seed := c.all[1]
	runAlone(t, seed, lines(1, 50_000))
	c.start()
	seed.Kill()
	survivor := c.owner(c.all[0], seed)
	publish(t, survivor.Server, lines(50_001, 50_001))
	drain(t, survivor.Server, lines(1, 50_001))

	result := testproc.Command{Args: []string{"serve", "--data", seed.Data, "--listen", seed.Addr}}.Run(t)
	if result.Code == 0 || !strings.Contains(result.Stderr, "belongs to a cluster") {
		t.Errorf("a node's folder, served alone: %+v", result)
	}

	// Data from outside never overrides a cluster's, however much there is of it.
	testkit.Must(t, os.RemoveAll(seed.Data))
	runAlone(t, seed, lines(1, 200_000))
	seed.Start()
	seed.AwaitStderr("set aside")
	publish(t, seed.Server, lines(7, 7))
	drain(t, seed.Server, lines(7, 7))
}

func twoSeeds(t *testing.T) {
	c := newNodes(t, 3, oneChannel)
	runAlone(t, c.all[0], lines(1, 1))
	runAlone(t, c.all[1], lines(2, 2))
	for _, n := range c.all {
		n.Launch()
	}
	c.all[0].AwaitStderr("keep one of the data folders")
	if c.all[0].Ready() || c.all[2].Ready() {
		t.Fatal("the cluster serves one of two different seeds")
	}
	// The third node has copied one or the other.
	for _, n := range c.all[1:] {
		n.Kill()
		testkit.Must(t, os.RemoveAll(filepath.Join(n.Data, "channels")))
	}
	c.all[1].Launch()
	c.all[2].Launch()
	c.awaitReady()
	drain(t, c.all[1].Server, lines(1, 1))
}

func trimAndMend(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	victim := c.others(owner)[0]
	createDurable(t, owner.Server)
	text := strings.Repeat(`{"text":"`+strings.Repeat("x", 10_000)+"\"}\n", 5000)
	publish(t, owner.Server, text)
	testproc.Eventually(t, "the stream and its journal to shrink", func() bool {
		return slowly(bytesUnder(filepath.Join(victim.Data, "cluster")) < int64(len(text))/2)
	})

	victim.Stop()
	sizes := files(filepath.Join(victim.Data, "channels", "channel", "log"))
	largest := slices.MaxFunc(slices.Collect(maps.Keys(sizes)), func(a, b string) int { return int(sizes[a] - sizes[b]) })
	flipBitAt(t, largest, 100_000)
	victim.Start()
	// The damage is found at the latest when the victim has to deliver from there.
	for _, n := range c.others(victim) {
		n.Stop()
		n.Start()
		c.awaitReady()
	}
	drain(t, victim.Server, text)
	victim.AwaitStderr("its files are damaged")
}

func strangersAndDifferences(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	odd := c.all[2]
	odd.Stop()
	odd.configure("another secret", oneChannel)
	odd.Launch()
	c.all[0].AwaitStderr("same cluster secret")
	odd.AwaitStderr("cannot reach a majority")

	odd.Kill()
	odd.configure(c.secret, "channels: {channel: {max_size: 1GiB}}\n")
	odd.Start()
	c.all[0].AwaitStderr("channel settings differ")
	var status admin.Status
	testkit.Must(t, json.Unmarshal([]byte(c.all[0].Client("status", "--json").Output(t)), &status))
	for _, n := range status.Cluster.Nodes {
		if !n.Reachable || n.SettingsDiffer != (n.Name == odd.name) {
			t.Errorf("the status shows %+v", n)
		}
	}
}

func addingAChannel(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	for _, n := range c.all {
		n.Stop()
		n.configure(c.secret, "channels: {channel: {}, added: {replicas: 5}}\n")
		n.Start()
	}
	a := c.all[0]
	testkit.Must(t, c.connect("first", a.URL("added")).Publish(c.context(), []byte(`{}`)))

	// It has asked for more replicas than there are nodes. The other has not asked for any.
	c.awaitReady()
	a.Await("it knew the holders", func() bool { return slowly(len(a.view().Channels["added"].Holders) == 3) })
	places, status := a.view().Channels, a.Client("status").Run(t).Stdout
	if places["added"].Replicas != 5 || !strings.Contains(status, "added cannot move: it is to have 5 replicas, but the cluster has only 3 nodes") {
		t.Fatalf("a channel that lacks replicas is placed as %+v, and the status is\n%s", places["added"], status)
	}
	if place := places["channel"]; place.Replicas != 3 || place.Blocked != "" {
		t.Errorf("a channel with the default replicas is placed as %+v", place)
	}
	a.awaitGauges(gauges{`move_blocked{channel="added"}`: 1, ofChannel("move_blocked"): 0})
}

func fiveNodes(t *testing.T) {
	c := startNodes(t, 5, oneChannel)
	owner := c.owner(c.all[0], nil)
	rest := c.others(owner)
	createDurable(t, rest[0].Server)
	publish(t, rest[0].Server, lines(1, 100))
	owner.Kill()
	rest[0].Kill()
	publish(t, c.owner(rest[1], owner).Server, lines(101, 200))
	drain(t, rest[2].Server, lines(1, 200))

	client := c.connect("late", c.urls()...)
	rest[1].Kill()
	brief, cancel := context.WithTimeout(c.context(), time.Second)
	defer cancel()
	if err := client.Publish(brief, []byte(`{}`)); err == nil {
		t.Error("two nodes of five acknowledged a message")
	}
}
