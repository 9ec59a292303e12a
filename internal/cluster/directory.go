package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// A directory knows which node is behind each address. It has to ask, since a node may
// listen on 0.0.0.0, or behind a proxy or NAT.
type directory struct {
	changed signal

	mu        sync.Mutex
	listed    []string          // in the configuration
	addresses map[string]string // by node
}

func (d *directory) list(addresses []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.listed = addresses
}

// all returns the addresses that are listed, and those with which members were added.
func (d *directory) all(l *layout) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := slices.Clone(d.listed)
	for node, m := range l.Nodes {
		if m.Address != "" && l.admits(node) && !slices.Contains(all, m.Address) {
			all = append(all, m.Address)
		}
	}
	return all
}

// record leaves a node at the address where it answered last.
func (d *directory) record(address, node string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for other, known := range d.addresses {
		if known == address {
			delete(d.addresses, other)
		}
	}
	d.addresses[node] = address
	d.changed.raise()
}

// lookup returns a node's address, or "".
func (d *directory) lookup(node string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.addresses[node]
}

// await returns a node's address once it is known.
func (d *directory) await(ctx context.Context, node string) (string, error) {
	for {
		changed := d.changed.next()
		if address := d.lookup(node); address != "" {
			return address, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return "", fmt.Errorf("node %q answers at none of the addresses in peers: %w", node, ctx.Err())
		}
	}
}

// routes returns where NATS finds the other nodes. A JetStream that starts without files
// takes their number for the cluster's size, so there is one for each member if possible.
func (d *directory) routes(l *layout, self, listen string) []string {
	var routes []string
	for _, node := range l.members(0).nodes {
		address := d.lookup(node)
		if address == "" && node == self {
			address = listen
		}
		routes = append(routes, address)
	}
	if len(routes) == 0 || slices.Contains(routes, "") {
		return d.all(l)
	}
	return routes
}
