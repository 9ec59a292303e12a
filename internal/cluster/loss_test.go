//go:build linux

package cluster_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/history"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestLoss(t *testing.T) {
	skipUnlessNamed(t)
	together(t, map[string]func(*testing.T){
		"an empty disk hides nothing":        func(t *testing.T) { forgetfulVoter(t, false) },
		"a rolled-back disk hides nothing":   func(t *testing.T) { forgetfulVoter(t, true) },
		"two harmed disks hide nothing":      twoHarmedDisks,
		"a loss waits to be accepted":        acceptingALoss,
		"a loss of every copy is accepted":   acceptingATotalLoss,
		"a loss leaves other channels alone": lossBesideAHealthyChannel,
		"a deposed owner gives no old value": deposedOwner,
		"a survivor's stream is kept":        survivorWithALongerStream,
		"a full survivor is waited for":      survivorWithAFullDisk,
		"a stale node gives no backup":       backupOfANodeThatIsNotReady,
	})
}

// Two nodes acknowledge messages. One of them goes down, and the other forgets them
// and meets the third, which never had them.
func forgetfulVoter(t *testing.T, rolledBack bool) {
	c := startNodes(t, 3, oneChannel)
	b, owner := c.newBacklog(), c.owner(c.all[0], nil)
	forgetful, stale := c.others(owner)[0], c.others(owner)[1]
	forget := func() { forgetful.loseDisk(t) }
	if rolledBack {
		forget = forgetful.snapshot(t)
		b.outlast(stale)
	}
	stale.Kill()
	b.add(10, 100)
	owner.Kill()
	forget()
	forgetful.Launch()
	stale.Launch()
	stale.Await("the channel stopped or went on", func() bool { return slowly(stale.halted() || stale.Ready()) })
	halted := stale.halted()

	owner.Launch()
	c.awaitReady()
	b.finish()
	if !halted {
		t.Error("the channel went on without the node that had every message")
	}
}

// The messages are gone, so the channel must not go on as if they were not. One node's
// files are from before them, and the guard alone keeps it from starting anew.
func twoHarmedDisks(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	b, owner := c.newBacklog(), c.owner(c.all[0], nil)
	second, stale := c.others(owner)[0], c.others(owner)[1]
	rollBack := second.snapshot(t)
	b.outlast(stale)
	stale.Kill()
	b.add(10, 100)
	owner.loseDisk(t)
	rollBack()
	for _, n := range c.all {
		n.Launch()
	}
	stale.Await("the channel stopped or went on", func() bool { return slowly(stale.halted() || stale.Ready()) })
	if !stale.halted() {
		b.finish()
	}
}

// outlast publishes until a node has stored that the others have moved on.
func (b *backlog) outlast(witness *node) {
	marks := filepath.Join(witness.Data, "cluster", "marks")
	for range 4 {
		before, _ := os.ReadFile(marks) // it may not have been written yet
		for began := time.Now(); time.Since(began) < 5*time.Second; time.Sleep(100 * time.Millisecond) {
			b.add(1, 100)
			if now, _ := os.ReadFile(marks); string(now) != string(before) {
				break
			}
		}
	}
}

func (n *node) acceptLoss() testproc.Command {
	return testproc.Command{Args: []string{"cluster", "accept-loss", "--yes", "--url", n.URL("channel")}}
}

func acceptingALoss(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	second, survivor := c.others(owner)[0], c.others(owner)[1]
	accept := survivor.acceptLoss()
	if result := accept.Run(t); result.Code == 0 {
		t.Errorf("a healthy cluster accepted a loss: %+v", result)
	}
	createDurable(t, owner.Server)
	publish(t, owner.Server, lines(1, 5))
	survivor.awaitNoLag(owner)
	survivor.Kill()
	publish(t, owner.Server, lines(6, 10))
	bookmarks := strings.Fields(owner.Client("sub", "--from", "start", "--bookmarks", "--count", "7").Output(t))
	owner.loseDisk(t)
	second.loseDisk(t)
	survivor.Launch()
	second.Launch()

	const said = "ends at position 5"
	survivor.AwaitStderr(said)
	survivor.Await("/readyz said so", func() bool { return slowly(survivor.halted()) })
	if status := survivor.Client("status").Output(t); !strings.Contains(status, said) {
		t.Errorf("the status is\n%s", status)
	}
	if _, err := callsign.Connect(c.context(), survivor.URL("channel")); !errors.Is(err, callsign.ErrUnavailable) || !strings.Contains(err.Error(), said) {
		t.Errorf("a client was told %v", err)
	}
	if result := accept.Run(t); result.Code == 0 || !strings.Contains(result.Stderr, "every node must be running") {
		t.Errorf("with a node missing, accepting the loss gave %+v", result)
	}

	owner.Launch()
	testproc.Eventually(t, "the loss to be accepted", func() bool { return slowly(accept.Run(t).Code == 0) })
	c.awaitReady()
	publish(t, owner.Server, lines(11, 20))
	drain(t, second.Server, lines(1, 5)+lines(11, 20))
	if result := owner.Client("sub", "--from", bookmarks[len(bookmarks)-2], "--count", "1").Run(t); !strings.Contains(result.Stderr, "ahead of this log") {
		t.Errorf("a bookmark of a lost message gave %+v", result)
	}
}

