package cluster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

// An acceptance is an administrator's word to go on without what may be gone. All nodes then
// set JetStream's files aside and start anew, from the best copy of each channel that is left
// (see rescue). It holds only for the processes that ran when it was given.
type acceptance struct {
	Runs  uint64 // a digest
	Round uint64 // rises with each
}

// A renewal is what an acceptance does to a channel, until that has an owner again.
type renewal int

const (
	notRenewed   renewal = iota
	renewedWhole         // it had an owner, so nothing need be lost
	renewedLost          // what the best copy lacks has been given up
)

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
	owned := filter(slices.Collect(maps.Keys(*n.replicas.Load())), func(name string) bool { return n.Outage(name) == "" })
	n.standing.change(func(told *standingState) { told.Asks, told.Keeps = next, owned })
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

// allStates returns this node's standing, and each other's as it last said.
func (s *standing) allStates() []standingState {
	states := []standingState{s.state()}
	for _, b := range s.node.roster.known() {
		states = append(states, b.standingState)
	}
	return states
}

// dueAcceptance returns an acceptance on which this node has yet to act.
func (s *standing) dueAcceptance() (a acceptance, due bool) {
	done, runs := s.state().Accepted, s.node.roster.runs()
	for _, asker := range s.allStates() {
		if runs != 0 && asker.Asks.Runs == runs && asker.Asks.Round > max(a.Round, done.Round) {
			a, due = asker.Asks, true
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
	renewals := map[string]renewal{}
	for name := range *s.node.replicas.Load() {
		renewals[name] = renewedLost
	}
	for _, asker := range s.allStates() {
		if asker.Asks == a {
			for _, name := range asker.Keeps {
				renewals[name] = renewedWhole
			}
		}
	}
	s.change(func(told *standingState) { told.Accepted, s.renewals = a, renewals })
	return nil
}

// awaitFounders reports whether some node has yet to act on the acceptance. If one has
// restarted since, the acceptance is void.
func (s *standing) awaitFounders() bool {
	accepted, roster := s.state().Accepted, s.node.roster
	s.founding = accepted.Runs == roster.runs()
	if s.founding && count(roster.known(), func(b *beat) bool { return b.Accepted != accepted }) > 0 {
		return true
	}
	s.change(func(told *standingState) {
		if told.Asks == accepted {
			told.Keeps = nil
		}
	})
	return false
}

func (s *standing) renewalOf(channelName string) renewal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.renewals[channelName]
}

// lossAccepted reports whether what this node's copy of a channel may have held, beyond
// the best copy, has been given up.
func (s *standing) lossAccepted(channelName string) bool {
	return s.renewalOf(channelName) == renewedLost
}

// keptWhole reports whether a copy at a tip has all that was acknowledged before the stream
// was made anew. A node that has restarted since the acceptance has forgotten how far it came.
func (r *replica) keptWhole(tip broker.Tip) bool {
	name, standing, roster := r.stream.channel, &r.node.standing, r.node.roster
	further := count(roster.known(), func(b *beat) bool { return b.Copies[name].Replicated.Compare(tip) > 0 })
	return standing.renewalOf(name) == renewedWhole && standing.state().Accepted.Runs == roster.runs() &&
		further == 0 && r.replicated.Load().Compare(tip) <= 0
}

// endRenewal notes a channel's owner, unless that has yet to act on the acceptance.
func (s *standing) endRenewal(channelName, owner string) {
	if s.renewalOf(channelName) == notRenewed {
		return
	}
	accepted, roster := s.state().Accepted, s.node.roster
	if roster.beatOf(owner).Accepted == accepted || accepted.Runs != roster.runs() {
		s.change(func(*standingState) { delete(s.renewals, channelName) })
	}
}
