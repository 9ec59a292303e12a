package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

// tendLayout founds the cluster, raises its feature level, and stores the layout.
func (n *Node) tendLayout() {
	roster := n.roster
	l, beats, listed := roster.layout(), roster.everyone(), roster.listed.Load()
	if !l.founded() && int64(len(beats)) == listed && count(beats, func(b *beat) bool { return b.Listed == listed }) == len(beats) {
		founders := map[string]membership{}
		for _, b := range beats {
			founders[b.Node] = membership{Version: 1, State: clusterstate.Member}
		}
		roster.adopt(&layout{Nodes: founders})
	}
	if members := roster.members(); l.founded() && members.count(beats, func(b *beat) bool { return b.Level > l.Level }) == members.size {
		roster.adopt(&layout{Level: l.Level + 1})
	}
	if l = roster.layout(); l == n.stored || n.outdated() {
		return
	}
	if err := l.write(n.config); err != nil {
		n.config.Logger.Debug("cannot store the cluster's layout", "error", err)
		return
	}
	n.stored = l
}

// outdated reports whether the cluster uses features that this release lacks.
func (n *Node) outdated() bool { return n.roster.layout().Level > n.config.level }

// exclusion says why this node may take no part in the cluster, if it may not.
func (n *Node) exclusion() string {
	l := n.roster.layout()
	switch {
	case n.outdated():
		return fmt.Sprintf("the cluster is at feature level %d, and this node's release has only %d; upgrade it", l.Level, n.config.level)
	case l.stateOf(n.config.Node) == clusterstate.Waiting:
		return `it is not a member of the cluster; add it with "callsign cluster add"`
	case l.stateOf(n.config.Node) == clusterstate.Removed:
		return "it has been removed from the cluster, and can be stopped"
	}
	return ""
}

// SetPeers changes the addresses at which this node looks for the others.
func (n *Node) SetPeers(addresses []string) {
	n.links.peers.list(addresses)
	n.roster.listed.Store(int64(len(addresses)))
}

func (n *Node) checkCanChange() error {
	switch {
	case !n.roster.layout().founded():
		return fault.New(fault.Unavailable, "the cluster has not started yet; every node in peers must be up once")
	case !n.roster.hasMajority(n.roster.members()):
		return fault.New(fault.Unavailable, "this node cannot reach a majority")
	case n.outdated():
		return fault.New(fault.Unavailable, "ask another node: %s", n.exclusion())
	}
	return nil
}

// Add makes the node that runs at an address a member, and returns its name. Channels then
// move to it. For a member, it notes the address, and calls a removal off.
func (n *Node) Add(ctx context.Context, address string) (string, error) {
	if err := n.checkCanChange(); err != nil {
		return "", err
	}
	found, err := n.links.ask(ctx, address)
	node := found.node
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "", fault.New(fault.BadRequest, "the node at %.100q has another cluster secret", address)
	case err != nil:
		return "", fault.New(fault.BadRequest, "no node answers at %.100q; start it first, and give the address that it has in peers (%v)", address, err)
	case (node == n.config.Node || n.roster.reaches(node)) && n.roster.beatOf(node).Run != found.run:
		return "", fault.New(fault.BadRequest, "the node at %.100q is called %q, and so is another that is running; give it a name of its own", address, node)
	}
	if !n.roster.layout().admits(node) {
		n.awaitBeats(ctx, func() bool { return n.checkNewcomer(node) == nil })
		if err := n.checkNewcomer(node); err != nil {
			return "", fault.New(fault.BadRequest, "node %q was not added: %v", node, err)
		}
	}
	if err := n.changeState(ctx, node, clusterstate.Member, address); err != nil {
		return "", err
	}
	n.awaitBeats(ctx, func() bool { return n.roster.beatOf(node).Meta.Current }) // so that nodes join one by one
	return node, nil
}

func (n *Node) checkNewcomer(node string) error {
	b, members := n.roster.beatOf(node), n.roster.members().among(n.roster.everyone())
	for _, member := range members {
		if _, hears := b.Heard[member.Node]; !hears || node != n.config.Node && !n.roster.reaches(node) {
			return fmt.Errorf("it is not in touch with node %q; list every node in its peers", member.Node)
		}
	}
	switch differing := differences(members[0], b); {
	case b.Level < n.roster.layout().Level:
		return fmt.Errorf("the cluster is at feature level %d, and its release has only %d; upgrade it", n.roster.layout().Level, b.Level)
	case !b.Blank:
		return errors.New("it has been part of a cluster; start it with an empty data folder")
	case len(differing) > 0:
		return fmt.Errorf("its settings for channel %q differ from those of node %q; give it the same configuration", differing[0], members[0].Node)
	}
	return nil
}

// Remove has a member's channels move to other nodes, and then has it leave. It does not wait for that.
func (n *Node) Remove(ctx context.Context, node string) error {
	if err := n.checkCanChange(); err != nil {
		return err
	}
	p := n.newPlan()
	if p.nodes[node] == nil {
		return fault.New(fault.NotFound, "the cluster has no node %.100q; its members are %s", node, clusterstate.NameNodes(n.roster.members().nodes))
	}
	if p.nodes[node].leaving {
		return nil
	}
	for _, b := range n.roster.everyone() {
		for _, unused := range b.Unused {
			if b.Node == node || slices.Contains(n.roster.layout().Streams[streamName(unused, true)].Holders, node) {
				return fault.New(fault.BadRequest, "node %q was not removed: it holds channel %q, which cannot move since it is not configured; "+
					"configure it, or delete its folder on every node and reload", node, unused)
			}
		}
	}
	if err := p.checkRemoval(node); err != nil {
		return fault.New(fault.BadRequest, "node %q was not removed: %v", node, err)
	}
	return n.changeState(ctx, node, clusterstate.Leaving, "")
}

// changeState returns nil once a majority knows of the change.
func (n *Node) changeState(ctx context.Context, node string, state clusterstate.Membership, address string) error {
	members, change := n.roster.members(), n.roster.layout().withState(node, state, address)
	n.roster.adopt(change)
	n.announce()
	knows := func(b *beat) bool {
		return b.Layout != nil && b.Layout.Nodes[node].Version >= change.Nodes[node].Version
	}
	if !n.awaitBeats(ctx, func() bool { return members.count(n.roster.everyone(), knows) >= members.majority() }) {
		return fault.New(fault.Unavailable, "a majority has not confirmed the change, which may still take effect; see the status")
	}
	return nil
}

// awaitBeats reports whether the beats show something within a few seconds.
func (n *Node) awaitBeats(ctx context.Context, shown func() bool) bool {
	for deadline := time.Now().Add(2 * settleTime); ctx.Err() == nil && time.Now().Before(deadline); {
		news := n.roster.news.next()
		if shown() {
			return true
		}
		await(ctx, news, beatEvery)
	}
	return false
}

// dispensable reports whether every group that this node is in has a majority without it,
// and how many bytes each of those nodes has free.
func (n *Node) dispensable() (free int64, ok bool) {
	free, ok = n.roster.othersFree(n.roster.members())
	for _, r := range *n.replicas.Load() {
		if holders := r.holders(); slices.Contains(holders.nodes, n.config.Node) {
			least, enough := n.roster.othersFree(holders)
			free, ok = min(free, least), ok && enough
		}
	}
	return free, ok
}
