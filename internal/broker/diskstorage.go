package broker

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
	"github.com/callsign-mq/callsign/internal/storage/state"
	"github.com/callsign-mq/callsign/internal/storage/txlog"
)

// A diskStorage is that of a persistent channel.
type diskStorage struct {
	*files
	*room
	upkeep *upkeep
}

func openDiskStorage(ch *Channel, commits *committer) (*diskStorage, error) {
	f, err := openFiles(ch, commits)
	if err != nil {
		return nil, err
	}
	claimant := &claimant{files: f, commits: commits}
	u := &upkeep{files: f, commits: commits, claimant: claimant, last: time.Now()}
	r := &room{files: f, core: f.core, role: commits.role, claimant: claimant, upkeep: u}
	return &diskStorage{files: f, room: r, upkeep: u}, nil
}

func (d *diskStorage) load(env channel.Env) (*channel.Channel, error) {
	env.History, env.Store = d.log, d.state
	core := channel.New(env)
	if err := core.Load(); err != nil {
		return nil, err
	}
	if err := d.log.Replay(core.Index(), core.Apply); err != nil {
		return nil, fmt.Errorf("replay the log: %w", err)
	}
	d.syncer.synced.Store(new(d.tip(core.Term()))) // opening a log syncs it
	core.SetAccount(d.room)
	core.MeasureCheckpoint(channel.NeverYield)
	d.claimant.measure()
	d.claimant.update(core, 0)
	return core, nil
}

func (d *diskStorage) configure(core *channel.Channel) {
	core.SetRoom(0, "")
	d.log.SetSegmentBytes(d.segmentBytes())
}

func (d *diskStorage) maintain() {
	d.upkeep.evictHistory()
	d.disk.adjustBallast()
	if d.disk.lastFree() < 0 {
		d.holds.expire(holdTimeWhenFull)
	} else {
		d.holds.expire(holdTime)
	}
	d.upkeep.compactStateIfDue()
	d.keepWithinBounds()
	if d.upkeep.isDue() {
		_ = d.upkeep.checkpointAndCompact() // it has stopped the engine or been logged
	}
}

func (d *diskStorage) checkpointAndCompact() error { return d.upkeep.checkpointAndCompact() }
func (d *diskStorage) reclaimHistory(bytes int64)  { d.upkeep.reclaimHistory(bytes) }

func (d *diskStorage) snapshot() (*datadir.Snapshot, error) {
	d.upkeep.mu.Lock()
	defer d.upkeep.mu.Unlock()
	if err := d.files.core.err(); err != nil {
		return nil, err
	}
	return d.channel.broker.dir.SnapshotOpen(d.channel.name, d.log, d.state)
}

func (d *diskStorage) close() (err error) {
	d.upkeep.mu.Lock()
	defer d.upkeep.mu.Unlock()
	d.holds.expire(0)
	d.upkeep.commits.betweenCommits(func() { err = errors.Join(d.log.Close(), d.state.Close()) })
	return err
}

// files are a persistent channel's log and checkpoint store.
type files struct {
	channel *Channel
	core    *lockedCore
	disk    *disk
	log     *txlog.Log
	state   *state.Store
	logged  atomic.Int64 // bytes since the last checkpoint

	// Only a cluster uses these.
	syncer logSyncer
	holds  copyHolds
}

func openFiles(ch *Channel, commits *committer) (*files, error) {
	b := ch.broker
	if err := b.dir.CheckBeforeOpen(ch.name); err != nil {
		return nil, err
	}
	logDir, stateDir := b.dir.Channel(ch.name)
	log, err := txlog.Open(b.fs, logDir, txlog.Options{SegmentBytes: b.disk.segmentBytes(ch.Config()), Logger: ch.logger, DeferSync: b.replicated})
	if err != nil {
		return nil, err
	}
	store, err := state.OpenWithin(b.fs, stateDir, ch.logger, b.disk.upkeepRoom)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return &files{channel: ch, core: commits.core, disk: b.disk, log: log, state: store, syncer: logSyncer{log: log, commits: commits}}, nil
}

func (f *files) Read(want message.Ranges, visit func(message.Chunk) bool) error {
	return f.channel.noteReadDamage(f.core, f.log.Read(want, visit))
}

func (f *files) append(b message.Batch) error {
	if err := f.log.Append(b); err != nil {
		return err
	}
	f.logged.Add(batchBytes(b))
	f.disk.written.Add(batchBytes(b) * f.copies())
	if f.channel.broker.replicated {
		f.syncer.schedule()
	}
	return nil
}

func (f *files) sync() error {
	if !f.channel.broker.replicated {
		return nil
	}
	return f.syncer.sync()
}

func (f *files) syncedTip() Tip { return *f.syncer.synced.Load() }

func (f *files) Bytes() int64                  { return f.log.Bytes() }
func (f *files) head() message.Position        { return f.log.Head() }
func (f *files) seal() error                   { return f.log.Seal() }
func (f *files) tip(last channel.Term) Tip     { return Tip{last, f.log.LastIndex()} }
func (f *files) diskBytes() (log, state int64) { return f.log.Bytes(), f.state.Bytes() }
func (f *files) segmentBytes() int64           { return f.disk.segmentBytes(f.channel.Config()) }

func (f *files) recovery() (lost message.Ranges, recovered bool, err error) {
	return f.channel.broker.dir.Recovery(f.channel.name)
}

func (f *files) clearRecovery() error {
	if err := f.sync(); err != nil {
		return err
	}
	return f.channel.broker.dir.ClearRecovery(f.channel.name)
}

// replicatedCopies is how often a node's disk holds a batch for a while: in
// JetStream's Raft log, in its stream, and in the channel's log.
const replicatedCopies = 3

// copies returns how many bytes of disk a byte of a batch takes at first.
func (f *files) copies() int64 {
	if f.channel.broker.replicated {
		return replicatedCopies
	}
	return 1
}
