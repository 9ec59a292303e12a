package cluster

import (
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A lease is shortestLease and two round trips, so that it can be renewed over any link.
// After a crash, the next owner waits for it to end.
const shortestLease, longestLease = 350 * time.Millisecond, 2500 * time.Millisecond

// An owner may answer from memory, as it does a map read, only while no other can
// exist. Being in touch with a majority does not show that: with one link cut, a
// node is in touch with both the old owner and the new.
//
// So each node backs one claim to a channel at a time, and says which in its beats.
// An owner's lease runs from the last of its beats that a majority had heard while
// backing it. A node backs another claim only once the claimant has given up, or the
// lease that it last promised has ended. It never returns to a claim after that, since
// the other claimant may have written meanwhile.
//
// Only the goroutine that makes the beats uses a backing.
type backing struct {
	claims     map[string]backedClaim // by channel
	deposed    map[claimant]channel.Term
	promised   map[string]int64 // until when, by node
	roundTrips map[string]time.Duration
}

type backedClaim struct {
	node string
	term channel.Term
}

type claimant struct{ node, channel string }

// back completes this node's beat with what it has heard, and with whom it backs.
func (r *roster) back(own *beat) {
	if r.backing.claims == nil {
		r.backing = backing{map[string]backedClaim{}, map[claimant]channel.Term{}, map[string]int64{}, map[string]time.Duration{}}
	}
	heard, recent := r.contacts.Load().heard, []*beat{own}
	own.Heard = make(map[string]echo, len(heard))
	for _, b := range heard {
		// A mean, or the beats that a partition has held back would delay the next failover.
		if latest := time.Duration(b.received - b.Heard[r.self].Sent); latest > 0 && latest < longestLease {
			const samples = 16
			r.backing.roundTrips[b.Node] += (latest - r.backing.roundTrips[b.Node]) / samples
		}
		lease := min(shortestLease+2*r.backing.roundTrips[b.Node], longestLease)
		own.Heard[b.Node] = echo{b.Run, b.Sent, lease}
		r.backing.promised[b.Node] = max(r.backing.promised[b.Node], b.received+int64(lease))
		if r.now() < r.backing.promised[b.Node] {
			recent = append(recent, b)
		}
	}
	// An earlier run of this node may have backed one that it has not heard yet.
	members := r.members()
	unsure := time.Since(r.started) < longestLease && members.count(recent, anyBeat) < members.size
	for name, c := range own.Copies {
		var claims []backedClaim
		for _, b := range recent {
			// After a restart, only the copy remembers a later term.
			if term := b.Copies[name].Claim; term != 0 && term >= c.Tip.Term && term != r.backing.deposed[claimant{b.Node, name}] {
				claims = append(claims, backedClaim{b.Node, term})
			}
		}
		backed := r.backing.claims[name]
		if !slices.Contains(claims, backed) {
			backed = backedClaim{}
			if len(claims) == 1 && !unsure {
				backed = claims[0]
				r.backing.deposeRivals(name, backed, heard)
			}
		}
		r.backing.claims[name], c.Backs = backed, backed.term
		own.Copies[name] = c
	}
}

// deposeRivals rules out the other claims to a channel that have been heard, however long ago.
func (b *backing) deposeRivals(channelName string, backed backedClaim, heard []*beat) {
	for _, rival := range heard {
		if term := rival.Copies[channelName].Claim; term != 0 && term != backed.term {
			b.deposed[claimant{rival.Node, channelName}] = term
		}
	}
}

// leaseEnd returns until when a majority of a channel's holders backs this node's claim.
func (r *roster) leaseEnd(channelName string, holders group, term channel.Term) int64 {
	var ends []int64
	for _, b := range holders.among(r.everyone()) {
		switch heard := b.Heard[r.self]; {
		case b.Copies[channelName].Backs != term:
		case b.Node == r.self:
			ends = append(ends, r.now()+int64(longestLease))
		default:
			ends = append(ends, heard.Sent+int64(heard.Lease))
		}
	}
	end, _ := holders.leastOfMajority(ends)
	return end
}
