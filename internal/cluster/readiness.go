package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
)

// Ready reports whether this node is in touch with a majority, every channel has an owner,
// and the node could stand in for any other holder. A channel that is being added node by
// node does not count, or the first would hold the others up.
func (n *Node) Ready() bool {
	replicas, serves := *n.replicas.Load(), false
	for _, ch := range n.broker.Channels() {
		if r := replicas[ch.Name()]; r != nil && r.ready() {
			serves = true
		} else if r == nil || !r.awaitsNodes() {
			return false
		}
	}
	return serves && n.running.Err() == nil && n.roster.hasMajority(n.roster.members()) && n.exclusion() == "" && n.unfoundOwner() == ""
}

// unfoundOwner returns a node that has called this one, but that clients cannot be passed to.
func (n *Node) unfoundOwner() string {
	for _, b := range n.roster.reachable() {
		if n.links.peers.lookup(b.Node) == "" && slices.ContainsFunc(slices.Collect(maps.Values(b.Copies)), isOwner) {
			return b.Node
		}
	}
	return ""
}

func (n *Node) whyAlone() string {
	if n.roster.isTwin() {
		return "another process runs under its name; give it a name of its own"
	}
	return "it cannot reach a majority"
}

// fit reports whether the copy and its stream could stand in for another node's.
func (r *replica) fit() bool {
	if t := r.term.Load(); t != nil && r.channel.Leading() {
		return !t.stalled() && !r.channel.Damaged()
	}
	return r.node.roster.since(r.caughtUpAt.Load()) < settleTime && r.channel.Ready() == nil && !r.channel.Damaged()
}

// ready does not wait for a channel that is moving here, or a removal would make
// every node unready at once.
func (r *replica) ready() bool {
	self := r.node.config.Node
	if r.fit() {
		return true
	}
	passes := !r.holders().has(self) || slices.Contains(r.placement().Joining, self)
	return passes && r.node.roster.since(r.servedAt.Load()) < settleTime
}

// awaitsNodes reports whether the channel is new, and cannot start because some node
// is down or does not have it yet.
func (r *replica) awaitsNodes() bool {
	roster := r.node.roster
	tip, err := r.channel.Tip()
	lacking := !roster.complete(roster.members())
	for _, b := range roster.known() {
		c, has := b.Copies[r.channel.Name()]
		lacking = lacking || !has
		if c.Owner || c.Tip.Index > 0 {
			return false
		}
	}
	return lacking && err == nil && tip.Index == 0 && r.placement().Holders == nil
}

// A shortage is a replica's last failure for lack of room.
type shortage struct {
	cause string
	at    time.Time
}

func (r *replica) noteShortage(err error) {
	if errors.Is(err, broker.ErrNoRoom) {
		r.shortage.Store(&shortage{err.Error(), time.Now()})
	}
}

// roomProblem says what this node lacks room for, if anything.
func (n *Node) roomProblem() string {
	replicas := *n.replicas.Load()
	for _, ch := range n.broker.Channels() {
		r := replicas[ch.Name()]
		if r == nil {
			continue
		}
		if s := r.shortage.Load(); s != nil && time.Since(s.at) < 2*settleTime {
			return fmt.Sprintf("its disk is full (channel %q: %s)", ch.Name(), s.cause)
		}
	}
	if n.broker.FreeBytes() < 0 {
		return "its disk is full"
	}
	return ""
}

// LacksRoom reports whether this node's disk is full, or too small for a copy that it needs.
func (n *Node) LacksRoom() bool { return n.roomProblem() != "" }

// Problem says why this node is not Ready, and is empty if it is.
func (n *Node) Problem() string {
	if n.Ready() {
		return ""
	}
	told, room := n.standing.state(), n.roomProblem()
	switch {
	case n.exclusion() != "":
		return n.exclusion()
	case !n.roster.hasMajority(n.roster.members()):
		return n.whyAlone()
	case n.unfoundOwner() != "":
		return fmt.Sprintf("it finds node %q at none of the addresses in its peers", n.unfoundOwner())
	case room != "":
		return room
	case n.Halted():
		return "a channel has stopped"
	case !n.roster.layout().founded() && !n.roster.complete(n.roster.members()):
		return "a new cluster starts once every node in peers is up"
	case told.Slow:
		return "its link is too slow"
	case told.Blank:
		return "it is new or has lost files, and waits for the other nodes"
	}
	return "it is catching up, or a channel has no working owner"
}
