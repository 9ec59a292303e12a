package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/message"
)

const (
	trimEvery = 500 * time.Millisecond
	// A stream keeps entries for a node that lags, up to these sizes. Past them,
	// that node copies the channel instead.
	keepForAbsentBytes, keepForPresentBytes = 256 << 20, 4 << 30
)

// A term is one stretch in which this node owns a channel. Its batches go into
// the stream one at a time, each right after the last. If any lands elsewhere, or
// may not have landed, the term is over, and the copy finds out from the stream what
// became of it, as every follower does.
type term struct {
	*replica
	ctx    context.Context
	end    context.CancelCauseFunc
	handle jetstream.Stream
	id     channel.Term
	// The batch before the term, and the entry before the term's first.
	base     broker.Tip
	baseSeen uint64

	buffer  []byte // the broker replicates one batch at a time
	trimmed uint64 // the index of the stream's first batch, once the term has trimmed it
}

// sequence returns the entry of one of the term's batches.
func (t *term) sequence(index uint64) uint64 { return t.baseSeen + index - t.base.Index }

func (t *term) Replicate(b message.Batch) bool {
	after := t.id
	if b.Index == t.base.Index+1 {
		after = t.base.Term
	}
	if t.ctx.Err() != nil {
		return false
	}
	t.buffer = appendEntry(t.buffer[:0], after, b)
	if err := t.stream.append(t.ctx, t.sequence(b.Index)-1, t.buffer); err != nil {
		t.end(fmt.Errorf("replicate a batch: %w", err))
		return false
	}
	return true
}

func (t *term) Leased() bool { return t.ctx.Err() == nil && t.node.roster.leased() }

func (t *term) Room() int64 { return math.MaxInt64 / 2 }

// claim makes this node the channel's owner, until it no longer can be.
func (r *replica) claim(ctx context.Context) error {
	handle, err := r.stream.open(ctx)
	if err != nil {
		return err
	}
	tip, err := r.readToEnd(ctx, handle.CachedInfo().State)
	if err != nil {
		return err
	}
	t := &term{replica: r, handle: handle, id: tip.Term.Next(rand.Uint32()), base: tip, baseSeen: r.cursor}
	// A planned stop must still commit, so the term does not end with ctx.
	t.ctx, t.end = context.WithCancelCause(context.WithoutCancel(ctx))
	defer t.end(nil)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(t.guard)
	if err := r.channel.Lead(tip, t.id, t); err != nil {
		t.end(err)
		return context.Cause(t.ctx)
	}
	helpers.Go(t.trimOften)
	t.serve(ctx)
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
	case state.Msgs == 0 && !r.allAt(tip):
		err = errNotBegun // the stream will hold only what comes after this
	case state.Msgs == 0:
		r.cursor = state.LastSeq
	}
	return tip, err
}

func (r *replica) allAt(tip broker.Tip) bool {
	return r.node.roster.complete() && !slices.ContainsFunc(r.node.roster.known(), func(b *beat) bool {
		c := b.Copies[r.channel.Name()]
		return !c.Sound || c.Tip != tip
	})
}

// guard ends the term when another node may take over.
func (t *term) guard() {
	for ; t.ctx.Err() == nil; pause(t.ctx, stepEvery) {
		switch {
		case !t.node.roster.leased():
			t.end(errors.New("this node is cut off from the majority"))
		case !t.stream.leader():
			t.end(errors.New("another node has been elected"))
		}
	}
}

var errHandedOver = errors.New("handed over")

// serve returns when the term is over, or the channel has been handed to another node.
func (t *term) serve(ctx context.Context) {
	t.logger.Info("this node owns the channel")
	t.failing.lasted(false)
	t.ailing.Store(int64(t.unusable.lasted(false)))
	t.ownerless.lasted(false)
	t.level.Store(t.node.roster.now())
	t.node.announce()
	successor := t.await(ctx)

	if tip, err := t.channel.Tip(); err == nil {
		t.cursor = t.sequence(tip.Index)
	}
	t.channel.Resign()
	t.end(errHandedOver)
	t.node.announce()
	if successor == "" {
		t.logger.Info("this node no longer owns the channel", "cause", context.Cause(t.ctx))
	} else if err := t.stream.elect(successor); err != nil {
		t.logger.Warn("cannot hand the channel over", "to", successor, "error", err)
	} else {
		t.logger.Info("channel handed over", "to", successor)
	}
}

// await returns when the term should end, with the node that should have the next.
func (t *term) await(ctx context.Context) (successor string) {
	ticker := time.NewTicker(stepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-t.ctx.Done():
			return ""
		case <-ctx.Done():
			return t.node.heir(t.channel.Name())
		case successor = <-t.successor:
			return successor
		case <-ticker.C:
		}
		if !t.channel.Leading() {
			t.end(errors.New("its copy has stopped"))
		} else if t.level.Store(t.node.roster.now()); t.channel.Damaged() {
			if successor = t.node.heir(t.channel.Name()); successor != "" {
				return successor
			}
		}
	}
}

func (t *term) trimOften() {
	for ; t.ctx.Err() == nil; pause(t.ctx, trimEvery) {
		ctx, cancel := context.WithTimeout(t.ctx, callTimeout)
		if err := t.trim(ctx); err != nil {
			t.logger.Debug("cannot trim the stream", "error", err)
		}
		cancel()
	}
}

// trim drops the entries that every node has in its own log or, if they have grown
// too many, those that a majority has. It leaves one of the term's own batches
// first, so a node that has missed some meets a gap, never a deposed owner's batch
// that happens to fit.
func (t *term) trim(ctx context.Context) error {
	roster := t.node.roster
	tip, err := t.channel.Tip()
	if err != nil || tip.Index == t.trimmed {
		return err
	}
	stored := make([]uint64, roster.size) // each node's last batch of this term
	stored[0] = tip.Index
	present := map[uint64]bool{}
	for i, b := range roster.known() {
		c, has := b.Copies[t.channel.Name()]
		if i+1 < len(stored) && c.Sound && c.Tip.Term == t.id {
			stored[i+1] = min(c.Tip.Index, tip.Index)
		}
		if i+1 < len(stored) && has && roster.answers(b) {
			present[stored[i+1]] = true
		}
	}
	slices.Sort(stored)
	first := stored[0]
	if byMajority := stored[roster.size-roster.majority()]; byMajority > max(first, t.trimmed) {
		info, err := t.handle.Info(ctx)
		if err != nil {
			return err
		}
		if size := info.State.Bytes; size > keepForPresentBytes || size > keepForAbsentBytes && !present[first] {
			first = byMajority
		}
	}
	if first <= t.trimmed {
		return nil
	}
	if err := t.handle.Purge(ctx, jetstream.WithPurgeSequence(t.sequence(first))); err != nil {
		return err
	}
	t.trimmed = first
	return nil
}
