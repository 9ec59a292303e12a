package cluster

import (
	"maps"
	"slices"
	"sync"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

// An owner may answer from memory, as it does a map read, only while no other can
// exist. Being in touch with a majority does not show that: with one link cut, a
// node is in touch with both the old owner and the new.
//
// So each node backs one claim to a channel at a time, and says which in its beats.
// An owner's lease runs from the last of its beats that a majority had heard while
// backing it. A node backs another claim only once the claimant has given up, or has
// not been heard for a lease.
type backing struct {
	mu     sync.Mutex
	claims map[string]backedClaim // by channel
}

type backedClaim struct {
	node string
	term channel.Term
}

// back completes this node's beat with what it has heard, and with whom it backs.
func (r *roster) back(own *beat) {
	r.backing.mu.Lock()
	defer r.backing.mu.Unlock()
	if r.backing.claims == nil {
		r.backing.claims = map[string]backedClaim{}
	}
	known, now := r.known(), r.now()
	for _, b := range known {
		own.Heard[b.Node] = b.Sent
	}
	recent := append(slices.DeleteFunc(known, func(b *beat) bool { return now-b.received > int64(lease) }), own)
	// An earlier run of this node may have backed one that it has not heard yet.
	unsure := now-r.started.UnixNano() < int64(lease) && len(recent) < r.size
	for name, c := range maps.Clone(own.Copies) {
		backed := r.backing.claims[name]
		var claims []backedClaim
		for _, b := range recent {
			if term := b.Copies[name].Claim; term != 0 {
				claims = append(claims, backedClaim{b.Node, term})
			}
		}
		if !slices.Contains(claims, backed) {
			backed = backedClaim{}
			if len(claims) == 1 && !unsure {
				backed = claims[0]
			}
		}
		r.backing.claims[name], c.Backs = backed, backed.term
		own.Copies[name] = c
	}
}

// leaseEnd returns until when a majority backs this node's claim to a channel.
func (r *roster) leaseEnd(channelName string, term channel.Term) int64 {
	var heard []int64
	r.backing.mu.Lock()
	if r.backing.claims[channelName].term == term {
		heard = append(heard, r.now())
	}
	r.backing.mu.Unlock()
	for _, b := range r.reachable() {
		if b.Copies[channelName].Backs == term {
			heard = append(heard, b.Heard[r.self])
		}
	}
	if since, ok := r.leastOfMajority(heard); ok {
		return since + int64(lease)
	}
	return 0
}
