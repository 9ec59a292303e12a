package cluster

import (
	"slices"
	"time"
)

// A watch follows the cluster's health from one round to the next.
type watch struct {
	reachable map[string]bool
	differing map[string]*conditionTimer
	warned    map[string]bool
	cutOff    conditionTimer
	alone     bool
}

// report logs what has changed.
func (w *watch) report(n *Node) {
	logger := n.config.Logger
	if w.reachable == nil {
		w.reachable, w.differing, w.warned = map[string]bool{}, map[string]*conditionTimer{}, map[string]bool{}
	}
	self, known := n.roster.own.Load(), n.roster.known()
	for _, b := range known {
		reachable := n.roster.reaches(b.Node)
		if _, seen := w.reachable[b.Node]; !seen {
			w.differing[b.Node] = new(conditionTimer)
		}
		if reachable && !w.reachable[b.Node] {
			logger.Info("node is reachable", "node", b.Node)
		} else if !reachable && w.reachable[b.Node] {
			logger.Warn("node is unreachable", "node", b.Node)
		}
		w.reachable[b.Node] = reachable

		// A reload reaches the nodes one after another.
		channels := differences(self, b)
		differs := w.differing[b.Node].heldFor(reachable && len(channels) > 0) > settleTime
		if differs && !w.warned[b.Node] {
			logger.Warn("node's channel settings differ from this one's; each channel runs by its owner's", "node", b.Node, "channels", channels)
		}
		w.warned[b.Node] = differs
	}
	alone := w.cutOff.heldFor(!n.roster.hasMajority(n.roster.members())) > settleTime
	if alone && !w.alone && n.roster.isTwin() {
		logger.Error("another process runs under this node's name; give it a name of its own", "node", n.config.Node)
	} else if alone && !w.alone {
		logger.Warn("this node cannot reach a majority, and serves no clients until it does", "peers", n.links.peers.all(n.roster.layout()))
	}
	w.alone = alone
}

// differences returns the channels that two nodes configure differently.
func differences(a, b *beat) []string {
	var names []string
	for name, c := range a.Copies {
		if c.Settings != b.Copies[name].Settings {
			names = append(names, name)
		}
	}
	for name := range b.Copies {
		if _, has := a.Copies[name]; !has {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// health follows one bus.
type health struct{ metaBad, othersWell conditionTimer }

// badFor returns for how long part of this node's JetStream has been of no use
// while every other node has been well.
func (h *health) badFor(n *Node, bus *bus) time.Duration {
	othersWell := h.othersWell.heldFor(1+count(n.roster.reachable(), isReady) >= n.roster.members().size)
	longest := h.metaBad.heldFor(!bus.server.JetStreamIsCurrent())
	for _, r := range *n.replicas.Load() {
		longest = max(longest, time.Duration(r.unhealthyFor.Load()))
	}
	return min(longest, othersWell)
}