func acceptingATotalLoss(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	publish(t, owner.Server, lines(1, 5))
	owner.damageCopy(t)
	for _, n := range c.others(owner) {
		n.loseDisk(t)
	}
	for _, n := range c.all {
		n.Launch()
	}
	owner.AwaitStderr("No sound copy is left")
	testproc.Eventually(t, "the loss to be accepted", func() bool { return slowly(owner.acceptLoss().Run(t).Code == 0) })
	c.awaitReady()
	createDurable(t, owner.Server)
	publish(t, owner.Server, lines(6, 10))
	drain(t, owner.Server, lines(6, 10))
	if bytesUnder(filepath.Join(owner.Data, "channels", "channel@aside")) == 0 {
		t.Error("the damaged files were not kept")
	}
}

func lossBesideAHealthyChannel(t *testing.T) {
	c := startNodes(t, 3, "channels: {channel: {}, lost: {}}\n")
	via, replaced := c.all[0], c.all[2]
	createDurable(t, via.Server)
	publish(t, via.Server, lines(1, 5))
	for _, n := range c.all {
		n.Kill()
	}
	for _, n := range c.all {
		n.damageCopyOf(t, "lost")
	}
	for _, n := range c.all {
		n.Launch()
	}
	for _, n := range c.all {
		n.AwaitStderr("No sound copy is left")
	}
	c.awaitReady()
	via.awaitGauges(gauges{ofChannel("channel_owned"): 1, `channel_owned{channel="lost"}`: 0})

	replaced.loseDisk(t)
	replaced.Launch()
	via.Await("the status named the channel that a node waits for", func() bool {
		return slowly(strings.Contains(via.Client("status").Run(t).Stdout, `does not vote yet (channel "lost"`))
	})

	testproc.Eventually(t, "the loss to be accepted", func() bool { return slowly(via.acceptLoss().Run(t).Code == 0) })
	for _, n := range c.all {
		n.AwaitStderr("replication starts anew")
	}
	via.awaitGauges(gauges{ofChannel("channel_owned"): 1, `channel_owned{channel="lost"}`: 1})
	c.awaitReady()
	publish(t, via.Server, lines(6, 10))
	drain(t, via.Server, lines(1, 10))
	replay := strings.Fields(via.Client("sub", "--from", "start", "--bookmarks", "--count", "10").Output(t))
	if first, last := replay[0], replay[len(replay)-2]; first[:16] != last[:16] {
		t.Errorf("the healthy channel has changed its epoch, from bookmark %s to %s", first, last)
	}
	for _, n := range c.all {
		if strings.Contains(n.Stderr(), `has stopped" channel=channel`) {
			t.Errorf("node %s has stopped the healthy channel", n.name)
		}
	}
}

// One cut link costs no election. Then the third node stops hearing the owner too, which
// goes on hearing it.
func deposedOwner(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	old := c.owner(c.all[0], nil)
	rival, third := c.others(old)[0], c.others(old)[1]
	reader := c.connect("reader", old.URL("channel")).Map("m")
	testkit.Must(t, reader.Set(c.context(), "k", []byte(`{"v":0}`)))
	old.mute(rival)
	rival.mute(old)
	rival.Await("it was not ready", func() bool { return slowly(!rival.Ready()) })
	rival.Await("it said why", func() bool {
		return slowly(strings.Contains(rival.Client("status").Run(t).Stdout, fmt.Sprintf("cannot reach node %q", old.name)))
	})
	writer := c.connect("writer", rival.URL("channel"), third.URL("channel")).Map("m")
	testkit.Must(t, writer.Set(c.context(), "k", []byte(`{"v":1}`)))
	if c.owner(third, nil) != old {
		t.Error("one cut link has deposed the owner")
	}

	old.mute(third)
	c.owner(third, old)
	testkit.Must(t, writer.Set(c.context(), "k", []byte(`{"v":2}`)))
	brief, cancel := context.WithTimeout(c.context(), 3*time.Second)
	defer cancel()
	if value, err := reader.Get(brief, "k"); err == nil && string(value) != `{"v":2}` {
		t.Errorf("the old owner answered %s", value)
	}
}

var mutants = flag.Bool("mutants", false, "show that the checker objects without the guard on deleting a copy, at the cost of a build")

func TestCheckerFailsWithoutTheGuard(t *testing.T) {
	const text = "func (g *guard) check(name string) error {"
	overlay := testkit.Mutant{File: "internal/cluster/guard.go", Text: text, Instead: text + "\nif true { return nil }"}.Overlay(t)
	if !*mutants {
		t.Skip("needs -mutants")
	}
	run := exec.Command(os.Args[0], "-test.run", "^TestLoss$/two_harmed_disks")
	run.Env = append(os.Environ(), fmt.Sprintf("GOFLAGS=%s -overlay=%s", os.Getenv("GOFLAGS"), overlay))
	output, err := run.CombinedOutput()
	_, verdict, found := strings.Cut(string(output), history.Lost.Error())
	if err == nil || !found {
		t.Fatalf("the checker did not object:\n%s", output)
	}
	t.Logf("%s%.80s", history.Lost, verdict)
}
