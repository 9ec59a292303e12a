//go:build linux

package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
	"github.com/callsign-mq/callsign/internal/testing/chaos"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestMembers(t *testing.T) {
	skipUnlessNamed(t)
	together(t, map[string]func(*testing.T){
		"three nodes become six, and three others": threeSixThree,
		"every node holds a channel by default":    defaultReplicas,
		"nodes share one file":                     oneFile,
		"a move that cannot begin says why":        blockedMove,
		"a deleted channel's name is free again":   reusedName,
	})
}

func (n *node) cluster(verb string, args ...string) testproc.Command {
	return testproc.Command{Args: append([]string{"cluster", verb, "--url", n.URL("channel")}, args...)}
}

// add starts a node that newNode has made, and makes it a member.
func (c *nodes) add(n *node, config string) {
	c.t.Helper()
	c.introduce(n, config)
	n.Launch()
	n.AwaitStderr("not a member")
	c.all[0].cluster("add", n.listen).Output(c.t)
}

// forget stops a node that has been removed.
func (c *nodes) forget(n *node) {
	n.Kill()
	c.all = c.others(n)
}

// awaitRest waits until every channel has its holders and nothing moves, and returns the view.
func (c *nodes) awaitRest(even bool) (view clusterstate.View) {
	c.t.Helper()
	c.all[0].Await("the channels had come to rest", func() bool {
		view = c.all[0].view()
		held := map[string]int{}
		for _, place := range view.Channels {
			if place.Owner == "" || len(place.Moves) > 0 || len(place.Holders) != place.Replicas {
				return slowly(false)
			}
			for _, node := range place.Holders {
				held[node]++
			}
		}
		uneven := slices.ContainsFunc(c.all, func(n *node) bool { return held[n.name] != held[c.all[0].name] })
		return slowly(len(view.Channels) > 0 && (!even || !uneven))
	})
	c.awaitReady()
	return view
}

// awaitMove returns as soon as a channel is moving from one node to another.
func (c *nodes) awaitMove() (channel string, move clusterstate.Move) {
	c.t.Helper()
	testproc.Eventually(c.t, "a channel to be moving", func() bool {
		for name, place := range c.all[rand.N(len(c.all))].view().Channels {
			if i := slices.IndexFunc(place.Moves, func(m clusterstate.Move) bool { return m.From != "" }); i >= 0 {
				channel, move = name, place.Moves[i]
				return true
			}
		}
		return false
	})
	return channel, move
}

func (c *nodes) reload(config string) {
	for _, n := range c.all {
		before := strings.Count(n.Stderr(), "configuration reloaded")
		n.configure(c.secret, config)
		n.Signal(syscall.SIGHUP)
		n.Await("it had reloaded", func() bool { return slowly(strings.Count(n.Stderr(), "configuration reloaded") > before) })
	}
}

func (c *nodes) refuses(command testproc.Command, reason string) {
	c.t.Helper()
	if result := command.Run(c.t); result.Code == 0 || !strings.Contains(result.Stderr, reason) {
		c.t.Errorf("%v: got %+v, want a refusal with %q", command.Args, result, reason)
	}
}

