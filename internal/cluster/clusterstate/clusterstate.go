// Package clusterstate describes a cluster as one node sees it, in the shape that the
// admin API sends.
package clusterstate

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
	Reason       string `json:"reason"`
}

// A Node is one server of a cluster.
type Node struct {
	Name      string `json:"name"` // empty if it has never been heard from
	Address   string `json:"address"`
	Reachable bool   `json:"reachable"`
	Ready     bool   `json:"ready"`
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
