package cluster

import (
	"context"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
)

// Segments differ from node to node, so files that have arrived are of use only with the
// same source. If it is away, a node waits about as long as it would take to copy them anew.
const (
	worthWaitingBytes  = 16 << 20
	leastSourceWait    = 10 * time.Second
	copyBytesPerSecond = 50 << 20
)

// sources returns the nodes to catch up from, in order of preference. The best copy, on the
// given node, comes after one that keeps up and is not the owner's, whose disk and link
// every publisher waits for.
func (r *replica) sources(best string, atLeast broker.Tip) []string {
	follower, _ := r.node.roster.best(r.channel.Name(), func(c copyState) bool {
		return c.Sound && c.Current && !c.Broken && !c.Owner && fromCluster(c.Tip) && c.Tip.Compare(atLeast) >= 0
	})
	if follower == "" || follower == best {
		return []string{best}
	}
	return []string{follower, best}
}

// awaitSource returns the node with which a broken copy of the files goes on, or nothing
// if there is none to wait for any longer.
func (r *replica) awaitSource(ctx context.Context, partial broker.PartialCopy) string {
	var patience time.Duration
	if partial.Bytes >= worthWaitingBytes {
		patience = leastSourceWait + time.Duration(partial.Bytes/copyBytesPerSecond)*time.Second
	}
	for deadline := time.Now().Add(patience); partial.Source != "" && ctx.Err() == nil; pause(ctx, stepEvery) {
		others := r.node.roster.reachable()
		for _, b := range others {
			if c := b.Copies[r.channel.Name()]; b.Node == partial.Source && c.Sound && c.Tip.Compare(partial.Tip) >= 0 {
				return b.Node
			}
		}
		if len(others) == 0 { // it is this node that is away
			deadline = time.Now().Add(patience)
		}
		if !time.Now().Before(deadline) {
			break
		}
	}
	return ""
}

// leastUseful returns how far a source must have come. A sound copy needs only something
// later than itself; what a damaged one has held, only its caller's goal tells.
func (r *replica) leastUseful(goal copyState) broker.Tip {
	tip, err := r.channel.Tip()
	if err != nil || r.channel.Damaged() {
		return goal.Tip
	}
	return broker.Tip{Term: tip.Term, Index: tip.Index + 1}
}
