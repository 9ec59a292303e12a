package broker

import (
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

const (
	// minGroup is the number of answers in one batch from which waiting can pay.
	minGroup = 8
	// longestGroupWait bounds the wait, however slow replication is.
	longestGroupWait = 2 * time.Millisecond
	// mostSkippedWaits is how many commits go without a wait, at most, after one in vain.
	mostSkippedWaits = 1024
)

// A groupWait lets clients that each wait for an answer share one replication. That costs
// three nodes as much as a hundred small messages do. Left alone, such clients fall into
// groups that take turns, and each waits for two replications.
//
// So after many answers, a cluster's owner waits until about as many commands have come
// back. Where they do not, it tries ever more seldom. The commit lock guards all but expected.
type groupWait struct {
	expected atomic.Int64 // events that the next batch should have, or zero
	longest  time.Duration
	backoff  int // commits to skip after the next wait in vain
	skipping int
}

// isDue reports whether the next commit is to wait, and so must be left to the committer's goroutine.
func (g *groupWait) isDue() bool { return g.expected.Load() > 0 }

// noteAnswers follows each commit, before its answers leave. It counts only those that waited for a replication.
func (c *committer) noteAnswers(answers int, took time.Duration) {
	g := &c.group
	g.expected.Store(0)
	if _, replicated := c.role.get().(replicatingOwner); !replicated || answers < minGroup {
		return
	}
	if g.skipping > 0 {
		g.skipping--
		return
	}
	c.core.look(func(core *channel.Channel) {
		clients := answers + core.OpenEvents()
		g.expected.Store(int64(clients - clients/16)) // the last few are not worth it
	})
	g.longest = min(2*took, longestGroupWait)
}

// awaitGroup precedes a commit. The caller holds the commit lock, and takes the requests.
func (c *committer) awaitGroup() {
	g := &c.group
	if !g.isDue() {
		return
	}
	deadline := time.NewTimer(g.longest)
	defer deadline.Stop()
	for !c.groupIsBack() {
		select {
		case <-c.requests:
		case <-deadline.C:
			g.backoff = min(2*g.backoff+1, mostSkippedWaits)
			g.skipping = g.backoff
			return
		}
	}
	g.backoff = max(0, g.backoff-1-g.backoff/8)
}

func (c *committer) groupIsBack() bool {
	back := true // a halted core has nothing to wait for
	c.core.look(func(core *channel.Channel) {
		back = int64(core.OpenEvents()) >= c.group.expected.Load() || core.OpenBytes() >= earlyCommitBytes
	})
	return back
}
