package broker

import (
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

// load makes the core from the last checkpoint and the batches after it, and starts it.
func (e *engine) load() error {
	ch := e.channel
	config := ch.Config()
	env := channel.Env{Logger: ch.logger, Disconnected: ch.disconnected}
	if !config.persistent() {
		e.memory = newMemoryLog()
		e.log, env.History = e.memory, e.memory
		e.core = channel.New(env)
		return e.core.Start(time.Now(), config.Rules, newEpoch())
	}
	if err := e.openFiles(config); err != nil {
		return err
	}
	e.log, env.History, env.Store = e.files.log, e.files.log, e.files.state
	e.core = channel.New(env)
	if err := e.core.Load(); err != nil {
		return err
	}
	if err := e.files.log.Replay(e.core.Index(), e.core.Apply); err != nil {
		return fmt.Errorf("replay the log: %w", err)
	}
	return e.start(config)
}

func (e *engine) openFiles(config ChannelConfig) error {
	ch, b := e.channel, e.channel.broker
	logDir, stateDir := b.dir.Channel(ch.name)
	log, err := txlog.Open(b.fs, logDir, txlog.Options{SegmentBytes: b.disk.segmentBytes(config), Logger: ch.logger})
	if err != nil {
		return err
	}
	store, err := state.Open(b.fs, stateDir, ch.logger)
	if err != nil {
		return errors.Join(err, log.Close())
	}
	e.files = &files{log: log, state: store, upkeep: upkeep{last: time.Now()}}
	return nil
}

// start has the core take commands, in a new epoch if the files come from a
// restore or a salvage.
func (e *engine) start(config ChannelConfig) error {
	dir, name := e.channel.broker.dir, e.channel.name
	lost, recovered, err := dir.Recovery(name)
	if err != nil {
		return err
	}
	if err := e.core.Start(time.Now(), config.Rules, newEpoch()); err != nil {
		return err
	}
	e.core.SetRoom(0, "")
	if recovered {
		e.core.Recover(newEpoch(), lost)
	}
	if err := e.change(nil, func() {}); err != nil || !recovered {
		return err
	}
	return dir.ClearRecovery(name)
}

// configure applies a changed configuration. The caller holds mu.
func (e *engine) configure(config ChannelConfig) {
	e.core.Configure(config.Rules)
	if e.files != nil {
		e.core.SetRoom(0, "")
		e.files.log.SetSegmentBytes(e.channel.broker.disk.segmentBytes(config))
	}
}
