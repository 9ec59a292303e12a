package cluster

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	natsd "github.com/nats-io/nats-server/v2/server"
	"github.com/zeebo/xxh3"
)

const (
	// vacancyTime outlasts a handover, during which a group has no leader either.
	vacancyTime = 150 * time.Millisecond
	// turnTime lies between the campaigns of the first node in line and the next.
	turnTime = 300 * time.Millisecond
	// A campaign that has begun is left alone for a time that doubles with each.
	firstCampaignTime, longestCampaignTime = 200 * time.Millisecond, 3 * time.Second
	// hurryEvery is how often the groups are looked at while an election is under way.
	hurryEvery = 20 * time.Millisecond
	// hungTime is how long JetStream may hold a group's lock, as it does while it syncs.
	hungTime = 2 * settleTime
)

// A raftGroup is this node's part in one of JetStream's Raft groups.
//
// Raft's own heartbeats wait behind batches, cost CPU for each group, and have no pre-vote,
// so its election timers are off. A node campaigns only when, by the beats, a majority of
// the group is in touch with no leader. Raft still decides who wins.
type raftGroup struct {
	name   string
	roster *roster
	node   atomic.Pointer[natsd.RaftNode]
	voters atomic.Pointer[[]string] // by name
	sample atomic.Pointer[ballot]
	seen   atomic.Int64 // when it was last sampled

	// These belong to the goroutine that holds elections.
	voterIDs []string
	named    *layout // by which the IDs became names
	term     uint64
	vacant   conditionTimer
	patience time.Duration // with the next campaign
	next     time.Time     // before which the first in line does not campaign
}

// A ballot is what a beat tells of a raftGroup.
type ballot struct {
	Stream  bool   `json:",omitzero"` // the node votes, and has a replica
	Current bool   `json:",omitzero"` // that keeps up with a leader
	Fit     bool   `json:",omitzero"` // the node could take over at once
	Leads   uint64 `json:",omitzero"` // the Raft term in which it is the leader
	Vacant  bool   `json:",omitzero"` // it is in touch with no leader
}

func newRaftGroup(name string, roster *roster) *raftGroup {
	g := &raftGroup{name: name, roster: roster, patience: firstCampaignTime}
	g.record(ballot{})
	return g
}

// raft returns nil unless the node has a running replica.
func (g *raftGroup) raft() natsd.RaftNode {
	if node := g.node.Load(); node != nil && *node != nil && (*node).State() != natsd.Closed {
		return *node
	}
	return nil
}

// leader reports whether this node leads, and has applied all that earlier leaders committed.
func (g *raftGroup) leader() bool {
	node := g.raft()
	return node != nil && node.Leader()
}

// hung reports whether JetStream has long kept the groups from being sampled.
func (g *raftGroup) hung() bool { return g.roster.since(g.seen.Load()) > hungTime }

// told returns the last sample. A node that hangs has no part in the group.
func (g *raftGroup) told() ballot {
	if g == nil || g.hung() {
		return ballot{}
	}
	return *g.sample.Load()
}

// record stores a sample, and reports whether an election may wait for that news.
func (g *raftGroup) record(b ballot) (urgent bool) {
	before := g.sample.Swap(&b)
	g.seen.Store(g.roster.now())
	return before != nil && (before.Leads != b.Leads || before.Vacant != b.Vacant)
}

func (g *raftGroup) sampleVoters(node natsd.RaftNode) group {
	ids := node.VotingPeerNames()
	slices.Sort(ids)
	if l := g.roster.layout(); !slices.Equal(ids, g.voterIDs) || l != g.named {
		g.voterIDs, g.named = ids, l
		g.voters.Store(new(g.roster.namesOf(ids)))
	}
	if size := node.ClusterSize(); size > len(ids) { // they have yet to meet
		return group{size: size}
	}
	return groupOf(*g.voters.Load())
}

