package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

// placement returns where the layout has the channel.
func (r *replica) placement() placement { return r.node.roster.layout().Streams[r.stream.name] }

// holders returns the nodes that keep a replica. Raft's leader knows them best, and tells
// the others through the layout.
func (r *replica) holders() group {
	recorded, voters := r.placement().Holders, r.stream.voters.Load()
	switch {
	case voters != nil && len(*voters) > 0 && r.stream.raft() != nil && (recorded == nil || r.stream.leader()):
		return groupOf(*voters)
	case recorded != nil:
		return groupOf(recorded)
	}
	return r.node.roster.members()
}

// holds reports whether this node is to have a copy.
func (r *replica) holds() bool { return r.stream.raft() != nil || r.holders().has(r.node.config.Node) }

// recordPlacement brings the layout up to date with the stream's Raft group.
func (t *term) recordPlacement() {
	roster, old := t.node.roster, t.placement()
	if !t.stream.leader() {
		return
	}
	next := placement{Version: old.Version, Holders: t.holders().nodes, Seed: old.Seed}
	if fromOutside(t.base) {
		next.Seed = t.base
	}
	if old.Holders != nil {
		next.Joining = filter(next.Holders, func(node string) bool {
			isNew := !slices.Contains(old.Holders, node) || slices.Contains(old.Joining, node)
			caughtUp := node == roster.self || roster.reaches(node) && roster.beatOf(node).Copies[t.channel.Name()].Fit
			return isNew && !caughtUp
		})
	}
	if next.Joining != nil {
		next.Replaced = slices.Compact(slices.Sorted(slices.Values(without(slices.Concat(old.Replaced, old.Holders), next.Holders))))
	}
	if next.Holders != nil && next.compare(old) != 0 {
		next.Version++
		roster.adopt(&layout{Streams: map[string]placement{t.stream.name: next}})
		t.node.announce()
	}
}

// release deletes the copy of a channel that has moved to other nodes, once they all have it.
func (r *replica) release(ctx context.Context) error {
	if !r.channel.Config().Persistent() { // any files are from when it was
		r.emptied.Store(true)
		return nil
	}
	tip, closed := r.channel.Tip()
	l, p := r.node.roster.layout(), r.placement()
	mayReturn := !l.leaving(r.node.config.Node) && slices.ContainsFunc(p.Holders, l.leaving)
	unneeded := p.Holders != nil && p.Joining == nil && !mayReturn && r.node.owner(r.channel.Name()) != ""
	partial := tip.Index == 0 && closed == nil // at most a copy that was on its way
	if r.released.heldFor((unneeded || partial) && !r.foreign(tip) && !r.emptied.Load()) < time.Second {
		return nil
	}
	if partial {
		return r.empty(datadir.Deleted)
	}
	r.withdrawn.Store(true)
	defer r.withdrawn.Store(false)
	if err := r.awaitConsent(ctx); err != nil || r.holds() {
		return err
	}
	if tip.Index == 0 { // it cannot be opened, so it may be anyone's
		r.logger.Warn("setting aside this node's files of a channel that it does not hold", "cause", closed)
		return r.empty(datadir.Aside)
	}
	r.logger.Info("deleting this node's copy of the channel, which has moved", "holders", p.Holders)
	return r.empty(datadir.Deleted)
}

// foreign reports whether a copy is a single server's data that the cluster did not begin with.
func (r *replica) foreign(tip broker.Tip) bool { return fromOutside(tip) && tip != r.placement().Seed }

func (r *replica) empty(fate datadir.Fate) error {
	err := r.channel.DropCopy(fate)
	r.cursor = 0
	r.emptied.Store(err == nil)
	return err
}
