package cluster

import (
	"maps"
	"slices"
	"time"
)

// A watch follows the cluster's health from one round to the next.
type watch struct {
	node       *Node
	reachable  map[string]bool
	differing  map[string]*conditionTimer
	warned     map[string]bool
	cutOff     conditionTimer
	alone      bool
	metaBad    conditionTimer
	othersWell conditionTimer
}

// report logs what has changed.
func (w *watch) report() {
	n, logger := w.node, w.node.config.Logger
	if w.reachable == nil {
		w.reachable, w.differing, w.warned = map[string]bool{}, map[string]*conditionTimer{}, map[string]bool{}
	}
	self, known := n.ownBeat(), n.roster.known()
	for _, b := range known {
		reachable := n.roster.answers(b)
		if _, seen := w.reachable[b.Node]; !seen {
			w.differing[b.Node] = new(conditionTimer)
			if len(w.differing) >= n.roster.size {
				logger.Error("there are more nodes than peers lists; a node that replaces another must take its name", "node", b.Node)
			}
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
	alone := w.cutOff.heldFor(!n.roster.leased()) > settleTime
	if alone && !w.alone {
		logger.Warn("this node cannot reach a majority, and serves no clients until it does", "peers", n.config.Peers)
	}
	w.alone = alone
}

// differences returns the channels that two nodes configure differently.
func differences(a, b *beat) []string {
	all := maps.Clone(a.Copies)
	maps.Copy(all, b.Copies)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool {
		return a.Copies[name].Settings == b.Copies[name].Settings
	})
}

// unhealthyFor returns for how long part of this node's JetStream has been of no use
// while every other node has been well.
func (w *watch) unhealthyFor(bus *bus) time.Duration {
	n := w.node
	othersWell := w.othersWell.heldFor(1+len(n.roster.ready()) >= n.roster.size)
	longest := w.metaBad.heldFor(!bus.server.JetStreamIsCurrent())
	for _, r := range *n.replicas.Load() {
		longest = max(longest, time.Duration(r.unhealthyFor.Load()))
	}
	return min(longest, othersWell)
}
