package admin

import (
	"context"
	"net/http"

	"github.com/callsign-mq/callsign/internal/fault"
)

// A Cluster is what the API needs to know of the other nodes.
type Cluster interface {
	// State returns what this node last heard. It must not wait for the network.
	State() ClusterState
	// Owner returns the way to a channel's owner, or nil if that is this node.
	// Requests have the path /api/v1/channels/{channel}/... and the caller's
	// Host and Authorization. With no owner, RoundTrip returns an error.
	Owner(channel string) http.RoundTripper
	// Losses returns the channels that have stopped because acknowledged messages
	// may be gone.
	Losses() []Loss
	// AcceptLoss has those channels go on, and returns them.
	AcceptLoss() ([]Loss, error)
}

// ClusterState is one node's view of the cluster.
type ClusterState struct {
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

func (a *api) acceptLoss(c *call) (Page[Loss], error) {
	if a.Cluster == nil {
		return Page[Loss]{}, fault.New(fault.BadRequest, "this server is not part of a cluster")
	}
	losses, err := a.Cluster.AcceptLoss()
	for _, loss := range losses {
		a.Logger.Warn("loss accepted", "channel", loss.Channel, "last_position", loss.LastPosition, "user", c.who.User, "address", c.RemoteAddr)
	}
	return Page[Loss]{Items: losses, Total: new(len(losses))}, err
}

// AcceptLoss has the channels that have stopped for a loss go on, and returns them.
func (c *Client) AcceptLoss(ctx context.Context) (Page[Loss], error) {
	return post[Page[Loss]](ctx, c, "/cluster/accept-loss", struct{}{})
}