func threeSixThree(t *testing.T) {
	const messages = 2000
	stores := []string{"s1", "s2", "s3", "s4", "s5"}
	config := "channels: {channel: {replicas: 3}, " + strings.Join(stores, ": {replicas: 3}, ") + ": {replicas: 3}}\nmqtt: {channel: channel}\n"
	c := startNodes(t, 3, config)
	text := strings.Repeat(testkit.Padded(2000)+"\n", messages)
	for _, name := range stores {
		testproc.Command{Args: []string{"pub", "--url", c.all[0].URL(name)}, Stdin: strings.NewReader(text)}.Output(t)
	}
	first, later := slices.Clone(c.all), []*node{c.newNode(ownAddress(t)), c.newNode(ownAddress(t)), c.newNode(ownAddress(t))}
	w := chaos.Start(t, chaos.Config{URLs: c.urls(), Pace: 100 * time.Millisecond, Lifetime: 5 * time.Second, MQTT: true, Maps: true})
	c.all = slices.Clone(first)
	crashOne := func() {
		channel, move := c.awaitMove()
		victim := c.all[rand.N(len(c.all))]
		t.Logf("killing node %s while %s moves: %+v", victim.name, channel, move)
		victim.Kill()
		victim.Launch()
		victim.Await("it was ready, or had left", func() bool {
			return slowly(victim.Ready() || strings.Contains(victim.Stderr(), "it has been removed from the cluster"))
		})
		w.AwaitProgress()
	}

	for _, n := range later {
		c.awaitReady()
		c.all = append(c.all, n)
		c.add(n, config)
		crashOne()
	}
	view := c.awaitRest(true)
	for _, n := range c.all {
		var held int64
		for _, name := range stores {
			dir := filepath.Join(n.Data, "channels", name)
			if slices.Contains(view.Channels[name].Holders, n.name) {
				held++
			} else {
				n.Await("it had deleted "+name, func() bool { return slowly(bytesUnder(dir) == 0) })
			}
		}
		t.Logf("node %s holds %d of the %d large channels, and %d bytes", n.name, held, len(stores), bytesUnder(filepath.Join(n.Data, "channels")))
	}

	for _, n := range first {
		testproc.Eventually(t, "the removal to begin", func() bool {
			return slowly(later[0].cluster("remove", n.name, "--yes", "--no-wait").Run(t).Code == 0)
		})
		crashOne()
	}
	for _, n := range first {
		later[1].Await("node "+n.name+" had left", func() bool {
			return slowly(slices.ContainsFunc(later[1].view().Nodes, func(seen clusterstate.Node) bool {
				return seen.Name == n.name && seen.Membership == clusterstate.Removed
			}))
		})
	}
	for _, n := range first {
		n.Await("it had deleted its copies", func() bool { return slowly(bytesUnder(filepath.Join(n.Data, "channels")) == 0) })
		c.forget(n)
	}
	c.awaitRest(true)
	// They still list the first three, and must know better by themselves.
	c.suffer(w, faults["kill all"], nil)
	c.suffer(w, faults["kill"], c.owner(c.all[0], nil))
	t.Logf("%+v", w.Finish())
	for i, name := range stores {
		sub := testproc.Command{Args: []string{"sub", "--url", c.all[i%3].URL(name), "--from", "start", "--count", fmt.Sprint(messages)}}
		if got := sub.Output(t); got != text {
			t.Errorf("channel %s has %d bytes, want %d", name, len(got), len(text))
		}
	}
}

func defaultReplicas(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	a := c.all[0]
	createDurable(t, a.Server)
	publish(t, a.Server, lines(1, 100))
	c.refuses(a.cluster("remove", "b", "--yes"), "a cluster needs 3 nodes")
	c.refuses(a.cluster("remove", "z", "--yes"), `no node "z"`)
	c.refuses(a.cluster("add", ownAddress(t)), "start it first")

	d := c.newNode(ownAddress(t))
	d.name = "b"
	c.introduce(d, oneChannel)
	d.Launch()
	d.AwaitStderr("another process runs under this node's name")
	c.refuses(a.cluster("add", d.listen), "give it a name of its own")
	if status := a.Client("status").Output(t); !strings.Contains(status, "A second process runs as node b") || strings.Contains(status, "not ready") {
		t.Errorf("beside a twin, the status is\n%s", status)
	}
	d.loseDisk(t)
	d.name = "d"
	d.configure("another secret", oneChannel)
	d.Launch()
	d.AwaitStderr("listening")
	c.refuses(a.cluster("add", d.listen), "another cluster secret")
	d.Kill()
	d.configure(c.secret, "channels: {other: {}}\n")
	d.Launch()
	d.AwaitStderr("not a member")
	c.refuses(a.cluster("add", d.listen), "give it the same configuration")
	d.Kill()
	c.add(d, oneChannel)
	a.awaitGauges(gauges{a.ofPeer("peer_member", d): 1})
	c.add(c.newNode(ownAddress(t)), oneChannel)
	if holders := c.awaitRest(true).Channels["channel"].Holders; len(holders) != 5 {
		t.Errorf("of five nodes, %v hold the channel", holders)
	}

	// Two nodes do not hold the channel without persistence, and must keep the other's files.
	c.reload("channels: {channel: {persistence: none, replicas: 3}}\n")
	c.awaitRest(false)
	time.Sleep(3 * time.Second)
	for _, n := range c.all {
		if bytesUnder(filepath.Join(n.Data, "channels")) == 0 {
			t.Errorf("node %s has deleted the files of a channel that lost its persistence", n.name)
		}
	}
	c.reload(oneChannel)
	c.awaitRest(true)

	dead := c.all[1]
	c.forget(dead)
	c.reload("channels: {other: {}}\n")
	time.Sleep(300 * time.Millisecond) // for a beat
	c.refuses(a.cluster("remove", dead.name, "--yes"), `holds channel "channel", which cannot move`)
	c.reload(oneChannel)
	testproc.Eventually(t, "the removal", func() bool { return slowly(a.cluster("remove", dead.name, "--yes").Run(t).Code == 0) })
	publish(t, a.Server, lines(101, 200))
	d.cluster("remove", d.name, "--yes").Output(t)
	if left := bytesUnder(filepath.Join(d.Data, "channels")); left > 0 {
		t.Errorf("a node that can be stopped still has %d bytes of channels", left)
	}
	d.AwaitStderr("has been removed")
	a.awaitGauges(gauges{a.ofPeer("peer_member", d): 0})
	c.all = c.others(d)
	c.awaitRest(true)

	// The one that was down learns that it is out, and the other can come back.
	dead.Launch()
	dead.AwaitStderr("has been removed")
	a.cluster("add", d.listen).Output(t)
	c.all = append(c.all, d)
	c.awaitRest(true)
	a.Kill()
	drain(t, d.Server, lines(1, 200))
}

