//go:build linux

package cluster_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

const littleHistory = "channels: {channel: {retain: {size: 2MiB}}}\n"

func TestRoom(t *testing.T) {
	skipUnlessNamed(t)
	together(t, map[string]func(*testing.T){
		"a full majority refuses and drains": fullMajority,
		"one full node fills no other":       oneFullNode,
		"a full node keeps what it has":      fullThenLost,
		"a fast publisher is not refused":    fastPublisher,
		"a damaged copy makes room":          damagedWithoutRoom,
	})
}

func fullMajority(t *testing.T) {
	c := startOnDisks(t, littleHistory, 160, 160, 160)
	b, owner := c.newBacklog(), c.owner(c.all[0], nil)
	for _, n := range c.others(owner) {
		n.fill(t, 64*mib)
	}
	var err error
	for err == nil {
		err = b.try(c.context(), 500_000)
	}
	if stored := len(b.unread); !errors.Is(err, callsign.ErrFull) || stored < 10 {
		t.Fatalf("after %d messages, a publish ended with %v", stored, err)
	}
	// The followers alone must have it all.
	owner.loseDisk(t)
	owner.Launch()
	c.awaitReady()
	b.drain()
	b.resume(500_000)
	b.finish()
}

// The node that fills is the owner, so the channel must move too.
func oneFullNode(t *testing.T) {
	c := startOnDisks(t, littleHistory, 128, 128, 128)
	b, full := c.newBacklog(), c.owner(c.all[0], nil)
	release := full.fill(t, 0)
	c.owner(c.others(full)[0], full)
	for range 12 { // more than the disks hold
		b.add(20, 500_000)
		b.drain()
	}
	release()
	c.awaitReady()
	b.finish()
}

// A follower stores batches in Raft's log, and finds no room to apply them. They are
// acknowledged, and once the owner's disk is lost they are nowhere else.
func fullThenLost(t *testing.T) {
	c := startOnDisks(t, littleHistory, 96, 96, 96)
	b, owner := c.newBacklog(), c.owner(c.all[0], nil)
	full, absent := c.others(owner)[0], c.others(owner)[1]
	full.Stop()
	streams, saved := filepath.Join(full.Data, "cluster", "jetstream", "$G"), t.TempDir()
	testkit.Must(t, os.CopyFS(saved, os.DirFS(streams)))
	testkit.Must(t, syscall.Mount("tmpfs", streams, "tmpfs", 0, "size=1m")) // it goes with the node's disk
	testkit.Must(t, os.CopyFS(streams, os.DirFS(saved)))
	full.Start()
	absent.Kill()

	full.Await("its JetStream failed", func() bool {
		brief, cancel := context.WithTimeout(c.context(), 3*time.Second)
		defer cancel()
		_ = b.try(brief, 200_000) // the checker knows which were acknowledged
		return strings.Contains(full.Stderr(), "replication has failed")
	})
	if !strings.Contains(full.Stderr(), `starting it again" error="Error applying stream entries`) {
		t.Error("the node did not end the replica; has NATS changed its wording?")
	}
	owner.loseDisk(t)
	testkit.Must(t, syscall.Mount("tmpfs", streams, "tmpfs", syscall.MS_REMOUNT, "size=32m"))
	owner.Launch()
	absent.Launch()
	c.awaitReady()
	b.finish()
}

func damagedWithoutRoom(t *testing.T) {
	c := startOnDisks(t, littleHistory, 192, 192, 192)
	b := c.newBacklog()
	b.add(60, 500_000)
	owner := c.owner(c.all[0], nil)
	victim, absent := c.others(owner)[0], c.others(owner)[1]
	victim.awaitNoLag(owner) // or its old files would free too little
	victim.Stop()
	absent.Stop()
	victim.damageCopy(t)
	victim.fill(t, 24*mib)
	victim.Launch()
	victim.AwaitStderr("its old files are still needed")
	absent.Launch()
	c.awaitReady()
	if _, err := os.Stat(filepath.Join(victim.Data, "channels", "channel@aside")); err == nil {
		t.Error("the damaged files are still there")
	}
	b.finish()
}

// Nothing is owed, so history and the stream must make way as fast as messages come.
func fastPublisher(t *testing.T) {
	c := startOnDisks(t, oneChannel, 128, 192, 256)
	client, body := c.connect("fast", c.owner(c.all[0], nil).URL("channel")), randomMessage(250_000)
	for range 800 {
		testkit.Must(t, client.PublishAsync(c.context(), body))
	}
	testkit.Must(t, client.Flush(c.context()))
	c.awaitReady()
}
