package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// identifyEvery is the least time between two questions to one address.
const identifyEvery = 250 * time.Millisecond

// A directory knows which node is behind each address in Config.Peers. It has to
// ask, since a node may listen on 0.0.0.0, or behind a proxy or NAT.
type directory struct {
	addresses []string

	mu      sync.Mutex
	nodes   map[string]string // by address
	doubts  int               // rises when a node is not found where it was expected
	changed chan struct{}
}

func newDirectory(addresses []string) *directory {
	return &directory{addresses: addresses, nodes: map[string]string{}, doubts: 1, changed: make(chan struct{})}
}

// identify keeps the entry for one address current, until ctx ends.
func (d *directory) identify(ctx context.Context, address string, ask func(context.Context, string) (string, error)) {
	for settled := 0; ctx.Err() == nil; pause(ctx, identifyEvery) {
		d.mu.Lock()
		doubts := d.doubts
		d.mu.Unlock()
		if doubts == settled {
			continue
		}
		if node, err := ask(ctx, address); err == nil {
			settled = doubts
			d.record(address, node)
		}
	}
}

// record leaves a node at the address where it answered last.
func (d *directory) record(address, node string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for other, name := range d.nodes {
		if name == node {
			delete(d.nodes, other)
		}
	}
	d.nodes[address] = node
	close(d.changed)
	d.changed = make(chan struct{})
}

// recheck has every address asked again.
func (d *directory) recheck() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.doubts++
}

// lookup returns a node's address, or "" and a channel that is closed at the next change.
func (d *directory) lookup(node string) (address string, changed <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for address, name := range d.nodes {
		if name == node {
			return address, nil
		}
	}
	return "", d.changed
}

// await returns a node's address once it is known.
func (d *directory) await(ctx context.Context, node string) (string, error) {
	address, changed := d.lookup(node)
	if address == "" {
		d.recheck()
	}
	for ; address == ""; address, changed = d.lookup(node) {
		select {
		case <-changed:
		case <-ctx.Done():
			return "", fmt.Errorf("node %q answers at none of the addresses in peers: %w", node, ctx.Err())
		}
	}
	return address, nil
}
