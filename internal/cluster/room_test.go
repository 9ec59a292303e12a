//go:build linux

package cluster_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testkit"
)

const littleHistory = "channels: {channel: {retain: {size: 2MiB}}}\n"

func TestRoom(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"a full majority refuses and drains": fullMajority,
		"one full node fills no other":       oneFullNode,
		"a full node keeps what it has":      fullThenLost,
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

// A follower's JetStream meets a full disk in the middle of its work. Its vote is then
// needed, since the owner's disk is lost.
func fullThenLost(t *testing.T) {
	c := startOnDisks(t, littleHistory, 96, 96, 96)
	b, owner := c.newBacklog(), c.owner(c.all[0], nil)
	full := c.others(owner)[0]
	// It has several entries to apply at once, and room only for Raft's log of them.
	full.Signal(syscall.SIGSTOP)
	b.add(8, 200_000)
	testkit.Must(t, os.Remove(filepath.Join(full.Data, "reserve")))
	release := full.fill(t, 2*mib)
	full.Signal(syscall.SIGCONT)
	full.Await("it found the disk full", func() bool {
		return strings.Contains(full.Stderr(), "replication has failed") || strings.Contains(full.Stderr(), "stops following")
	})
	owner.loseDisk(t)
	owner.Launch()
	release()
	c.awaitReady()
	b.finish()
}

func damagedWithoutRoom(t *testing.T) {
	c := startOnDisks(t, littleHistory, 192, 192, 192)
	b := c.newBacklog()
	b.add(60, 500_000)
	victim := c.others(c.owner(c.all[0], nil))[0]
	victim.Stop()
	victim.damageCopy(t)
	victim.fill(t, 24*mib)
	victim.Start()
	if _, err := os.Stat(filepath.Join(victim.Data, "channels", "channel@aside")); err == nil {
		t.Error("the damaged files are still there")
	}
	b.finish()
}