// review samples the group, and campaigns if it is this node's turn.
func (g *raftGroup) review(fit bool, ballotOf func(*beat) ballot) (urgent, hurry bool) {
	node := g.raft()
	if node == nil {
		g.vacant.heldFor(false)
		return g.record(ballot{}), false
	}
	voters, term, others := g.sampleVoters(node), node.Term(), g.roster.reachable()
	own := ballot{Stream: true, Current: node.Current(), Fit: fit}
	if node.State() == natsd.Leader {
		own.Leads = term
	}
	own.Vacant = own.Leads == 0 && count(others, func(b *beat) bool { return ballotOf(b).Leads >= max(term, 1) }) == 0
	vacantFor := g.vacant.heldFor(own.Vacant)
	switch {
	case !own.Vacant:
		g.next, g.patience = time.Time{}, firstCampaignTime
	case g.next.IsZero():
		g.next = time.Now().Add(vacancyTime)
	}
	if own.Vacant && term != g.term && g.term != 0 {
		g.next = time.Now().Add(g.patience + rand.N(g.patience/2))
		g.patience = min(2*g.patience, longestCampaignTime)
	}
	g.term = term

	agreeing := filter(others, func(b *beat) bool { return voters.has(b.Node) && ballotOf(b).Vacant })
	if own.Vacant && voters.has(g.roster.self) && 1+len(agreeing) >= voters.majority() {
		ahead := count(agreeing, func(b *beat) bool { return g.inLine(b.Node, ballotOf(b), g.roster.self, own) < 0 })
		if time.Since(g.next) > time.Duration(ahead)*turnTime {
			_ = node.Campaign() // it fails only on a leader
			// A campaign that begins raises the term. Raft puts one off while it applies entries.
			g.next = time.Now().Add(vacancyTime)
		}
	} else if own.Vacant && time.Now().After(g.next) {
		g.next = time.Now()
	}
	return g.record(own), own.Vacant && vacantFor < settleTime || own.Leads != 0 && !node.Leader()
}

// inLine orders two nodes for a campaign: the fit first, and otherwise in an order that
// differs for each group, so that a failed node's channels spread over the others.
func (g *raftGroup) inLine(a string, aBallot ballot, b string, bBallot ballot) int {
	switch {
	case aBallot.Fit == bBallot.Fit:
		return cmp.Compare(xxh3.HashString(g.name+"/"+a), xxh3.HashString(g.name+"/"+b))
	case aBallot.Fit:
		return -1
	}
	return 1
}

// giveWay has another node lead the group, if this one does.
func (g *raftGroup) giveWay(to string) error {
	if node := g.raft(); node != nil {
		return node.StepDown(peerID(to))
	}
	return errNoReplica
}

// holdElections reviews all of a bus's groups, until ctx ends.
func (n *Node) holdElections(ctx context.Context, bus *bus) {
	meta := newRaftGroup(metaGroup, n.roster)
	n.meta.Store(meta)
	var looked, allReviewed time.Time
	for reshaped := n.roster.reshaped.next(); ctx.Err() == nil; {
		replicas := *n.replicas.Load()
		select {
		case <-reshaped:
			reshaped = n.roster.reshaped.next()
			for _, r := range replicas {
				r.notify()
			}
		default:
		}
		if time.Since(looked) > beatEvery {
			looked = time.Now()
			bus.findGroups(meta, replicas)
		}
		all := time.Since(allReviewed) > restEvery/2
		if all {
			allReviewed = time.Now()
		}
		urgent, hurry := meta.review(!n.roster.layout().leaving(n.config.Node), func(b *beat) ballot { return b.Meta })
		recently := n.roster.now() - int64(settleTime)
		for _, r := range replicas {
			if all || r.newsAt.Load() > recently {
				tells, hurries := r.reviewStream()
				urgent, hurry = urgent || tells, hurry || hurries
			}
		}
		if urgent {
			n.announce()
		}
		if hurry {
			pause(ctx, hurryEvery)
		} else {
			await(ctx, reshaped, beatEvery)
		}
	}
	meta.record(ballot{})
	for _, r := range *n.replicas.Load() {
		r.stream.record(ballot{})
	}
}

// reviewStream is the replica's part of holdElections.
func (r *replica) reviewStream() (urgent, hurry bool) {
	name, roster := r.channel.Name(), r.node.roster
	urgent, hurry = r.stream.review(r.fit() && r.running.Err() == nil, func(b *beat) ballot { return b.Copies[name].ballot })
	if end := r.endHolding.Load(); end != nil && !r.holds() {
		(*end)()
	}
	owns, leads := r.channel.Leading(), r.stream.leader()
	if owner, c := roster.best(name, isOwner); owner != "" && !c.Stalled {
		r.servedAt.Store(roster.now())
	}
	tip, err := r.channel.Tip()
	if node := r.stream.raft(); owns && node != nil && tip != r.announced {
		// Otherwise the other replicas learn that an entry is committed only with the next.
		node.SendHeartbeat()
		r.announced = tip
	}

	idle := r.idleLeader.heldFor(leads && !owns)
	if idle == 0 {
		return urgent, hurry
	}
	if r.term.Load() == nil {
		r.changed.raise()
	}
	successor, best := roster.best(name, func(c copyState) bool { return c.Sound && c.Stream })
	behind := err != nil || r.channel.Damaged() || tip.Compare(best.Tip) < 0
	if successor != "" && (behind && best.Fit && !r.fit() && idle > vacancyTime || idle > hungTime && (behind || tip == best.Tip)) {
		r.idleLeader.heldFor(false)
		if err := r.stream.giveWay(successor); err != nil {
			r.logger.Debug("cannot give way to another node", "to", successor, "error", err)
		}
	}
	return urgent, hurry
}
