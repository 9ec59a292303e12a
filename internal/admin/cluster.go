package admin

import "net/http"

// A Cluster is what the API needs to know of the other nodes.
type Cluster interface {
	// State returns what this node last heard. It must not wait for the network.
	State() ClusterState
	// Owner returns the way to a channel's owner, or nil if that is this node.
	// Requests have the path /api/v1/channels/{channel}/... and the caller's
	// Host and Authorization. With no owner, RoundTrip returns an error.
	Owner(channel string) http.RoundTripper
}

// ClusterState is one node's view of the cluster.
type ClusterState struct {
	Self     string               `json:"self"` // the node that answers
	Nodes    []Node               `json:"nodes"`
	Channels map[string]Placement `json:"channels"`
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
