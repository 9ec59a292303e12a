package broker

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// In a cluster every node has a copy of each channel. The owner's copy leads: it
// takes commands, and has each batch replicated before it stores it. The others
// follow: they apply and store the same batches, as a restart would. A copy stops
// leading the way it survives a failed write, by opening again from its files.

var errNotOwner = fault.New(fault.Unavailable, "the channel is changing owner, or this node cannot reach a majority of its cluster; connect again")

var errCopyChanged = errors.New("the copy has changed")

// ErrGap says that batches are missing between a copy and the one that it is given.
var ErrGap = errors.New("the batches that this copy needs next are no longer in the cluster's stream")

// ErrNoRoom says that this node's disk cannot take a batch or a copy.
var ErrNoRoom = errors.New("this node's disk is full")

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
	// Room returns how many bytes each node of a majority has free. It may be
	// negative, and does not wait.
	Room() int64
	// AfterLoss reports whether the term's first batch must start a new epoch.
	AfterLoss() bool
}

// Tip returns how far this node's copy is synced, which may be a moment behind what it
// has stored (see logSyncer). If the copy is not open it says why, with the last batch
// that it can have.
func (ch *Channel) Tip() (Tip, error) {
	e := ch.engine.Load()
	err := e.core.err()
	if err == nil {
		return e.storage.syncedTip(), nil
	}
	if last := ch.lastTip.Load(); last != nil {
		return *last, err
	}
	return Tip{}, err
}

// Sync returns once Tip names every batch that the copy has stored.
func (ch *Channel) Sync() error { return ch.engine.Load().storage.sync() }

// Head returns the position that the copy's next message will have, or zero if that
// is not known.
func (ch *Channel) Head() message.Position {
	if e := ch.engine.Load(); e.core.err() == nil {
		return e.storage.head()
	}
	return 0
}

// KeepFree has the channels give up history that is kept only for replay, until a
// quarter of a small disk is free. An owner learns of a follower's room too late to
// have it made on demand. On a full disk they give up broken copies too, which could not
// go on there. It reports whether there is that much now.
func (b *Broker) KeepFree() bool {
	const mostBytes = 1 << 30
	wanted := min(b.disk.total/4, mostBytes)
	for _, ch := range b.Channels() {
		if lack := wanted - b.disk.free(); lack > 0 {
			ch.engine.Load().storage.reclaimHistory(lack)
		}
		if b.disk.lastFree() < 0 {
			ch.discardIdlePartialCopy()
		}
	}
	return b.disk.free() >= wanted
}

// Leading reports whether this copy takes commands.
func (ch *Channel) Leading() bool {
	e := ch.engine.Load()
	return e.isOwner() && e.core.err() == nil
}

// smallBatchBytes is the size up to which a follower takes a batch on a full disk,
// as an owner takes logons and acknowledgements there.
const smallBatchBytes = 4 << 10

// Follow stores a batch that was written after one of the given term, if that one
// is this copy's last. Any other is ignored: either the copy has it already, or a
// deposed owner wrote it. As all nodes are shown the same batches in the same
// order, they all keep the same ones.
func (ch *Channel) Follow(after channel.Term, b message.Batch) error {
	e := ch.engine.Load()
	if err := e.core.err(); err != nil {
		return err
	}
	switch tip := *e.commits.tip.Load(); {
	case b.Index > tip.Index+1:
		return ErrGap
	case tip != Tip{after, b.Index - 1}:
		return nil
	case e.isOwner() || !ch.Config().Persistent():
		return errors.New("this copy does not follow a log")
	}
	if batchBytes(b) > smallBatchBytes && !ch.broker.disk.fitsCopy(batchBytes(b)) {
		return ErrNoRoom
	}
	e, err := ch.beforeBatch(e)
	if err != nil {
		return err
	}
	return e.commits.follow(b)
}

// beforeBatch returns the engine that takes the copy's next batch.
func (ch *Channel) beforeBatch(e *engine) (*engine, error) {
	if err := ch.DiscardPartialCopy(); err != nil {
		return nil, err
	}
	return ch.withFiles(e)
}

// Lead makes a following copy, which must still be at the given tip, take commands.
// It returns once the first batch of the term is replicated, and synced here.
func (ch *Channel) Lead(from Tip, term channel.Term, replicator Replicator) error {
	e := ch.engine.Load()
	if err := e.core.err(); err != nil {
		return err
	}
	if e.isOwner() || *e.commits.tip.Load() != from {
		return errCopyChanged
	}
	e, err := ch.beforeBatch(e)
	if err != nil {
		return err
	}
	err = e.becomeOwner(clusterOwner(ch.Config(), replicator), term, replicator.AfterLoss())
	if err == nil {
		err = e.storage.sync()
	}
	if err != nil {
		e.core.halt(errNotOwner)
	}
	return err
}

// Resign commits what it still can, sends the clients away, and goes back to
// following.
func (ch *Channel) Resign() {
	if e := ch.engine.Load(); e.isOwner() {
		_ = e.logoffAll(errNotOwner) // what it fails to commit was never acknowledged
		e.core.halt(errNotOwner)
	}
}

// copyStatus is what a cluster's node knows of its copy across engines.
type copyStatus struct {
	lastTip  atomic.Pointer[Tip]         // of the last engine that was open
	halt     atomic.Pointer[fault.Error] // why the cluster has stopped the channel
	fetching fetching
}

// Halt has clients refused with a reason for which the channel gets no owner. An
// empty one ends that.
func (ch *Channel) Halt(reason string) {
	if reason == "" {
		ch.halt.Store(nil)
	} else {
		ch.halt.Store(fault.New(fault.Unavailable, "%s", reason))
	}
}

// Halted reports whether the cluster has stopped the channel, so that no owner is to be waited for.
func (ch *Channel) Halted() bool { return ch.halt.Load() != nil }

// notOwner is the refusal of a copy that follows.
func (ch *Channel) notOwner() *fault.Error { return cmp.Or(ch.halt.Load(), errNotOwner) }
