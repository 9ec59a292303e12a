//go:build linux

package cluster_test

import (
	"crypto/rand"
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

// randomMessage returns a message that keeps its size in Raft's log and on the links.
func randomMessage(size int) []byte {
	noise := make([]byte, size/4*3)
	_, _ = rand.Read(noise) // it never fails
	return []byte(`{"text":"` + base64.StdEncoding.EncodeToString(noise) + `"}`)
}

// One channel's batches are far more than the link to one follower carries, and the
// same owner has an idle channel, whose heartbeats go the same way.
func oneSlowFollower(t *testing.T) {
	bytesPerSecond, pause := 500_000, 100*time.Millisecond
	if *fullSize {
		bytesPerSecond, pause = 2_000_000, 0
	}
	c := startNodes(t, 3, "channels: {channel: {retain: {size: 16MiB}}, b: {}, c: {}, d: {}, e: {}, f: {}}\n")
	testproc.Eventually(t, "each node to own two channels", func() bool {
		owned := map[string]int{}
		for _, placement := range c.all[0].view().Channels {
			owned[placement.Owner]++
		}
		return slowly(owned["a"] == 2 && owned["b"] == 2 && owned["c"] == 2)
	})
	c.awaitReady()
	owner := c.owner(c.all[0], nil)
	slow, logged := c.others(owner)[0], len(owner.Stderr())
	throttle := func(bytesPerSecond int) {
		owner.to[slow].Throttle(bytesPerSecond)
		slow.to[owner].Throttle(bytesPerSecond)
	}
	throttle(bytesPerSecond)
	client, body, stored := c.connect("fast", owner.URL("channel")), randomMessage(mib-100), 0
	for end := time.Now().Add(15 * time.Second); time.Now().Before(end); time.Sleep(pause) {
		testkit.Must(t, client.Publish(c.context(), body))
		stored++
	}
	if strings.Contains(owner.Stderr()[logged:], "no longer owns") {
		t.Error("the owner has lost a channel")
	}
	for _, n := range c.all {
		_, peak := n.Memory()
		t.Logf("after %d MiB, node %s has taken at most %.0f MiB", stored, n.name, peak/mib)
		if peak > 512*mib {
			t.Errorf("node %s took more than 512 MiB", n.name)
		}
	}
	throttle(0)
	c.awaitReady()
}

// The nodes are in touch, but no batch gets through in time.
func stalledOwner(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	client := c.connect("large", owner.URL("channel"))
	for _, link := range owner.links {
		link.Throttle(100_000)
	}
	testkit.Must(t, client.PublishAsync(c.context(), randomMessage(mib-100)))
	owner.Await("it was not ready", func() bool { return slowly(!owner.Ready()) })
	if strings.Contains(owner.Stderr(), "no longer owns") {
		t.Error("the owner was ready until its term ended")
	}
	for _, link := range owner.links {
		link.Throttle(0)
	}
	testkit.Must(t, client.Flush(c.context()))
	c.awaitReady()
}
