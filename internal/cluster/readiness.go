package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

// Ready reports whether this node is in touch with a majority, serves the channels, and could
// stand in for any other holder.
func (n *Node) Ready() bool {
	return n.unreadyChannel() == nil && n.running.Err() == nil && n.roster.hasMajority(n.roster.members()) && n.exclusion() == "" && n.unfoundOwner() == ""
}

// unreadyChannel returns a channel that keeps this node from being ready. While it serves
// others, a channel that no node serves does not: the first node to add one would hold the
// others up, and one that has stopped would have a load balancer cut all channels off.
func (n *Node) unreadyChannel() *broker.Channel {
	replicas, serves := *n.replicas.Load(), false
	var excused *broker.Channel
	for _, ch := range n.broker.Channels() {
		switch r := replicas[ch.Name()]; {
		case r != nil && r.ready():
			serves = true
		case r != nil && (r.awaitsNodes() || r.downEverywhere()):
			excused = cmp.Or(excused, ch)
		default:
			return ch
		}
	}
	if serves {
		return nil
	}
	return excused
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

// lacksVoters reports whether too few of the holders are in touch and vote to elect an owner.
func (r *replica) lacksVoters() bool {
	holders := r.holders()
	return holders.count(r.node.roster.everyone(), isVoter) < holders.majority()
}

// downEverywhere reports whether the channel can get no owner, through no fault of this node.
func (r *replica) downEverywhere() bool {
	server, _ := r.node.roster.best(r.channel.Name(), func(c copyState) bool { return c.Owner || c.Served })
	return server == "" && !r.channel.Leading() && !r.stream.bus.abstains && (r.channel.Halted() || r.lacksVoters())
}

// Outage says why this node reaches no owner of a channel, and is empty if it does.
func (n *Node) Outage(channelName string) string {
	for _, loss := range n.Losses() {
		if loss.Channel == channelName {
			return loss.Reason
		}
	}
	r := (*n.replicas.Load())[channelName]
	switch {
	case n.owner(channelName) != "":
		return ""
	case r == nil || !r.begun(n.roster.everyone()):
		return errNotBegun.Error()
	case r.lacksVoters():
		return "it has no owner, since too few of its holders can be reached and vote"
	}
	if missing := filter(r.holders().nodes, func(node string) bool { return node != n.config.Node && !n.roster.reaches(node) }); len(missing) > 0 {
		return fmt.Sprintf("node %q knows of no owner, and cannot reach %s", n.config.Node, clusterstate.NameNodes(missing))
	}
	return "it has no owner yet"
}

// whyUnready says what is wrong with the unreadyChannel.
func (n *Node) whyUnready(ch *broker.Channel) string {
	r, owner := (*n.replicas.Load())[ch.Name()], n.owner(ch.Name())
	switch {
	case ch.Halted():
		return "it has stopped"
	case r == nil || owner == "":
		return cmp.Or(n.Outage(ch.Name()), "it is starting")
	case ch.Damaged():
		return "this node's copy is damaged"
	case n.roster.beatOf(owner).Copies[ch.Name()].Stalled:
		return fmt.Sprintf("the batches of its owner, node %q, hang or fail", owner)
	}
	return "this node is catching up"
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
	told, room, unready := n.standing.state(), n.roomProblem(), n.unreadyChannel()
	switch {
	case n.exclusion() != "":
		return n.exclusion()
	case !n.roster.hasMajority(n.roster.members()):
		return n.whyAlone()
	case n.unfoundOwner() != "":
		return fmt.Sprintf("it finds node %q at none of the addresses in its peers", n.unfoundOwner())
	case room != "":
		return room
	case !n.roster.layout().founded() && !n.roster.complete(n.roster.members()):
		return "a new cluster starts once every node in peers is up"
	case told.Slow:
		return "its link is too slow"
	case told.Blank:
		return n.standing.whyBlank()
	case unready != nil:
		return fmt.Sprintf("channel %q: %s", unready.Name(), n.whyUnready(unready))
	}
	return "it is starting or stopping"
}
