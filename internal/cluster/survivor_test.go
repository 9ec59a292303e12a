//go:build linux

package cluster_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func (n *node) awaitNoLag(owner *node) {
	n.Await("it had caught up", func() bool {
		lag, known := owner.view().Channels["channel"].Lag[n.name]
		return slowly(known && lag == 0)
	})
}

// loseTwoDisks stops all nodes. The one that keeps its disk has messages 1 to 5 in its
// log, and 6 to 10 only in its stream.
func (c *nodes) loseTwoDisks() (survivor *node) {
	t, owner := c.t, c.owner(c.all[0], nil)
	second, survivor := c.others(owner)[0], c.others(owner)[1]
	createDurable(t, owner.Server)
	second.loseDisk(t) // the stream keeps what this node lacks
	publish(t, owner.Server, lines(1, 5))
	survivor.awaitNoLag(owner)
	channels, saved := filepath.Join(survivor.Data, "channels"), t.TempDir()
	survivor.Signal(syscall.SIGSTOP)
	testproc.Eventually(t, "the files to stand still", func() bool {
		return os.RemoveAll(saved) == nil && os.CopyFS(saved, os.DirFS(channels)) == nil
	})
	survivor.Signal(syscall.SIGCONT)
	publish(t, owner.Server, lines(6, 10))
	survivor.awaitNoLag(owner)
	survivor.Kill()
	owner.loseDisk(t)
	testkit.Must(t, os.RemoveAll(channels))
	testkit.Must(t, os.CopyFS(channels, os.DirFS(saved)))
	return survivor
}

// acceptAndDrain fails the test unless all of loseTwoDisks' messages outlive the loss.
func (c *nodes) acceptAndDrain(via *node) {
	via.Await("the channel stopped", func() bool { return slowly(via.halted()) })
	testproc.Eventually(c.t, "the loss to be accepted", func() bool { return slowly(via.acceptLoss().Run(c.t).Code == 0) })
	c.awaitReady()
	publish(c.t, via.Server, lines(11, 20))
	drain(c.t, via.Server, lines(1, 15))
}

func survivorWithALongerStream(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	survivor := c.loseTwoDisks()
	for _, n := range c.all {
		n.Launch()
	}
	c.acceptAndDrain(c.others(survivor)[0])
	if len(files(filepath.Join(survivor.Data, "cluster", "jetstream@aside"))) == 0 {
		t.Error("the survivor's stream files were not set aside")
	}
}

func survivorWithAFullDisk(t *testing.T) {
	c := startOnDisks(t, oneChannel, 96, 96, 96)
	survivor := c.loseTwoDisks()
	release := survivor.fill(t, mib)
	for _, n := range c.all {
		n.Launch()
	}
	// The node gives up its reserve, which the other program then takes too.
	via := c.others(survivor)[0]
	via.Await("the channel stopped", func() bool { return slowly(len(via.view().Losses) > 0) })
	releaseMore := survivor.fill(t, mib)
	remedy := `Free space on node "` + survivor.name + `"`
	via.Await("the channel's state was known", func() bool {
		losses := via.view().Losses
		return slowly(len(losses) > 0 && len(losses[0].FullNodes) > 0 && !strings.Contains(losses[0].Reason, "cannot be reached"))
	})
	if result := via.acceptLoss().Run(t); result.Code == 0 || !strings.Contains(result.Stderr, remedy) {
		t.Fatalf("with the survivor's disk full, accepting the loss gave %+v", result)
	}
	status := via.Client("status").Output(t)
	if !strings.Contains(status, remedy) || !strings.Contains(status, "is not ready: its disk is full") || strings.Contains(status, "accept-loss") {
		t.Errorf("the status is\n%s", status)
	}
	release()
	releaseMore()
	c.acceptAndDrain(via)
}

func backupOfANodeThatIsNotReady(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	stale := c.others(owner)[0]
	stale.isolate()
	publish(t, owner.Server, lines(1, 5))
	stale.Await("it was not ready", func() bool { return slowly(!stale.Ready()) })
	file, data := filepath.Join(t.TempDir(), "backup.tar"), filepath.Join(t.TempDir(), "data")
	if result := stale.Client("backup", file).Run(t); result.Code == 0 || !strings.Contains(result.Stderr, "cannot reach a majority") {
		t.Fatalf("a backup of a node that is cut off gave %+v", result)
	}
	testproc.Command{Args: []string{"backup", file, "--url", stale.URL("channel") + "," + owner.URL("channel")}}.Output(t)
	testproc.Command{Args: []string{"restore", "--data", data, file}}.Output(t)
	if verified := (testproc.Command{Args: []string{"verify", "--data", data}}).Output(t); !strings.Contains(verified, "with 5 messages") {
		t.Errorf("the backup has: %s", verified)
	}
}
