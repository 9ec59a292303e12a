//go:build linux

package cluster_test

import (
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/testkit"
	"github.com/callsign-mq/callsign/internal/testproc"
)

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
	client, body, stored := c.connect("fast", owner.URL("channel")), []byte(testkit.Padded(mib)), 0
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
