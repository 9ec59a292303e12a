package cluster

import (
	"errors"
	"fmt"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
)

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
	case !n.roster.leased():
		return "it cannot reach a majority"
	case room != "":
		return room
	case n.Halted():
		return "a channel has stopped"
	case told.Slow:
		return "its link is too slow"
	case told.Blank:
		return "it is new or has lost files, and waits for the other nodes"
	}
	return "it is catching up, or a channel has no working owner"
}
