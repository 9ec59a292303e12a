// Package clusterstate describes a cluster as one node sees it, in the shape that the
// admin API sends.
package clusterstate

import (
	"fmt"
	"strconv"
	"strings"
)

// A View is one node's view of the cluster.
type View struct {
	Self     string               `json:"self"` // the node that answers
	Nodes    []Node               `json:"nodes"`
	Channels map[string]Placement `json:"channels"`
	Losses   []Loss               `json:"losses,omitempty"`
	// NoMajority says that Self is not in touch with a majority of the members, so all
	// else may be out of date.
	NoMajority bool `json:"no_majority"`
	// Level is the feature level that the members have agreed on, or zero in a new cluster.
	Level int `json:"level"`
}

// A Loss describes a channel that has stopped because acknowledged messages may be gone.
type Loss struct {
	Channel string `json:"channel"`
	// Node has the best copy that is left, and is empty if there is none. What was
	// acknowledged after that copy's LastPosition may be gone.
	Node         string `json:"node"`
	LastPosition uint64 `json:"last_position"`
	// LastBatch also counts changes to maps and durables, which have no position.
	LastBatch uint64 `json:"last_batch"`
	Reason    string `json:"reason"`
	// FullNodes may have what is missing, and need room before the loss can be accepted.
	FullNodes []string `json:"full_nodes,omitempty"`
	// StrandedOn are nodes whose stream files may have later messages, which no copy can take.
	StrandedOn []string `json:"stranded_on,omitempty"`
}

// End says where the best copy ends.
func (l Loss) End() string {
	if l.LastPosition == 0 && l.LastBatch > 0 {
		return fmt.Sprintf("batch %d (it has no messages, only changes such as map values)", l.LastBatch)
	}
	return fmt.Sprintf("position %d", l.LastPosition)
}

// NameNodes returns a phrase such as: node "a", or: nodes "a", "b" and "c".
func NameNodes(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	if last := len(quoted) - 1; last > 0 {
		return "nodes " + strings.Join(quoted[:last], ", ") + " and " + quoted[last]
	}
	return "node " + strings.Join(quoted, "")
}

// Membership is how far a node belongs to the cluster.
type Membership string

// A node goes through these in order.
const (
	Waiting Membership = "waiting" // it runs, but has not been added
	Member  Membership = "member"
	Leaving Membership = "leaving" // its channels are moving to other nodes
	Removed Membership = "removed" // it is listed for as long as it runs
)

// A Node is one server of a cluster.
type Node struct {
	Name       string     `json:"name"` // empty if it has never been heard from
	Address    string     `json:"address"`
	Membership Membership `json:"membership"`
	Reachable  bool       `json:"reachable"`
	Ready      bool       `json:"ready"`
	Problem    string     `json:"problem,omitempty"` // why a reachable node is not ready
	// SettingsDiffer says that its channels are not configured as Self's are.
	SettingsDiffer bool `json:"settings_differ"`
	// Twin says that a second process runs under its name, and is being ignored.
	Twin bool `json:"twin,omitempty"`
	// Channels is how many it holds. The rest is as it last said, or zero.
	Channels  int   `json:"channels"`
	Bytes     int64 `json:"bytes"` // of its copies
	FreeBytes int64 `json:"free_bytes"`
	Level     int   `json:"level"` // the highest feature level that its release has
}

// A Placement says where a channel lives.
type Placement struct {
	Owner string `json:"owner"` // empty while it has none
	// Holders are the nodes that keep a replica, by name. A new channel has none.
	Holders []string `json:"holders"`
	// Replicas is how many holders it should have.
	Replicas int `json:"replicas"`
	// NoMajority says that too few of the holders can be reached and vote.
	NoMajority bool `json:"no_majority"`
	// Lag is how many batches each holder's copy is behind the owner's. A node is absent
	// if that is not known, as all are while there is no owner. One that is unreachable
	// has its last figure.
	Lag map[string]uint64 `json:"lag"`
	// Moves are the copies that are on their way.
	Moves []Move `json:"moves,omitempty"`
	// Blocked says why a move that is needed cannot begin.
	Blocked string `json:"blocked,omitempty"`
}

// A Move is a node's getting its copy of a channel.
type Move struct {
	To string `json:"to"`
	// From is the node whose place it takes. It is empty for an added replica, and for a
	// copy that is made anew, as on a replaced node.
	From       string `json:"from,omitempty"`
	DoneBytes  int64  `json:"done_bytes"`
	TotalBytes int64  `json:"total_bytes"`
}
