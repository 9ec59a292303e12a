package cluster

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

// A channel whose acknowledged batches may be gone gets no owner: too few nodes vote,
// or none can read its way to the stream's end. It stays stopped until the nodes return,
// or there is an acceptance.

// losses are the channels that have stopped.
type losses struct {
	ownerless map[string]*conditionTimer
	current   atomic.Pointer[[]clusterstate.Loss]
}

// watchForLoss halts the channels that may have lost batches, and frees those that
// have an owner again.
func (n *Node) watchForLoss() {
	l, beats := &n.standing.losses, n.roster.everyone()
	if l.ownerless == nil {
		l.ownerless = map[string]*conditionTimer{}
	}
	var found []clusterstate.Loss
	for name, r := range *n.replicas.Load() {
		ch, holders := r.channel, r.holders()
		if l.ownerless[name] == nil {
			l.ownerless[name] = new(conditionTimer)
		}
		owner := n.owner(name)
		if owner != "" {
			n.standing.endRenewal(name, owner)
		}
		harmed := holders.count(beats, func(b *beat) bool { return b.Blank || b.Copies[name].Broken })
		// While a majority could elect an owner, it has the time for several elections.
		patience := 10 * settleTime
		if holders.count(beats, func(b *beat) bool { return b.Copies[name].Stream && b.Copies[name].Sound }) < holders.majority() {
			patience = 3 * settleTime
		}
		if n.standing.renewalOf(name) != notRenewed {
			patience = 20 * settleTime
		}
		if l.ownerless[name].heldFor(owner == "" && harmed > 0 && ch.Config().Persistent() && r.begun(beats)) < patience {
			if ch.Halted() {
				n.config.Logger.Info("the channel is no longer stopped", "channel", name)
			}
			ch.Halt("")
			continue
		}
		loss := n.describeLoss(name, beats)
		if !ch.Halted() {
			n.config.Logger.Error("the channel has stopped", "channel", name, "cause", loss.Reason)
		}
		ch.Halt(loss.Reason)
		found = append(found, loss)
	}
	slices.SortFunc(found, func(a, b clusterstate.Loss) int { return strings.Compare(a.Channel, b.Channel) })
	l.current.Store(&found)
}

func (n *Node) describeLoss(name string, beats []*beat) clusterstate.Loss {
	slices.SortFunc(beats, func(a, b *beat) int { return strings.Compare(a.Node, b.Node) })
	left := survey(name, beats)
	loss := clusterstate.Loss{
		Channel: name, Node: left.node, LastPosition: uint64(max(left.best.Head, 1) - 1), LastBatch: left.best.Tip.Index,
		FullNodes: left.full, StrandedOn: left.stranded,
	}
	holders := n.roster.members()
	if r := (*n.replicas.Load())[name]; r != nil {
		holders = r.holders()
	}
	var causes []string
	for _, b := range holders.among(beats) {
		c := b.Copies[name]
		switch {
		case slices.Contains(left.full, b.Node):
			causes = append(causes, fmt.Sprintf("the disk of node %q is full", b.Node))
		case b.Blank && c.Tip.Index > 0:
			causes = append(causes, fmt.Sprintf("node %q has a copy, but was replaced or rolled back", b.Node))
		case b.Blank:
			causes = append(causes, fmt.Sprintf("node %q has lost its files", b.Node))
		case c.Broken && c.Sound:
			causes = append(causes, fmt.Sprintf("node %q had fallen behind", b.Node))
		case c.Broken:
			causes = append(causes, fmt.Sprintf("the copy of node %q is damaged", b.Node))
		case !b.Votes:
			causes = append(causes, fmt.Sprintf("node %q does not vote", b.Node))
		}
	}
	if missing := holders.size - holders.count(beats, anyBeat); missing > 0 {
		causes = append(causes, fmt.Sprintf("%d of %d nodes cannot be reached", missing, holders.size))
	}
	if len(left.full) > 0 {
		loss.Reason = fmt.Sprintf("the channel has stopped: %s. %s", strings.Join(causes, "; "), askForRoom(left.full))
		return loss
	}
	loss.Reason = fmt.Sprintf(`acknowledged messages may be gone, so the channel has stopped: %s. %s. `+
		`Bring the nodes back with their files, or run "callsign cluster accept-loss"`, strings.Join(causes, "; "), describeBest(loss))
	return loss
}

func describeBest(loss clusterstate.Loss) string {
	text := "No sound copy is left"
	if loss.Node != "" {
		text = fmt.Sprintf("The best copy, on node %q, ends at %s, and may lack what came after", loss.Node, loss.End())
	}
	if len(loss.StrandedOn) > 0 {
		text += fmt.Sprintf(". Later messages may be in the stream files of %s, but cannot be joined to a copy", clusterstate.NameNodes(loss.StrandedOn))
	}
	return text
}

func askForRoom(nodes []string) string {
	return fmt.Sprintf("Free space on %s first: acknowledged messages may be only there. "+
		"To give up a node's data instead, stop it and empty its data folder", clusterstate.NameNodes(nodes))
}

// Losses returns the channels that have stopped because acknowledged batches may be gone.
func (n *Node) Losses() []clusterstate.Loss {
	if current := n.standing.losses.current.Load(); current != nil {
		return *current
	}
	return nil
}

// Halted reports whether there are any Losses.
func (n *Node) Halted() bool { return len(n.Losses()) > 0 }

// anyHalted reports whether this node, or one in reach, has stopped a channel.
func (n *Node) anyHalted() bool {
	return n.Halted() || count(n.roster.reachable(), func(b *beat) bool { return b.Halted }) > 0
}
