package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

// repair replaces a damaged copy, once another has all that it can have held.
func (r *replica) repair(ctx context.Context, source string, best copyState) error {
	had, _ := r.channel.Tip() // zero if it was damaged from the start
	if owner, c := r.node.roster.best(r.channel.Name(), isOwner); had.Index == 0 && owner != "" {
		had = c.Tip
	}
	covered := had.Index > 0 && best.Tip.Compare(had) >= 0
	givenUp := r.node.standing.lossAccepted(r.channel.Name())
	switch {
	case covered, r.keptWhole(best.Tip), givenUp && best.Tip.Index > 0:
		return r.rebuild(ctx, source, best, datadir.Aside, "its files are damaged")
	case givenUp && r.nothingSoundIsLeft():
		r.logger.Warn("setting aside this node's damaged copy; no node has a sound one, so the channel starts empty")
		return r.empty(datadir.Aside)
	}
	return errors.New("its files are damaged, and no other node is known to have all that they held")
}

// nothingSoundIsLeft reports whether every other node's copy is empty or damaged.
func (r *replica) nothingSoundIsLeft() bool {
	roster := r.node.roster
	_, best := roster.best(r.channel.Name(), func(c copyState) bool { return c.Sound || !c.Broken })
	return best.Tip.Index == 0 && roster.complete(roster.members())
}

// rebuild brings the copy to where the stream can continue it. The source has all that it
// has of what was acknowledged. After an error, the next call goes on from what has arrived.
func (r *replica) rebuild(ctx context.Context, source string, goal copyState, old datadir.Fate, why string) error {
	r.caughtUpAt.Store(0)
	began := time.Now()
	if tip, err := r.channel.Tip(); err == nil && tip.Index == 0 && fromCluster(goal.Tip) {
		why = "this node has no copy yet"
	}
	if err := r.catchUpFrom(ctx, source, goal, old, why); err != nil {
		pause(ctx, time.Second)
		return fmt.Errorf("copy the channel, since %s: %w", why, err)
	}
	r.cursor = 0
	r.stuck.heldFor(false)
	r.unreadable.heldFor(false)
	r.logger.Info("channel copied", "bytes", r.channel.Bytes(), "took", time.Since(began).Round(time.Millisecond))
	return nil
}

// catchUpFrom takes the batches that the copy lacks from another node's log or, if none
// has them, that node's files and then the batches that have come since.
func (r *replica) catchUpFrom(ctx context.Context, best string, goal copyState, old datadir.Fate, why string) error {
	resumed := r.awaitSource(ctx, r.channel.PartialCopy())
	done, err := r.node.broker.AwaitCopyTurn(ctx, goal.Bytes)
	if err != nil {
		return err
	}
	defer done()

	tip, _ := r.channel.Tip() // zero if it was damaged from the start
	damaged := r.channel.Damaged()
	if resumed == "" && tip.Index > 0 && !damaged {
		err := r.copyBatches(ctx, r.sources(best, r.leastUseful(goal)), why)
		if !errors.Is(err, broker.ErrRefused) && !errors.Is(err, broker.ErrNoRoom) {
			return err
		}
		why = fmt.Sprintf("%s, and %v", why, err)
	}
	if r.foreign(tip) {
		old = datadir.Foreign
	} else if tip.Index == 0 && !damaged {
		old = datadir.Deleted // there is nothing to keep
	}
	atLeast := r.leastUseful(goal)
	source := r.source(ctx, cmp.Or(resumed, r.sources(best, atLeast)[0]))
	if err := r.copyFiles(ctx, source, goal, atLeast, old, why); err != nil {
		return fmt.Errorf("from node %q: %w", source.Node, err)
	}
	if err := r.channel.CopyBatches(source); err != nil {
		r.logger.Debug("cannot fetch the batches that came during the copy", "error", err) // the stream may have them
	}
	return nil
}

// copyBatches asks one node after another, as long as they refuse.
func (r *replica) copyBatches(ctx context.Context, sources []string, why string) (err error) {
	for _, node := range sources {
		r.logger.Info("fetching batches from another node's log", "from", node, "reason", why)
		if err = r.channel.CopyBatches(r.source(ctx, node)); !errors.Is(err, broker.ErrRefused) {
			break
		}
	}
	return err
}

func (r *replica) copyFiles(ctx context.Context, source broker.Source, goal copyState, atLeast broker.Tip, old datadir.Fate, why string) error {
	partial := r.channel.PartialCopy()
	if err := r.makeRoom(ctx, max(0, goal.Bytes-partial.Bytes), old); err != nil {
		return errors.Join(err, r.channel.DiscardPartialCopy()) // other channels need its room
	}
	if partial.Source == source.Node {
		r.logger.Info("resuming the copy of the channel", "from", source.Node, "arrived", partial.Bytes)
	} else {
		r.logger.Info("copying the channel from another node", "from", source.Node, "reason", why)
	}
	return r.channel.CopyFiles(source, atLeast, old)
}

// makeRoom deletes what was set aside, and then the copy itself, as far as a new copy
// needs their room and would fit.
func (r *replica) makeRoom(ctx context.Context, copyBytes int64, old datadir.Fate) error {
	// The copy grows on its way, and its files take more room than their contents.
	need := copyBytes + min(copyBytes/8, marginBytes)
	free := r.node.broker.FreeBytes()
	if need <= free {
		return nil
	}
	inUse, aside := r.channel.StoredBytes()
	if old == datadir.Foreign {
		inUse = 0 // no other node has that data
	}
	if need > free+aside+inUse {
		return fmt.Errorf("%w: it lacks %s", broker.ErrNoRoom, humanize.IBytes(uint64(need-free-aside-inUse)))
	}
	r.withdrawn.Store(true)
	defer r.withdrawn.Store(false)
	if err := r.awaitConsent(ctx); err != nil {
		return fmt.Errorf("%w, and its old files are still needed: %w", broker.ErrNoRoom, err)
	}
	if err := r.deleteAside(aside); err != nil || need <= free+aside {
		return err
	}
	r.logger.Warn("deleting this node's old copy of the channel to make room for a new one; a majority has all that it held")
	return r.channel.DeleteCopyInUse()
}

// awaitConsent returns nil once the cluster can do without this node's files of the channel.
func (r *replica) awaitConsent(ctx context.Context) error {
	guard := r.node.newGuard(channelFiles)
	r.node.announce()
	for deadline := time.Now().Add(settleTime); ; pause(ctx, stepEvery) {
		err := guard.check(r.channel.Name())
		if err == nil || r.node.standing.lossAccepted(r.channel.Name()) {
			return nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (r *replica) deleteAside(bytes int64) error {
	if bytes == 0 {
		return nil
	}
	r.logger.Warn("deleting the files that were set aside, since the disk is nearly full", "bytes", bytes)
	return r.channel.DeleteAside()
}
