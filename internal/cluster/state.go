package cluster

import (
	"net/http"
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

// Owner returns the way to a channel's owner, or nil if that is this node.
func (n *Node) Owner(channelName string) http.RoundTripper {
	if owner := n.owner(channelName); owner != n.config.Node {
		return route{n.client, owner}
	}
	return nil
}

// State returns what this node has last heard.
func (n *Node) State() clusterstate.View {
	self := n.ownBeat()
	beats := append(n.roster.known(), self)
	slices.SortFunc(beats, func(a, b *beat) int { return strings.Compare(a.Node, b.Node) })
	state := clusterstate.View{Self: self.Node, Channels: map[string]clusterstate.Placement{}}
	unheard := slices.Clone(n.config.Peers)
	for _, b := range beats {
		reachable := b == self || n.roster.answers(b)
		address := b.Address
		if listed, _ := n.links.peers.lookup(b.Node); listed != "" {
			address = listed
		}
		var problem string
		if reachable {
			problem = b.Problem
		}
		state.Nodes = append(state.Nodes, clusterstate.Node{
			Name: b.Node, Address: address, Reachable: reachable, Ready: reachable && b.Ready, Problem: problem,
			SettingsDiffer: reachable && len(differences(self, b)) > 0,
		})
		unheard = slices.DeleteFunc(unheard, func(listed string) bool { return listed == address })
	}
	// A node that has been heard may not have been found at its listed address yet.
	missing := max(0, n.roster.size-len(beats))
	if len(unheard) != missing {
		unheard = make([]string, missing)
	}
	for _, address := range unheard {
		state.Nodes = append(state.Nodes, clusterstate.Node{Address: address})
	}
	for name := range self.Copies {
		state.Channels[name] = placement(name, n.owner(name), beats)
	}
	return state
}

func placement(channelName, owner string, beats []*beat) clusterstate.Placement {
	p := clusterstate.Placement{Owner: owner, Lag: map[string]uint64{}}
	var head uint64
	for _, b := range beats {
		head = max(head, b.Copies[channelName].Tip.Index)
	}
	for _, b := range beats {
		if c := b.Copies[channelName]; b.Node == owner {
			p.Lag[b.Node] = 0
		} else if c.Sound {
			p.Lag[b.Node] = head - c.Tip.Index
		}
	}
	return p
}
