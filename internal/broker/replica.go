package broker

import (
	"cmp"
	"errors"
	"math"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/message"
)

// In a cluster every node has a copy of each channel. The owner's copy leads: it
// takes commands, and has each batch replicated before it stores it. The others
// follow: they apply and store the same batches, as a restart would. A copy stops
// leading the way it survives a failed write, by opening again from its files.

var errNotOwner = fault.New(fault.Unavailable, "the channel is changing owner, or this node cannot reach a majority of its cluster; connect again")

// ErrGap says that batches are missing between a copy and the one that it is given.
var ErrGap = errors.New("the batches that this copy needs next are no longer in the cluster's stream")

// A Tip identifies a log by its last batch.
type Tip struct {
	Term  channel.Term
	Index uint64
}

// Compare orders logs by how far they have come.
func (t Tip) Compare(other Tip) int {
	return cmp.Or(cmp.Compare(t.Term, other.Term), cmp.Compare(t.Index, other.Index))
}

// A Replicator is the owner's way to the other nodes, for one term. Once it has
// reported false, the term is over.
type Replicator interface {
	// Replicate reports whether the batch is now the next of the cluster's log, and
	// synced on a majority. It keeps no reference to the batch.
	Replicate(message.Batch) bool
	// Leased reports whether no other node can have become the owner yet.
	Leased() bool
	// Room returns how many more bytes of batches a majority can take. It may be
	// negative, and does not wait.
	Room() int64
}

// clusterRoom returns how many more bytes of batches a majority of the cluster can
// take, and a huge number outside one. The caller holds mu.
func (e *engine) clusterRoom() int64 {
	if e.replicator == nil {
		return math.MaxInt64 / 2
	}
	return e.replicator.Room()
}

// replicate reports whether the cluster, if there is one, lets a Cut go on.
func (e *engine) replicate(cut channel.Cut) bool {
	switch {
	case e.replicator == nil:
		return true
	case cut.Batch.Index != 0 && e.files != nil:
		return e.replicator.Replicate(cut.Batch)
	}
	return len(cut.Mail) == 0 || e.replicator.Leased()
}

// noteTip follows each change to the log. The caller holds committing, so the
// core's term is that of the last batch.
func (e *engine) noteTip() {
	switch {
	case !e.channel.broker.replicated:
	case e.files == nil:
		e.tip.Store(&Tip{})
	default:
		e.tip.Store(&Tip{e.core.Term(), e.files.log.LastIndex()})
	}
}

// Tip returns how far this node's copy has come on disk, or why it is not open.
func (ch *Channel) Tip() (Tip, error) {
	e := ch.engine.Load()
	if err := e.err(); err != nil {
		return Tip{}, err
	}
	return *e.tip.Load(), nil
}

// Leading reports whether this copy takes commands.
func (ch *Channel) Leading() bool {
	e := ch.engine.Load()
	return !e.following.Load() && e.err() == nil
}

// Follow stores a batch that was written after one of the given term, if that one
// is this copy's last. Any other is ignored: either the copy has it already, or a
// deposed owner wrote it. As all nodes are shown the same batches in the same
// order, they all keep the same ones.
func (ch *Channel) Follow(after channel.Term, b message.Batch) error {
	e := ch.engine.Load()
	tip, err := ch.Tip()
	switch {
	case err != nil:
		return err
	case b.Index > tip.Index+1:
		return ErrGap
	case tip != Tip{after, b.Index - 1}:
		return nil
	case !e.following.Load() || e.files == nil:
		return errors.New("this copy does not follow a log")
	}
	e.committing.Lock()
	defer e.committing.Unlock()
	if !e.lock() {
		return e.err()
	}
	err = e.core.Apply(b)
	if e.mu.Unlock(); err == nil {
		err = e.append(b)
	}
	if err != nil {
		e.fail(err)
	}
	return e.err()
}

// Lead makes a following copy, which must still be at the given tip, take commands.
// It returns once the first batch of the term is replicated.
func (ch *Channel) Lead(from Tip, term channel.Term, replicator Replicator) error {
	e := ch.engine.Load()
	if err := e.err(); err != nil {
		return err
	}
	if !e.following.Load() || *e.tip.Load() != from {
		return errors.New("the copy has changed")
	}
	err := e.start(term, replicator)
	if err != nil {
		e.halt(errNotOwner)
	}
	return err
}

// Resign commits what it still can, sends the clients away, and goes back to
// following.
func (ch *Channel) Resign() {
	if e := ch.engine.Load(); !e.following.Load() {
		_ = e.dismiss(errNotOwner) // what it fails to commit was never acknowledged
		e.halt(errNotOwner)
	}
}

// copyStatus is what a cluster's node knows of its copy across engines.
type copyStatus struct {
	lastTip atomic.Pointer[Tip]         // of the last engine that was open
	halt    atomic.Pointer[fault.Error] // why the cluster has stopped the channel
}

// Halted reports whether the cluster has stopped the channel, so that no owner is to be waited for.
func (ch *Channel) Halted() bool { return false }

// notOwner is the refusal of a copy that follows.
func (ch *Channel) notOwner() *fault.Error { return errNotOwner }
