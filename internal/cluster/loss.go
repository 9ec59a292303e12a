package cluster

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A channel whose acknowledged batches may be gone gets no owner: too few nodes vote,
// or none can read its way to the stream's end. This file only says so, and carries
// an administrator's word to go on. Then all nodes delete JetStream's files and start
// anew, from the best copy of each channel that is left.

// losses are the channels that have stopped.
type losses struct {
	ownerless map[string]*conditionTimer
	current   atomic.Pointer[[]clusterstate.Loss]
}

// watchForLoss halts the channels that may have lost batches, and frees those that
// have an owner again.
func (n *Node) watchForLoss() {
	l, beats := &n.standing.losses, n.everyone()
	if l.ownerless == nil {
		l.ownerless = map[string]*conditionTimer{}
	}
	var found []clusterstate.Loss
	for _, ch := range n.broker.Channels() {
		name := ch.Name()
		if l.ownerless[name] == nil {
			l.ownerless[name] = new(conditionTimer)
		}
		owned := n.owner(name) != ""
		if owned {
			n.standing.change(func(*standingState) { delete(n.standing.pardoned, name) })
		}
		harmed := count(beats, func(b *beat) bool { return b.Blank || b.Copies[name].Broken })
		// While a majority could elect an owner, it has the time for several elections.
		patience := 10 * settleTime
		if count(beats, func(b *beat) bool { return b.Copies[name].Stream && b.Copies[name].Sound }) < n.roster.majority() {
			patience = 3 * settleTime
		}
		if l.ownerless[name].heldFor(!owned && harmed > 0 && ch.Config().Persistent() && begun(name, beats)) < patience {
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
	l.current.Store(&found)
}

func (n *Node) describeLoss(name string, beats []*beat) clusterstate.Loss {
	loss := clusterstate.Loss{Channel: name}
	var best copyState
	var causes []string
	slices.SortFunc(beats, func(a, b *beat) int { return strings.Compare(a.Node, b.Node) })
	for _, b := range beats {
		c := b.Copies[name]
		switch {
		case b.Blank:
			causes = append(causes, fmt.Sprintf("node %q has lost its files", b.Node))
		case c.Broken:
			causes = append(causes, fmt.Sprintf("the copy of node %q is damaged or too far behind", b.Node))
		case !b.Votes:
			causes = append(causes, fmt.Sprintf("node %q cannot write to its disk", b.Node))
		}
		if c.Sound && c.Tip.Compare(best.Tip) > 0 {
			best, loss.Node, loss.LastPosition = c, b.Node, uint64(max(c.Head, 1)-1)
		}
	}
	if missing := n.roster.size - len(beats); missing > 0 {
		causes = append(causes, fmt.Sprintf("%d of %d nodes cannot be reached", missing, n.roster.size))
	}
	left := "No copy is left"
	if loss.Node != "" {
		left = fmt.Sprintf("The best copy, on node %q, ends at position %d, and may lack what came after", loss.Node, loss.LastPosition)
	}
	loss.Reason = fmt.Sprintf(`acknowledged messages may be gone, so the channel has stopped: %s. %s. `+
		`Bring the nodes back with their files, or run "callsign cluster accept-loss"`, strings.Join(causes, "; "), left)
	return loss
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

// An acceptance is an administrator's word to go on without what may be gone. It holds
// only for the processes that ran when it was given.
type acceptance struct {
	Runs  uint64 // a digest
	Round uint64 // rises with each
}

// runs returns the digest of all nodes' runs, or zero if some have not been heard.
func (r *roster) runs() uint64 {
	runs := map[string]uint64{r.self: r.run}
	for _, b := range r.known() {
		runs[b.Node] = b.Run
	}
	if len(runs) < r.size {
		return 0
	}
	return xxh3.Hash(fmt.Append(nil, runs)) // maps print in order
}

// AcceptLoss has the channels that have stopped go on from their best copies, each in
// a new epoch. It returns them, and does not wait for that.
func (n *Node) AcceptLoss() ([]clusterstate.Loss, error) {
	losses := n.Losses()
	if len(losses) == 0 {
		return nil, fault.New(fault.BadRequest, "no channel has stopped for a loss")
	}
	// A node that came back later could have gone further than the others.
	if !n.roster.complete() {
		return nil, fault.New(fault.BadRequest, "every node must be running; start each one whose disk is lost with an empty data folder")
	}
	next := acceptance{Runs: n.roster.runs()}
	for _, b := range n.everyone() {
		next.Round = max(next.Round, b.Asks.Round+1, b.Accepted.Round+1)
	}
	n.standing.change(func(*standingState) { n.standing.asked = next })
	n.announce()
	return losses, nil
}

// dueAcceptance returns an acceptance on which this node has yet to act.
func (s *standing) dueAcceptance() (a acceptance, due bool) {
	told, runs := s.state(), s.node.roster.runs()
	asks := []acceptance{told.Asks}
	for _, b := range s.node.roster.known() {
		asks = append(asks, b.Asks)
	}
	for _, asked := range asks {
		if runs != 0 && asked.Runs == runs && asked.Round > max(a.Round, told.Accepted.Round) {
			a, due = asked, true
		}
	}
	return a, due
}

// obey deletes JetStream's files, which are not in use, for an acceptance.
func (s *standing) obey(a acceptance) error {
	s.node.config.Logger.Warn("an administrator has accepted a loss; replication starts anew from the best copy of each channel")
	if err := s.deleteFiles(); err != nil {
		return err
	}
	s.founding, s.resting = true, false
	clear(s.losses.ownerless)
	pardoned := map[string]bool{}
	for name := range *s.node.replicas.Load() {
		pardoned[name] = true
	}
	s.change(func(told *standingState) { told.Accepted, s.pardoned = a, pardoned })
	return nil
}

// awaitFounders reports whether some node has yet to act on the acceptance. If one has
// restarted since, the acceptance is void.
func (s *standing) awaitFounders() bool {
	accepted, roster := s.state().Accepted, s.node.roster
	s.founding = accepted.Runs == roster.runs()
	return s.founding && count(roster.known(), func(b *beat) bool { return b.Accepted != accepted }) > 0
}

// lossAccepted reports whether what this node's copy of a channel may have held, beyond
// the best copy, has been given up.
func (s *standing) lossAccepted(channelName string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pardoned[channelName]
}
