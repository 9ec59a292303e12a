package cluster

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

// handoverTime bounds how long a stopping node waits for others to own its channels.
const handoverTime = 3 * time.Second

func (b *beat) owned() (n int) {
	for _, c := range b.Copies {
		if c.Owner {
			n++
		}
	}
	return n
}

func byLoad(a, b *beat) int { return cmp.Compare(a.owned(), b.owned()) }

// candidates returns the other nodes that could own a channel at once.
func (n *Node) candidates(channelName string) []*beat {
	return slices.DeleteFunc(n.roster.ready(), func(b *beat) bool { return !b.Copies[channelName].Sound })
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
func (n *Node) roomierHeir(channelName string) string {
	own := n.broker.FreeBytes()
	if others, ok := n.roster.othersFree(); !ok || own >= 2*marginBytes || others < max(own, 0)+marginBytes {
		return ""
	}
	if candidates := n.candidates(channelName); len(candidates) > 0 {
		if roomiest := slices.MaxFunc(candidates, func(a, b *beat) int { return cmp.Compare(a.Free, b.Free) }); roomiest.Free > own+marginBytes {
			return roomiest.Node
		}
	}
	return ""
}

// balance hands a channel to a node that owns at least two fewer. Only the busiest
// node acts, and only while every channel has an owner, so that moves do not cross.
func (n *Node) balance() {
	self := n.ownBeat()
	for _, b := range n.roster.reachable() {
		if cmp.Or(byLoad(b, self), cmp.Compare(b.Node, self.Node)) > 0 {
			return
		}
	}
	if !self.Ready || !n.allOwned() {
		return
	}
	// Moving a channel disconnects its clients, so the one with the fewest goes.
	var moving *replica
	var to string
	fewest := 0
	for name, r := range *n.replicas.Load() {
		candidates := slices.DeleteFunc(n.candidates(name), cramped)
		if len(candidates) == 0 || !self.Copies[name].Owner {
			continue
		}
		idlest, clients := slices.MinFunc(candidates, byLoad), 0
		if self.owned()-idlest.owned() >= 2 &&
			r.channel.View(func(core *channel.Channel) { clients = core.Stats().Connections }) == nil &&
			(moving == nil || clients < fewest) {
			moving, to, fewest = r, idlest.Node, clients
		}
	}
	if moving != nil {
		select {
		case moving.successor <- to:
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
		news := n.roster.news()
		if len(n.roster.ready()) < n.roster.majority() {
			return
		}
		select {
		case <-news:
		case <-deadline:
			return
		}
	}
}
