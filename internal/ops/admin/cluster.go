package admin

import (
	"context"
	"net"
	"net/http"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

// A Cluster is what the API needs to know of the other nodes.
type Cluster interface {
	// State returns what this node last heard. It must not wait for the network.
	State() clusterstate.View
	// Owner returns the way to a channel's owner, or nil if that is this node.
	// Requests have the path /api/v1/channels/{channel}/... and the caller's
	// Host and Authorization. With no owner, RoundTrip returns an error.
	Owner(channel string) http.RoundTripper
	// Other returns the way to the other node of that name.
	Other(node string) http.RoundTripper
	// Problem says why this node is not ready, and is empty if it is.
	Problem() string
	// Outage says why this node reaches no owner of a channel, and is empty if it does.
	Outage(channel string) string
	// Losses returns the channels that have stopped because acknowledged messages
	// may be gone.
	Losses() []clusterstate.Loss
	// AcceptLoss has those channels go on, and returns them.
	AcceptLoss() ([]clusterstate.Loss, error)
	// Backup captures every channel, wherever it is held.
	Backup(context.Context) (*datadir.Backup, error)
	// Add makes the node that runs at an address a member, and returns its name.
	Add(ctx context.Context, address string) (string, error)
	// Remove has a member begin to leave.
	Remove(ctx context.Context, node string) error
}

// A NodeChange asks for the node at Address to be added, or for Node to be removed. The
// reply has the node's name.
type NodeChange struct {
	Node    string `json:"node,omitempty"`
	Address string `json:"address,omitempty"`
}

var errNoCluster = fault.New(fault.BadRequest, "this server is not part of a cluster")

func (a *api) addNode(c *call) (NodeChange, error) {
	change, err := a.nodeChange(c)
	if err != nil {
		return change, err
	}
	if _, _, err := net.SplitHostPort(change.Address); err != nil {
		return change, fault.New(fault.BadRequest, "expected the host and port on which the node listens for the cluster, such as node4:7585, not %.100q", change.Address)
	}
	change.Node, err = a.Cluster.Add(c.Context(), change.Address)
	if err == nil {
		a.Logger.Info("node added", "node", change.Node, "at", change.Address, "user", c.who.User, "address", c.RemoteAddr)
	}
	return change, err
}

func (a *api) removeNode(c *call) (NodeChange, error) {
	change, err := a.nodeChange(c)
	if err == nil {
		err = a.Cluster.Remove(c.Context(), change.Node)
	}
	if err == nil {
		a.Logger.Info("node is to be removed", "node", change.Node, "user", c.who.User, "address", c.RemoteAddr)
	}
	return change, err
}

func (a *api) nodeChange(c *call) (NodeChange, error) {
	if a.Cluster == nil {
		return NodeChange{}, errNoCluster
	}
	return decode[NodeChange](c)
}

// AddNode makes the node that runs at an address a member.
func (c *Client) AddNode(ctx context.Context, address string) (NodeChange, error) {
	return post[NodeChange](ctx, c, "/cluster/add", NodeChange{Address: address})
}

// RemoveNode has a member begin to leave. The status shows when it has.
func (c *Client) RemoveNode(ctx context.Context, node string) (NodeChange, error) {
	return post[NodeChange](ctx, c, "/cluster/remove", NodeChange{Node: node})
}

func (a *api) acceptLoss(c *call) (Page[clusterstate.Loss], error) {
	if a.Cluster == nil {
		return Page[clusterstate.Loss]{}, errNoCluster
	}
	losses, err := a.Cluster.AcceptLoss()
	for _, loss := range losses {
		a.Logger.Warn("loss accepted", "channel", loss.Channel, "last_position", loss.LastPosition, "user", c.who.User, "address", c.RemoteAddr)
	}
	return Page[clusterstate.Loss]{Items: losses, Total: new(len(losses))}, err
}

// AcceptLoss has the channels that have stopped for a loss go on, and returns them.
func (c *Client) AcceptLoss(ctx context.Context) (Page[clusterstate.Loss], error) {
	return post[Page[clusterstate.Loss]](ctx, c, "/cluster/accept-loss", struct{}{})
}
