package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/storage/state"
)

// The compaction of the log and of the state. But for evictHistory, reclaimHistory and
// compactStateIfDue, the callers of these functions hold the upkeep lock.

// compactStatePause is how many times its own duration must pass after a compaction of
// the state, before the next that nobody waits for.
const compactStatePause = 2

// advanceHorizon returns the position below which history is outside retention. It
// ends the active segment if that is what keeps expired messages.
func (u *upkeep) advanceHorizon() message.Position {
	config := u.channel.Config()
	oldest := time.Now().Add(-config.RetainAge).UnixMicro()
	horizon := u.log.Horizon(oldest, config.RetainBytes)
	if time.Since(u.rolled) < config.RetainAge/8 {
		return horizon
	}
	if young, err := u.log.PositionAt(oldest); err != nil || young <= max(horizon, 1) {
		return horizon
	}
	u.roll()
	return u.log.Horizon(oldest, config.RetainBytes)
}

// roll ends the active segment.
func (u *upkeep) roll() {
	u.commits.betweenCommits(func() {
		u.rolled = time.Now()
		if u.core.err() != nil {
			return
		}
		if err := u.log.Roll(); err != nil {
			u.commits.fail(err)
		}
	})
}

// evictHistory takes what no subscription is owed out of the page cache, while the log grows quickly.
func (u *upkeep) evictHistory() {
	bound, due := u.log.NextEviction()
	if !due {
		return
	}
	var lowest message.Position
	u.core.doInSlices(func(core *channel.Channel, yield channel.Yield) { lowest = core.LowestNeeded(bound, yield) })
	u.log.Evict(lowest)
}

// reclaimHistory is checkpointAndCompact for a full disk or channel: see roomKeeper.
func (u *upkeep) reclaimHistory(bytes int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.core.err() != nil {
		return
	}
	u.holds.stopKeepingBatches()
	margin := 2 * u.segmentBytes() // it spares the next batches the same wait
	goal := u.log.Bytes() - bytes - margin
	kept := u.shrinkLog(goal)
	if kept == nil || u.log.Bytes() <= goal {
		return
	}
	// Ending the active segment each time would leave a backlog in many small files.
	active := message.Range{From: u.log.Horizon(0, 0), To: u.log.Head()}
	if owed := kept.Within(active).Len(); owed == 0 || 2*owed < active.Len() {
		u.roll()
		u.shrinkLog(goal)
	}
}

// shrinkLog compacts ended segments until the log is down to goal. It returns the
// positions that are needed, or nil after an error.
func (u *upkeep) shrinkLog(goal int64) *posset.Set {
	kept, err := u.checkpoint(posset.End)
	if err != nil {
		return nil
	}
	u.compactStateIfTight()
	retain := u.channel.Config().RetainBytes
	for step := max(1, u.log.Bytes()-goal); ; step *= 2 {
		err := errors.Join(u.compactLog(u.log.Horizon(0, retain), kept), u.log.DropSpares())
		if err != nil {
			return nil
		}
		if u.log.Bytes() <= goal || retain == 0 {
			return kept
		}
		retain = max(0, min(retain, u.log.Bytes())-step)
	}
}

// compactLog frees the space of the messages below a position that are not kept.
func (u *upkeep) compactLog(below message.Position, kept *posset.Set) error {
	// A copy that used up the disk would fail the commits beside it. So when other
	// programs have taken the reserve, segments with much to copy wait their turn.
	budget, size := float64(u.disk.available()-u.disk.saving.Load())/2, float64(u.segmentBytes())
	upTo := u.state.Index()
	if needed, held := u.holds.oldestBatch(); held && needed <= upTo {
		upTo, u.horizon = needed-1, 0
	}
	err := u.log.Compact(below, upTo, func(r message.Range) message.Ranges {
		owed := kept.Within(r)
		if size*float64(owed.Len())/float64(r.Len()) > budget {
			return message.Ranges{r}
		}
		return owed
	})
	if err != nil {
		u.horizon = 0
		u.channel.logger.Error("cannot compact the log", "error", u.channel.noteDamage(err))
	}
	return err
}

// compactStateIfDue gives the space of deleted state back to a disk that is nearly full.
func (u *upkeep) compactStateIfDue() {
	if !u.disk.tight.Load() {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.core.err() == nil && !time.Now().Before(u.compactStateAfter) {
		u.compactState(u.disk.free() < 0)
	}
}

// compactStateIfTight compacts the state at once if the disk is short of room.
func (u *upkeep) compactStateIfTight() {
	if u.disk.tight.Load() {
		u.compactState(true)
	}
}

// compactState is state.Store.Reclaim within the account.
func (u *upkeep) compactState(replaced bool) {
	u.disk.compactingState.Lock()
	began := time.Now()
	worked, err := u.state.Reclaim(replaced)
	u.disk.compactingState.Unlock()
	if !worked && err == nil {
		return
	}
	u.compactStateAfter = time.Now().Add(compactStatePause * time.Since(began))
	if errors.Is(err, state.ErrNoRoom) {
		u.disk.releaseBallast()
	} else if err != nil {
		u.commits.fail(fmt.Errorf("compact the state: %w", err))
	}
	u.claimant.measure()
	u.updateClaim()
}
