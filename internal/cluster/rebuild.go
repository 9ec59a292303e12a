package cluster

import (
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
	if source == "" || !covered && !r.node.standing.lossAccepted(r.channel.Name()) {
		return errors.New("its files are damaged, and no other node is known to have all that they held")
	}
	return r.rebuild(ctx, source, best, datadir.Aside, "its files are damaged")
}

// rebuild replaces the copy with another node's, which has all that it has of what
// was acknowledged.
func (r *replica) rebuild(ctx context.Context, source string, goal copyState, old datadir.Fate, why string) error {
	r.caughtUpAt.Store(0)
	r.giveWay()
	if tip, _ := r.channel.Tip(); fromOutside(tip) {
		old = datadir.Foreign
	}
	began := time.Now()
	err := r.makeRoom(ctx, goal.Bytes, old)
	if err == nil {
		r.logger.Info("copying the channel from another node", "from", source, "reason", why)
		err = r.copyFrom(ctx, source, goal.Tip, old)
	}
	if err != nil {
		pause(ctx, time.Second)
		return fmt.Errorf("copy the channel from node %q, since %s: %w", source, why, err)
	}
	r.cursor = 0
	r.stuck.heldFor(false)
	r.unreadable.heldFor(false)
	r.logger.Info("channel copied", "bytes", r.channel.Bytes(), "took", time.Since(began).Round(time.Millisecond))
	return nil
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
	return r.channel.DeleteCopy()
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
