package cluster

// A standing is this node's part in JetStream's elections.
type standing struct{}

// firstBus starts the bus on which the node meets the others.
func (n *Node) firstBus() (*bus, error) { return startBus(n.config, n.security) }

// Halted reports whether a channel has stopped because acknowledged batches may be gone.
func (n *Node) Halted() bool {
	for _, ch := range n.broker.Channels() {
		if ch.Halted() {
			return true
		}
	}
	return false
}
