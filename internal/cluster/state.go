package cluster

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

// Owner returns the way to a channel's owner, or nil if that is this node.
func (n *Node) Owner(channelName string) http.RoundTripper {
	if owner := n.owner(channelName); owner != n.config.Node {
		return route{n.client, owner}
	}
	return nil
}

// Other returns the way to another node, for requests as Owner takes them.
func (n *Node) Other(node string) http.RoundTripper { return route{n.client, node} }

// State returns what this node has last heard.
func (n *Node) State() clusterstate.View {
	p := n.newPlan()
	state := clusterstate.View{
		Self: n.config.Node, Nodes: n.describeNodes(p), Channels: map[string]clusterstate.Placement{},
		NoMajority: !n.roster.hasMajority(n.roster.members()), Level: n.roster.layout().Level,
	}
	for _, c := range p.channels {
		if r := (*n.replicas.Load())[c.name]; r != nil {
			state.Channels[c.name] = r.describe(p, c)
		}
	}
	return state
}

func (n *Node) describeNodes(p *plan) (nodes []clusterstate.Node) {
	contacts, self := n.roster.contacts.Load(), n.roster.own.Load()
	names := slices.Concat(contacts.members.nodes, contacts.inTouch, []string{self.Node})
	for _, b := range contacts.known {
		names = append(names, b.Node)
	}
	slices.Sort(names)
	unfound := n.links.peers.all(contacts.layout)
	for _, name := range slices.Compact(names) {
		b, reachable := n.roster.beatOf(name), name == self.Node || n.roster.reaches(name)
		node := clusterstate.Node{
			Name: name, Address: cmp.Or(n.links.peers.lookup(name), contacts.layout.Nodes[name].Address, b.Address),
			Membership: contacts.layout.stateOf(name), Reachable: reachable, Ready: reachable && b.Ready,
			SettingsDiffer: reachable && len(differences(self, b)) > 0, FreeBytes: max(0, b.Free), Level: b.Level,
		}
		if reachable {
			node.Problem = b.Problem
		}
		node.Twin = n.roster.hasTwin(name)
		if planned := p.nodes[name]; planned != nil {
			node.Channels = planned.channels
		}
		for _, c := range b.Copies {
			node.Bytes += c.Bytes
		}
		nodes, unfound = append(nodes, node), without(unfound, []string{node.Address})
	}
	if contacts.layout.founded() {
		if i := slices.IndexFunc(nodes, func(n clusterstate.Node) bool { return n.Address == "" }); i >= 0 && len(unfound) == 1 {
			nodes[i].Address = unfound[0]
		}
		return nodes
	}
	// A node that has been heard may not have been found at its listed address yet.
	if missing := max(0, contacts.members.size-len(nodes)); len(unfound) != missing {
		unfound = make([]string, missing)
	}
	for _, address := range unfound {
		nodes = append(nodes, clusterstate.Node{Address: address, Membership: clusterstate.Member})
	}
	return nodes
}

func (r *replica) describe(p *plan, c *plannedChannel) clusterstate.Placement {
	roster := r.node.roster
	place := clusterstate.Placement{
		Owner: r.node.owner(c.name), Holders: append([]string{}, c.Holders...), Replicas: cmp.Or(c.configured, p.replicas(c)),
		Lag: map[string]uint64{}, NoMajority: r.lacksVoters(),
	}
	if err := p.obstacle(c); err != nil {
		place.Blocked = err.Error()
	}
	head := roster.beatOf(place.Owner).Copies[c.name].Offered
	if t := r.term.Load(); t != nil {
		head = t.offered.Load()
	}
	for _, node := range c.Holders {
		copied := roster.beatOf(node).Copies[c.name]
		if node == place.Owner {
			place.Lag[node] = 0
		} else if place.Owner != "" && copied.Sound {
			place.Lag[node] = head - min(head, copied.Tip.Index)
		}
		i := slices.Index(c.Joining, node)
		if i < 0 && (copied.ToCopy == 0 || p.absent(node)) {
			continue
		}
		move := clusterstate.Move{To: node, DoneBytes: copied.Copied, TotalBytes: copied.ToCopy}
		if copied.ToCopy == 0 {
			move.DoneBytes, move.TotalBytes = min(copied.Bytes, c.bytes), c.bytes
		}
		if i >= 0 && i < len(c.Replaced) {
			move.From = c.Replaced[i]
		}
		place.Moves = append(place.Moves, move)
	}
	return place
}
