package cluster

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

// handoverTime bounds how long a stopping node waits for others to own its channels.
const handoverTime = 3 * time.Second

// mostHandovers is how many channels change owner at a time to even the nodes out.
const mostHandovers = 16

// candidates returns the other nodes that could own a channel at once.
func (n *Node) candidates(channelName string) []*beat {
	return filter(n.roster.reachable(), func(b *beat) bool { return n.couldOwn(b, channelName) })
}

func (n *Node) couldOwn(b *beat, channelName string) bool {
	c, r := b.Copies[channelName], (*n.replicas.Load())[channelName]
	return c.Fit && c.Sound && r != nil && r.holders().has(b.Node) && !n.roster.layout().leaving(b.Node)
}

// cramped reports whether a node has too little room to be given a channel.
func cramped(b *beat) bool { return b.Free < 2*marginBytes }

// pickSuccessor returns a node that should own a channel after this one, if there is any.
// It is chosen at random, since all of a stopping node's channels ask at once.
func (n *Node) pickSuccessor(channelName string) string {
	candidates := n.candidates(channelName)
	if roomy := slices.DeleteFunc(slices.Clone(candidates), cramped); len(roomy) > 0 {
		candidates = roomy
	}
	if len(candidates) > 0 {
		return candidates[rand.N(len(candidates))].Node
	}
	return ""
}

// roomierHeir returns a node to own a channel, if this one is running out of room
// while a majority is not.
func (n *Node) roomierHeir(channelName string, holders group) string {
	own := n.roster.own.Load().Free
	if own >= 2*marginBytes {
		return ""
	}
	if others, ok := n.roster.othersFree(holders); !ok || others < max(own, 0)+marginBytes {
		return ""
	}
	if candidates := n.candidates(channelName); len(candidates) > 0 {
		if roomiest := slices.MaxFunc(candidates, func(a, b *beat) int { return cmp.Compare(a.Free, b.Free) }); roomiest.Free > own+marginBytes {
			return roomiest.Node
		}
	}
	return ""
}

// balance hands channels to a node that owns at least two fewer. Only the busiest node
// that can do so acts, and only while every channel has an owner, so that handovers do not cross.
func (n *Node) balance() {
	nodes, owned := n.roster.everyone(), map[string]int{}
	for _, b := range nodes {
		for _, c := range b.Copies {
			if c.Owner {
				owned[b.Node]++
			}
		}
	}
	slices.SortFunc(nodes, func(a, b *beat) int {
		return cmp.Or(cmp.Compare(owned[a.Node], owned[b.Node]), cmp.Compare(a.Node, b.Node))
	})
	for _, from := range slices.Backward(nodes) {
		for _, to := range nodes {
			if owned[from.Node]-owned[to.Node] < 2 {
				break
			}
			movable := filter(slices.Collect(maps.Keys(from.Copies)), func(name string) bool { return from.Copies[name].Owner && n.couldOwn(to, name) })
			if len(movable) == 0 || cramped(to) || !to.Ready {
				continue
			}
			if from.Node == n.config.Node && from.Ready && n.allOwned() {
				n.handOver(movable, min(max(1, (owned[from.Node]-owned[to.Node])/4), mostHandovers), to.Node)
			}
			return
		}
	}
}

// handOver picks the channels with the fewest clients, since those are disconnected.
func (n *Node) handOver(channelNames []string, most int, to string) {
	clients := map[*replica]int{}
	for _, name := range channelNames {
		if r := (*n.replicas.Load())[name]; r != nil {
			_ = r.channel.View(func(core *channel.Channel) { clients[r] = core.Stats().Connections }) // it may have resigned
		}
	}
	moving := slices.SortedFunc(maps.Keys(clients), func(a, b *replica) int { return cmp.Compare(clients[a], clients[b]) })
	for _, r := range moving[:min(most, len(moving))] {
		select {
		case r.successor <- to:
		default:
		}
	}
}

func (n *Node) allOwned() bool {
	for name, r := range *n.replicas.Load() {
		if n.owner(name) == "" && !r.awaitsNodes() {
			return false
		}
	}
	return true
}

// awaitSuccessors keeps a stopping node's vote available until its channels have owners.
func (n *Node) awaitSuccessors() {
	deadline := time.After(handoverTime)
	for !n.allOwned() {
		news := n.roster.news.next()
		if count(n.roster.reachable(), isReady) < n.roster.members().majority() {
			return
		}
		select {
		case <-news:
		case <-deadline:
			return
		}
	}
}
