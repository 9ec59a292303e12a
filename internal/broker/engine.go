package broker

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// An engine is one life of a channel: from loading its state until it is closed or a
// write fails. It starts and stops its parts, each of which has one job.
//
// Their locks are taken in this order: upkeep.mu, committer.mu, lockedCore.mu.
type engine struct {
	channel     *Channel
	core        *lockedCore
	role        currentRole
	commits     *committer
	storage     storage
	sessions    sessionSet
	jobs        [channel.Jobs]worker
	maintenance worker // for the storage's slow work, which must not hold a tick up

	sharedUntil uint64 // the batch up to which sharedOpenBytes applies; the core's lock guards it

	workers sync.WaitGroup
	release func() error // waits for the workers and closes the storage, once
}

// newEngine returns a follower that has no core yet, and stores in memory.
func newEngine(ch *Channel) *engine {
	e := &engine{channel: ch}
	e.core = newLockedCore(e.sessions.closeAll)
	e.role.set(follower{ch})
	e.commits = &committer{channel: ch, core: e.core, role: &e.role, requests: make(chan struct{}, 1)}
	e.commits.loop.init(e.commits.request)
	e.setStorage(newMemoryStorage(e.core))
	e.release = sync.OnceValue(func() error {
		e.stopJobs()
		e.workers.Wait()
		return e.storage.close()
	})
	return e
}

func (e *engine) setStorage(s storage) { e.storage, e.commits.storage = s, s }

// stoppedEngine stands in for one that could not be opened.
func stoppedEngine(ch *Channel, err error) *engine {
	e := newEngine(ch)
	e.core.core = channel.New(channel.Env{Logger: ch.logger})
	e.core.halt(ch.storageFailure(err))
	return e
}

func openEngine(ch *Channel) (*engine, error) {
	e := newEngine(ch)
	if err := e.load(); err != nil {
		return nil, errors.Join(err, e.release())
	}
	e.workers.Go(e.commits.run)
	e.startJobs()
	return e, nil
}

// load makes the core from what is stored. Outside a cluster it starts it too, and so
// it does for files from a restore or a salvage, which need a new epoch.
func (e *engine) load() error {
	ch := e.channel
	if ch.Config().Persistent() {
		onDisk, err := openDiskStorage(ch, e.commits)
		if err != nil {
			return err
		}
		e.setStorage(onDisk)
	}
	lost, recovered, err := e.storage.recovery()
	if err != nil {
		return err
	}
	core, err := e.storage.load(channel.Env{
		Logger: ch.logger, Disconnected: ch.disconnected, Refused: ch.Refusals.Add, Log: engineLog{e}, Wake: e.wake,
		Interruption: ch.interruption(recovered), LastFreeze: ch.broker.LastFreeze,
	})
	if err != nil {
		return err
	}
	e.core.core = core
	if ch.broker.replicated && !recovered {
		e.commits.noteTip(core.Term())
		return nil
	}
	err = e.becomeOwner(soleOwner{}, channel.Term(rand.Uint32()), false)
	if err != nil || !recovered {
		return err
	}
	err = e.commits.change(func(core *channel.Channel) { core.Recover(newEpoch(), lost) })
	if err != nil {
		return err
	}
	return e.storage.clearRecovery()
}

func newEpoch() message.Epoch { return message.Epoch(rand.Uint64() | 1) }

// becomeOwner has the core take commands, and commits the first batch of a term. After
// a loss of batches, that starts a new epoch.
func (e *engine) becomeOwner(owner role, term channel.Term, afterLoss bool) error {
	var refused error
	err := e.commits.change(func(core *channel.Channel) {
		refused = core.Start(time.Now(), e.channel.Config().Rules, newEpoch())
		if refused != nil {
			return
		}
		core.Claim(term)
		if afterLoss {
			core.Recover(newEpoch(), nil)
		}
		e.storage.configure(core)
		e.role.set(owner)
	})
	return cmp.Or(refused, err)
}

func (e *engine) isOwner() bool { return e.role.get().refusal() == nil }

// configure applies the channel's changed configuration. applyTemplates must follow.
func (e *engine) configure(core *channel.Channel) {
	if e.isOwner() {
		core.BeginConfigure(e.channel.Config().Rules)
	}
	e.storage.configure(core)
}

// applyTemplates is the part of a change of configuration that visits every durable.
func (e *engine) applyTemplates() {
	if e.isOwner() {
		e.core.doInSlices((*channel.Channel).ApplyTemplates)
		e.commits.request()
	}
}

// logoffAll answers what has been asked, and ends every session.
func (e *engine) logoffAll(cause *fault.Error) error {
	if !e.isOwner() {
		return e.core.err()
	}
	return e.commits.change(func(core *channel.Channel) {
		core.LogoffAll(cause)
		core.RecordUptime()
	})
}

func (e *engine) unsaved() (level channel.Unsaved) {
	e.core.look(func(core *channel.Channel) { level = core.Unsaved() })
	return level
}

// close ends the sessions, and leaves nothing to replay.
func (e *engine) close(cause *fault.Error) error {
	err := e.logoffAll(cause)
	if e.core.failure.Load() == errNotOwner {
		err = nil // the next owner has all that was acknowledged
	} else if err == nil && e.unsaved() > channel.UnsavedNothing {
		err = e.storage.checkpointAndCompact()
	}
	e.core.halt(cause)
	e.sessions.wait()
	return errors.Join(err, e.release())
}
