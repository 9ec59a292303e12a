package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A term is one stretch in which this node owns a channel. Its batches go into
// the stream one at a time, each right after the last. If any lands elsewhere, or
// may not have landed, the term is over, and the copy finds out from the stream what
// became of it, as every follower does.
type term struct {
	*replica
	ctx       context.Context
	end       context.CancelCauseFunc
	handle    jetstream.Stream
	id        channel.Term
	base      broker.Tip // the batch before the term
	afterLoss bool       // the stream has been made anew, under a cluster's log that may lack its end

	// The broker replicates one batch at a time.
	sender   entrySender
	sequence uint64 // of the last entry

	ledger      ledger
	offered     atomic.Uint64 // the index of the last batch that it has tried to replicate
	doubtedFrom atomic.Int64  // from when the term counts as stalled, or zero
	onTrialTo   int64         // until when it does so because the last one faltered
	leasedTo    atomic.Int64
	room        atomic.Int64 // what Room returns, plus the room taken by all that the ledger has counted
}

// Leased waits while the lease has lapsed, as it may on a busy machine, until it is
// renewed or the term ends.
func (t *term) Leased() bool {
	for t.ctx.Err() == nil {
		if t.node.roster.now() < t.leasedTo.Load() {
			return t.ctx.Err() == nil
		}
		news := t.node.roster.news.next()
		if !t.renewLease() {
			await(t.ctx, news, beatEvery)
		}
	}
	return false
}

func (t *term) renewLease() (valid bool) {
	end := t.node.roster.leaseEnd(t.channel.Name(), t.holders(), t.id)
	t.leasedTo.Store(end)
	return t.node.roster.now() < end
}

func (t *term) AfterLoss() bool { return t.afterLoss }

// stalled reports whether publishes hang or keep failing, so that no node is ready.
func (t *term) stalled() bool {
	now, from := t.node.roster.now(), t.doubtedFrom.Load()
	return now < t.onTrialTo || from != 0 && now > from
}

