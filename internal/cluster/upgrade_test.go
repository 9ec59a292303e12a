//go:build linux

package cluster_test

import (
	"flag"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

var released = flag.String("released", "", "the `program` of an earlier release, whose cluster TestUpgrade upgrades")

// One node is far behind, so its part of the stream is still there.
func TestUpgrade(t *testing.T) {
	if *released == "" {
		t.Skip("needs -released")
	}
	upgrade := func(stop syscall.Signal) func(*testing.T) {
		return func(t *testing.T) {
			c, old := newNodes(t, 3, oneChannel), map[*node]*exec.Cmd{}
			for _, n := range c.all {
				old[n] = exec.Command(*released, "serve", "--listen", n.Addr, "--data", n.Data, "--config", n.ConfigFile)
				testkit.Must(t, old[n].Start())
				t.Cleanup(func() { _ = old[n].Process.Kill() }) // it has ended, unless the test failed
			}
			end := func(n *node) {
				testkit.Must(t, old[n].Process.Signal(stop))
				_ = old[n].Wait() // a kill is no success
			}
			for _, n := range c.all {
				testproc.Eventually(t, "the old node to be ready", func() bool { return slowly(n.Ready()) })
			}
			behind, rest := c.all[0], c.all[1:]
			createDurable(t, behind.Server)
			publish(t, behind.Server, lines(1, 100))
			end(behind)
			testproc.Eventually(t, "another owner", func() bool {
				owner := rest[0].view().Channels["channel"].Owner
				return slowly(owner != "" && owner != behind.name)
			})
			publish(t, rest[0].Server, lines(101, 2000))
			end(rest[0])
			end(rest[1])

			c.start()
			if strings.Contains(behind.Stderr(), "copying the channel") {
				t.Error("the node that was behind did not read the old entries")
			}
			publish(t, behind.Server, lines(2001, 2010))
			c.awaitReady()
			testproc.Eventually(t, "it to have all", func() bool {
				lag, known := rest[0].view().Channels["channel"].Lag[behind.name]
				return slowly(known && lag == 0)
			})
			for _, n := range c.all {
				n.Kill()
			}
			drain(t, leave(t, behind), lines(1, 2000))
		}
	}
	together(t, map[string]func(*testing.T){"after a clean stop": upgrade(syscall.SIGTERM), "after kill -9": upgrade(syscall.SIGKILL)})
}