func blockedMove(t *testing.T) {
	const everywhere = "channels: {channel: {replicas: 4}}\n"
	c := startNodes(t, 4, "channels: {channel: {replicas: 3}}\n")
	holders := c.awaitRest(false).Channels["channel"].Holders
	spare := c.all[slices.IndexFunc(c.all, func(n *node) bool { return !slices.Contains(holders, n.name) })]
	c.forget(spare)
	witness := c.all[0]
	for _, n := range c.all {
		n.awaitGauges(gauges{n.ofPeer("peer_reachable", spare): 0, ofChannel("move_blocked"): 0})
	}
	c.reload(everywhere)
	witness.awaitGauges(gauges{ofChannel("move_blocked"): 1})
	witness.Await("the status said why", func() bool {
		return slowly(strings.Contains(witness.Client("status").Run(t).Stdout, "channel cannot move: no other node takes part"))
	})

	spare.configure(c.secret, everywhere)
	spare.Launch()
	c.all = append(c.all, spare)
	c.awaitRest(true)
	spare.awaitGauges(gauges{ofChannel("holder"): 1, ofChannel("move_blocked"): 0})
	witness.awaitGauges(gauges{ofChannel("move_blocked"): 0})
}

func oneFile(t *testing.T) {
	addresses := []string{ownAddress(t), ownAddress(t), ownAddress(t)}
	config := fmt.Sprintf("cluster: {node: '${NODE}', listen: '${CLUSTER_LISTEN}', peers: [%s], secret: %q}\n", strings.Join(addresses, ", "), t.TempDir())
	// At first the file lists a node that will never come.
	file := testproc.NewServer(t, strings.Replace(config, "[", "["+ownAddress(t)+", ", 1))
	shared := file.ConfigFile
	var servers []*testproc.Server
	launch := func(s *testproc.Server, name, listen string) {
		args := []string{"serve", "--config", shared, "--listen", s.Addr, "--data", s.Data}
		s.Process = testproc.Command{Args: args, Env: []string{"NODE=" + name, "CLUSTER_LISTEN=" + listen}}.Start(t)
	}
	for i, address := range addresses {
		servers = append(servers, testproc.NewServer(t, ""))
		launch(servers[i], fmt.Sprint("n", i), address)
	}
	servers[0].Await("it said what it waits for", func() bool {
		return slowly(strings.Contains(servers[0].Client("status").Run(t).Stdout, "once every node in peers is up"))
	})
	file.Configure(config)
	for _, s := range servers {
		s.AwaitStderr("listening")
		s.Signal(syscall.SIGHUP)
	}
	servers[0].Await("it was ready", servers[0].Ready)
	publish(t, servers[0], lines(1, 1))

	servers[1].Stop()
	launch(servers[1], "renamed", addresses[1])
	if result := servers[1].Wait(); !strings.Contains(result.Stderr, `the data folder is that of node "n1"`) {
		t.Errorf("under another name, a node's folder gives %+v", result)
	}
}

func reusedName(t *testing.T) {
	const both, onlyOther = "channels: {channel: {}, other: {}}\n", "channels: {other: {}}\n"
	c := startNodes(t, 3, both)
	via := c.all[0].Server
	fill := func(text string) {
		c.reload(both)
		c.owner(c.all[0], nil)
		createDurable(t, via)
		publish(t, via, text)
	}
	fill(lines(1, 5))
	c.reload(onlyOther)
	time.Sleep(5 * time.Second) // longer than a channel without files keeps its stream
	if streams(c.all[0]) != 2 {
		t.Error("a channel that still has files has lost its stream")
	}
	fill(lines(6, 10))
	drain(t, via, lines(1, 10))

	c.reload(onlyOther)
	for _, n := range c.all {
		testkit.Must(t, os.RemoveAll(filepath.Join(n.Data, "channels", "channel")))
	}
	c.reload(onlyOther)
	fill(lines(11, 15))
	if got := via.Client("sub", "--from", "start", "--count", "5").Output(t); got != lines(11, 15) {
		t.Errorf("the new channel begins with %q", got)
	}
}

func streams(n *node) int {
	return len(testkit.Value(filepath.Glob(filepath.Join(n.Data, "cluster", "jetstream", "$G", "streams", "[0-9a-f]*"))))
}
