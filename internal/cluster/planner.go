package cluster

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

const (
	planEvery = 250 * time.Millisecond
	// mostMoves is how many channels move at a time.
	mostMoves = 4
	// joinPatience outlasts a restart of a node to which a channel is moving.
	joinPatience = 20 * time.Second
	// stepTime is how long a step may take to show in the layout.
	stepTime = 15 * time.Second
)

// A planner has JetStream carry a plan out. Only that of the node which leads JetStream's
// own group acts.
type planner struct {
	node    *Node
	bus     *bus
	leading conditionTimer
	voted   map[string]time.Time   // when each node was last seen to
	pending map[string]pendingStep // by channel
	orphans map[string]time.Time   // since when each stream has had no channel
}

type pendingStep struct {
	size    int
	holders []string
	asked   time.Time
}

func (n *Node) planOften(ctx context.Context, bus *bus) {
	pl := planner{node: n, bus: bus, voted: map[string]time.Time{}, pending: map[string]pendingStep{}}
	for ; ctx.Err() == nil; pause(ctx, planEvery) {
		meta := n.meta.Load()
		leading := pl.leading.heldFor(meta != nil && meta.leader() && n.roster.layout().founded() && n.roster.hasMajority(n.roster.members()))
		if leading == 0 {
			clear(pl.voted)
			clear(pl.orphans)
			continue
		}
		p := n.newPlan()
		for name, node := range p.nodes {
			if node.votes || pl.voted[name].IsZero() {
				pl.voted[name] = time.Now()
			}
			node.givenUp = time.Since(pl.voted[name]) > joinPatience
		}
		pl.createStreams(ctx, p)
		if leading > time.Second { // the steps of the planner before have shown
			pl.move(ctx, p)
			pl.updateMembers(p, meta)
			pl.deleteOrphans(ctx)
		}
	}
}

// createStreams starts the channels that every member has configured, and none has a stream of.
func (pl *planner) createStreams(ctx context.Context, p *plan) {
	members, beats, replicas := pl.node.roster.members(), pl.node.roster.everyone(), *pl.node.replicas.Load()
	var creating errgroup.Group
	creating.SetLimit(16)
	for _, c := range p.channels {
		r := replicas[c.name]
		waiting := members.count(beats, func(b *beat) bool {
			copied, configured := b.Copies[c.name]
			return b.Meta.Stream && configured && !copied.Stream
		})
		if _, asked := pl.pending[c.name]; asked || waiting < members.size || r == nil {
			continue
		}
		s := p.first(c)
		p.take(s)
		creating.Go(func() error {
			if err := r.stream.create(ctx, s.holders, members); err != nil {
				r.logger.Debug("cannot create the stream", "error", err)
			}
			return nil
		})
	}
	_ = creating.Wait() // each has logged its failure, and is tried again
}

// move takes the steps that are needed, and then those that even the nodes out.
func (pl *planner) move(ctx context.Context, p *plan) {
	moving := 0
	for _, c := range p.channels {
		asked, ok := pl.pending[c.name]
		shown := len(c.Holders) == asked.size && (asked.holders == nil || slices.Equal(c.Holders, asked.holders))
		switch {
		case ok && !shown && time.Since(asked.asked) < stepTime:
			p.take(step{c, asked.size, asked.holders})
			moving++
		case slices.ContainsFunc(c.Joining, func(node string) bool { return !p.absent(node) }):
			moving++
			fallthrough
		default:
			delete(pl.pending, c.name)
		}
	}
	busy := func(c *plannedChannel) bool {
		_, asked := pl.pending[c.name]
		return asked || len(c.Holders) != p.replicas(c)
	}
	for _, c := range p.channels {
		if _, asked := pl.pending[c.name]; asked || moving >= mostMoves {
			continue
		}
		if s, err := p.needed(c); err == nil && s.channel != nil && pl.take(ctx, p, s) {
			moving++
		}
	}
	for ; moving < mostMoves; moving++ {
		if s := p.evening(busy); s.channel == nil || !pl.take(ctx, p, s) {
			return
		}
	}
}

// take reports whether JetStream has begun a step.
func (pl *planner) take(ctx context.Context, p *plan, s step) bool {
	r := (*pl.node.replicas.Load())[s.channel.name]
	if r == nil {
		return false
	}
	if err := r.stream.place(ctx, s.size, s.holders, pl.node.roster.members()); err != nil {
		r.logger.Debug("cannot move the stream", "error", err)
		return false
	}
	if s.holders == nil {
		r.logger.Info("changing the number of the channel's holders", "from", len(s.channel.Holders), "to", s.size)
	} else {
		r.logger.Info("moving the channel", "from", s.channel.Holders, "to", s.holders)
	}
	pl.pending[s.channel.name] = pendingStep{s.size, s.holders, time.Now()}
	p.take(s)
	return true
}

// updateMembers takes the nodes that have nothing left out of JetStream's own group, and
// then out of the layout. JetStream lets new members in by itself, but not at once one
// that it has removed.
func (pl *planner) updateMembers(p *plan, meta *raftGroup) {
	roster, raft := pl.node.roster, meta.raft()
	if raft == nil || raft.MembershipChangeInProgress() {
		return
	}
	peers := raft.PeerNames()
	for name, node := range p.nodes {
		needed := slices.ContainsFunc(p.channels, func(c *plannedChannel) bool {
			_, asked := pl.pending[c.name]
			return asked || slices.Contains(c.Holders, name) || slices.Contains(c.Replaced, name) || slices.Contains(c.leftOn, name)
		})
		var err error
		switch isPeer := slices.Contains(peers, peerID(name)); {
		case !node.leaving && !isPeer && node.votes && roster.beatOf(name).Meta.Current:
			err = raft.ProposeAddPeer(peerID(name))
		case !node.leaving || needed:
			continue
		case name == roster.self:
			err = meta.giveWay(p.staying()[0].name)
		case isPeer:
			err = raft.ProposeRemovePeer(peerID(name))
		default:
			roster.adopt(roster.layout().withState(name, clusterstate.Removed, ""))
			pl.node.config.Logger.Info("node has been removed", "node", name)
		}
		if err != nil {
			pl.node.config.Logger.Debug("cannot change JetStream's members", "node", name, "error", err)
		}
		return // Raft takes one change at a time
	}
}
