package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// A directory knows which node is behind each address. It has to ask, since a node may
// listen on 0.0.0.0, or behind a proxy or NAT.
type directory struct {
	roster  *roster
	changed signal

	mu      sync.Mutex
	listed  []string           // in the configuration
	answers map[string]process // the last at each address
}

// A process is one run of a node.
type process struct {
	node string
	run  uint64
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

func (d *directory) record(address string, answered process) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.answers[address] = answered
	d.changed.raise()
}

// lookup returns where a node has answered, or "". Of several addresses, it prefers those
// of the process that the roster knows, and then those that are listed.
func (d *directory) lookup(node string) (best string) {
	current := process{node, d.roster.beatOf(node).Run}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, address := range slices.Concat(d.listed, slices.Sorted(maps.Keys(d.answers))) {
		if d.answers[address] == current {
			return address
		}
		if d.answers[address].node == node {
			best = cmp.Or(best, address)
		}
	}
	return best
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
