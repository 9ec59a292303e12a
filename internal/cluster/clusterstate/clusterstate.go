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

// NameNodes returns a phrase such as: node "a" and node "b".
func NameNodes(names []string) string {
	phrases := make([]string, len(names))
	for i, name := range names {
		phrases[i] = "node " + strconv.Quote(name)
	}
	return strings.Join(phrases, " and ")
}

// A Node is one server of a cluster.
type Node struct {
	Name      string `json:"name"` // empty if it has never been heard from
	Address   string `json:"address"`
	Reachable bool   `json:"reachable"`
	Ready     bool   `json:"ready"`
	Problem   string `json:"problem,omitempty"` // why a reachable node is not ready
	// SettingsDiffer says that its channels are not configured as Self's are.
	SettingsDiffer bool `json:"settings_differ"`
}

// A Placement says where a channel runs.
type Placement struct {
	Owner string `json:"owner"` // empty while it has none
	// Lag is how many batches each node's copy is behind the owner's. A node is
	// absent if that is not known, and one that is unreachable has its last figure.
	Lag map[string]uint64 `json:"lag"`
}