// claim makes this node the channel's owner, until it no longer can be.
func (r *replica) claim(ctx context.Context) error {
	handle, err := r.stream.open(ctx)
	if err != nil {
		return err
	}
	state := handle.CachedInfo().State
	tip, err := r.readToEnd(ctx, state)
	if err != nil {
		return err
	}
	t := &term{
		replica: r, handle: handle, id: tip.Term.Next(rand.Uint32()), base: tip, sequence: r.cursor,
		afterLoss: state.LastSeq == 0 && fromCluster(tip) && !r.keptWhole(tip),
	}
	t.ledger.last.bytes = int64(state.Bytes)
	if r.faltered {
		t.onTrialTo = r.node.roster.now() + int64(settleTime)
	}
	// A planned stop must still commit, so the term does not end with ctx.
	t.ctx, t.end = context.WithCancelCause(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	defer func() {
		t.end(nil)
		helpers.Wait()
		if last := t.ledger.latest().index; last > 0 {
			r.replicated.Store(&broker.Tip{Term: t.id, Index: last})
		}
		r.faltered = errors.Is(context.Cause(t.ctx), errNotReplicated)
		r.term.Store(nil)
		r.node.announce()
	}()
	r.term.Store(t)
	r.node.announce()
	if err := t.awaitBacking(ctx); err != nil {
		return err
	}
	t.measureRoom()
	t.recordPlacement()
	helpers.Go(t.watch)
	if err := r.channel.Lead(tip, t.id, t); err != nil {
		t.end(err)
		return context.Cause(t.ctx)
	}
	if t.afterLoss {
		t.logger.Warn("the loss has been accepted; the channel goes on in a new epoch", "batch", tip.Index)
	}
	helpers.Go(t.trimOften)
	t.serve(ctx)
	return nil
}

// awaitBacking returns nil once a majority backs the term, unless one of the nodes
// turns out to have had batches that this one lacks.
func (t *term) awaitBacking(ctx context.Context) error {
	roster, name := t.node.roster, t.channel.Name()
	for deadline := time.Now().Add(2 * longestLease); ; {
		news := roster.news.next()
		// While its holders change, an old owner may count on another majority.
		rivals := count(roster.reachable(), func(b *beat) bool { return b.Copies[name].Backs != 0 && b.Copies[name].Backs != t.id })
		if t.renewLease() && rivals == 0 {
			break
		}
		if ctx.Err() != nil || !t.stream.leader() || time.Now().After(deadline) {
			return errors.New("a majority does not back this node as the owner")
		}
		await(ctx, news, beatEvery)
	}
	if node, c := roster.best(name, func(copyState) bool { return true }); t.channel.Config().Persistent() && c.Tip.Compare(t.base) > 0 {
		return fmt.Errorf("node %q has had batches that this one lacks", node)
	}
	return nil
}

// readToEnd brings the copy up to the stream's last entry, or fails. JetStream reports
// an entry that it cannot read as the end, so the sequence numbers must agree.
func (r *replica) readToEnd(ctx context.Context, state jetstream.StreamState) (broker.Tip, error) {
	if r.cursor > state.LastSeq {
		r.cursor = 0
	}
	if err := r.follow(ctx, nil); err != nil {
		return broker.Tip{}, err
	}
	tip, err := r.channel.Tip()
	switch {
	case err != nil || !r.channel.Config().Persistent():
	case state.Msgs > 0 && r.cursor < state.LastSeq:
		err = errors.New("this node cannot read the stream to its end")
	case state.Msgs == 0 && !r.startsAt(tip):
		err = errNotBegun // the stream will hold only what comes after this
	case state.Msgs == 0:
		r.cursor = state.LastSeq
	}
	return tip, err
}

// startsAt reports whether enough copies are at a tip for a new stream to go on from
// there. For a new channel that takes all, so that two that differ are found out.
func (r *replica) startsAt(tip broker.Tip) bool {
	roster, holders := r.node.roster, r.holders()
	atTip := 1 + holders.count(roster.reachable(), func(b *beat) bool {
		c := b.Copies[r.channel.Name()]
		return c.Sound && c.Tip == tip
	})
	return roster.complete(roster.members()) && (atTip >= holders.size || fromCluster(tip) && atTip >= holders.majority())
}

// watch follows the beats, and ends the term when another node may take over.
func (t *term) watch() {
	roster := t.node.roster
	var unbacked conditionTimer
	for t.ctx.Err() == nil {
		changed := t.changed.next()
		t.measureRoom()
		switch {
		case !roster.hasMajority(t.holders()), unbacked.heldFor(!t.renewLease()) > 2*longestLease:
			t.end(errors.New("this node is cut off from the majority"))
		case t.stream.hung():
			t.end(errors.New("its disk does not answer"))
		case !t.stream.leader():
			t.end(errors.New("another node has been elected"))
		default:
			t.recordPlacement()
		}
		awaitNews(t.ctx, changed)
	}
}

var errHandedOver = errors.New("handed over")

// serve returns when the term is over, or the channel has been handed to another node.
func (t *term) serve(ctx context.Context) {
	t.logger.Info("this node owns the channel")
	t.failing.heldFor(false)
	t.unhealthyFor.Store(int64(t.unusable.heldFor(false)))
	t.node.announce()
	successor := t.await(ctx)
	if !t.stalled() {
		t.caughtUpAt.Store(t.node.roster.now())
	}

	// The copy has every batch but, perhaps, the last, unless a sync has failed.
	t.cursor, t.shown = max(t.cursor+1, t.ledger.latest().sequence)-1, max(t.ledger.latest().index, 1)-1
	t.channel.Resign()
	t.end(errHandedOver)
	t.term.Store(nil)
	t.node.announce()
	if successor == "" {
		t.logger.Info("this node no longer owns the channel", "cause", context.Cause(t.ctx))
	} else if err := t.stream.giveWay(successor); err != nil {
		t.logger.Warn("cannot hand the channel over", "to", successor, "error", err)
	} else {
		t.logger.Info("channel handed over", "to", successor)
	}
}

// await returns when the term should end, with the node that should have the next.
func (t *term) await(ctx context.Context) (successor string) {
	name := t.channel.Name()
	for {
		changed := t.changed.next()
		switch {
		case !t.channel.Leading():
			t.end(errors.New("its copy has stopped"))
		case t.channel.Damaged(), t.node.roster.layout().leaving(t.node.config.Node):
			successor = t.node.pickSuccessor(name)
		case t.channel.Config().Persistent():
			successor = t.node.roomierHeir(name, t.holders())
		}
		if successor != "" {
			return successor
		}
		select {
		case <-t.ctx.Done():
			return ""
		case <-ctx.Done():
			return t.node.pickSuccessor(name)
		case successor = <-t.successor:
			return successor
		case <-changed:
		}
	}
}
