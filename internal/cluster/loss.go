package cluster

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

// A channel whose acknowledged batches may be gone gets no owner: too few nodes vote,
// or none can read its way to the stream's end. This file only says so, and carries
// an administrator's word to go on. Then all nodes set JetStream's files aside and start
// anew, from the best copy of each channel that is left (see rescue).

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
		owned := n.owner(name) != ""
		if owned {
			n.standing.change(func(*standingState) { delete(n.standing.pardoned, name) })
		}
		harmed := holders.count(beats, func(b *beat) bool { return b.Blank || b.Copies[name].Broken })
		// While a majority could elect an owner, it has the time for several elections.
		patience := 10 * settleTime
		if holders.count(beats, func(b *beat) bool { return b.Copies[name].Stream && b.Copies[name].Sound }) < holders.majority() {
			patience = 3 * settleTime
		}
		if n.standing.lossAccepted(name) { // its stream is being made anew
			patience = 20 * settleTime
		}
		if l.ownerless[name].heldFor(!owned && harmed > 0 && ch.Config().Persistent() && r.begun(beats)) < patience {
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
	if len(runs) < r.members().size {
		return 0
	}
	return xxh3.Hash(fmt.Append(nil, runs)) // maps print in order
}

var errNodeMissing = fault.New(fault.BadRequest, "every node must be running; start each one whose disk is lost with an empty data folder")

// AcceptLoss has the channels that have stopped go on from their best copies, each in
// a new epoch. It returns them, and does not wait for that.
func (n *Node) AcceptLoss() ([]clusterstate.Loss, error) {
	losses := n.Losses()
	if len(losses) == 0 {
		return nil, fault.New(fault.BadRequest, "no channel has stopped for a loss")
	}
	// A node that came back later could have gone further than the others.
	if n.exclusion() != "" {
		return nil, fault.New(fault.BadRequest, "ask another node: %s", n.exclusion())
	}
	if !n.roster.complete(n.roster.members()) {
		return nil, errNodeMissing
	}
	if err := n.awaitRescues(); err != nil {
		return nil, err
	}
	losses = slices.Clone(losses)
	for i, loss := range losses {
		losses[i] = n.describeLoss(loss.Channel, n.roster.everyone())
	}
	next := acceptance{Runs: n.roster.runs()}
	for _, b := range n.roster.everyone() {
		next.Round = max(next.Round, b.Asks.Round+1, b.Accepted.Round+1)
	}
	n.standing.change(func(*standingState) { n.standing.asked = next })
	n.announce()
	return losses, nil
}

// awaitRescues returns nil once the copies have all that the nodes' stream files can add.
// An acceptance ends every stream, so that goes for channels that have not stopped too.
func (n *Node) awaitRescues() error {
	for deadline := time.Now().Add(2 * settleTime); ; pause(n.running, stepEvery) {
		var busy []string
		beats := n.roster.everyone()
		for _, ch := range n.broker.Channels() {
			if !ch.Config().Persistent() || n.owner(ch.Name()) != "" {
				continue
			}
			left := survey(ch.Name(), beats)
			if len(left.full) > 0 {
				return fault.New(fault.BadRequest, "nothing was given up, since a disk is full. %s", askForRoom(left.full))
			}
			busy = append(busy, left.busy...)
		}
		if len(busy) == 0 && len(beats) >= n.roster.members().size {
			return nil
		}
		if n.running.Err() == nil && time.Now().Before(deadline) {
			continue
		}
		if len(busy) == 0 {
			return errNodeMissing
		}
		slices.Sort(busy)
		return fault.New(fault.BadRequest, "nothing was given up, since messages are still being recovered from the stream files of %s; try again shortly",
			clusterstate.NameNodes(slices.Compact(busy)))
	}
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

// obey sets JetStream's files aside, which are not in use, for an acceptance.
func (s *standing) obey(a acceptance) error {
	s.node.config.Logger.Warn("an administrator has accepted a loss; replication starts anew from the best copy of each channel")
	if err := s.setFilesAside(); err != nil {
		return err
	}
	s.founding, s.diskFull = true, false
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
