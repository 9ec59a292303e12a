package broker

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/state"
	"github.com/callsign-mq/callsign/internal/txlog"
)

// files is a persistent channel's storage.
type files struct {
	log    *txlog.Log
	state  *state.Store
	logged atomic.Int64 // bytes since the last checkpoint

	tidying sync.Mutex // held from a checkpoint's capture to the end of its compaction
	upkeep
}

func (f *files) close() error { return errors.Join(f.log.Close(), f.state.Close()) }

func newEpoch() message.Epoch { return message.Epoch(rand.Uint64() | 1) }

// load makes the core from the last checkpoint and the batches after it. Outside
// a cluster it starts it too.
func (e *engine) load() error {
	ch := e.channel
	env := channel.Env{Logger: ch.logger, Disconnected: ch.disconnected}
	if !ch.Config().Persistent() {
		e.memory = newMemoryLog()
		e.log, env.History = e.memory, e.memory
		e.core = channel.New(env)
		return e.startAlone()
	}
	if err := e.openFiles(ch.Config()); err != nil {
		return err
	}
	e.log, env.History, env.Store = watchedLog{e.files.log, ch}, e.files.log, e.files.state
	e.core = channel.New(env)
	if err := e.core.Load(); err != nil {
		return err
	}
	if err := e.files.log.Replay(e.core.Index(), e.core.Apply); err != nil {
		return fmt.Errorf("replay the log: %w", err)
	}
	e.core.SetAccount(e)
	e.core.MeasureCheckpoint()
	e.updateClaim(0)
	return e.startAlone()
}

func (e *engine) openFiles(config ChannelConfig) error {
	ch, b := e.channel, e.channel.broker
	logDir, stateDir := b.dir.Channel(ch.name)
	log, err := txlog.Open(b.fs, logDir, txlog.Options{SegmentBytes: b.disk.segmentBytes(config), Logger: ch.logger})
	if err != nil {
		return err
	}
	store, err := state.OpenWithin(b.fs, stateDir, ch.logger, b.disk.upkeepRoom)
	if err != nil {
		return errors.Join(err, log.Close())
	}
	e.files = &files{log: log, state: store, upkeep: upkeep{last: time.Now()}}
	return nil
}

// startAlone starts the core with no other node's say, in a new epoch if the files
// come from a restore or a salvage. In a cluster, only that calls for it.
func (e *engine) startAlone() (err error) {
	b, name := e.channel.broker, e.channel.name
	var lost message.Ranges
	var recovered bool
	if e.files != nil {
		if lost, recovered, err = b.dir.Recovery(name); err != nil {
			return err
		}
	}
	if b.replicated && !recovered {
		e.noteTip()
		return nil
	}
	if err = e.start(channel.Term(rand.Uint32()), nil); err != nil || !recovered {
		return err
	}
	if err := e.change(func(core *channel.Channel) { core.Recover(newEpoch(), lost) }, nil); err != nil {
		return err
	}
	return b.dir.ClearRecovery(name)
}

// start has the core take commands, and commits the first batch of a term.
func (e *engine) start(term channel.Term, replicator Replicator) error {
	var refused error
	err := e.change(func(core *channel.Channel) {
		if refused = core.Start(time.Now(), e.channel.Config().Rules, newEpoch()); refused != nil {
			return
		}
		core.Claim(term)
		if replicator != nil && replicator.AfterLoss() {
			core.Recover(newEpoch(), nil)
		}
		if e.files != nil {
			core.SetRoom(0, "")
		}
		e.replicator = replicator
		e.following.Store(false)
	}, nil)
	return cmp.Or(refused, err)
}

// configure applies a changed configuration. The caller holds mu.
func (e *engine) configure(config ChannelConfig) {
	if !e.following.Load() {
		e.core.Configure(config.Rules)
	}
	if e.files != nil {
		e.core.SetRoom(0, "")
		e.files.log.SetSegmentBytes(e.channel.broker.disk.segmentBytes(config))
	}
}
