package broker

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

const (
	// The wait for a delayed message is at least minDueWait, so that many share a batch, and
	// at most maxDueWait, since the clock may be set meanwhile.
	minDueWait = 2 * time.Millisecond
	maxDueWait = time.Second
)

// startJobs starts the workers that do what the core asks for.
func (e *engine) startJobs() {
	if e.channel.Config().Persistent() {
		e.jobs[channel.JobReadKeys].start(e.readKeys)
		e.jobs[channel.JobReleaseDelayed].start(e.releaseDelayed)
	}
	e.maintenance.start(e.storage.maintain)
	e.jobs[channel.JobTick].start(e.tick)
	e.wake(channel.JobTick)
}

// stopJobs waits for the workers, once the core has been halted.
func (e *engine) stopJobs() {
	for i := range e.jobs {
		e.jobs[i].stop()
	}
	e.maintenance.stop()
}

// wake never blocks.
func (e *engine) wake(job channel.Job) {
	if job == channel.JobTick {
		e.jobs[job].wakeIn(tickEvery)
	} else {
		e.jobs[job].wake()
	}
}

func (e *engine) readKeys() {
	e.core.doInSlices(func(core *channel.Channel, yield channel.Yield) {
		for core.ReadKeys(yield) {
			e.commits.request()
		}
	})
}

func (e *engine) releaseDelayed() {
	if wait := e.storeAllDue(); wait != channel.Never {
		e.jobs[channel.JobReleaseDelayed].wakeIn(min(max(wait, minDueWait), maxDueWait))
	}
}

// storeAllDue returns how long it is until more messages are due.
func (e *engine) storeAllDue() (wait time.Duration) {
	for wait == 0 {
		var due channel.Due
		if !e.core.doInSlices(func(core *channel.Channel, yield channel.Yield) { due, wait = core.ReadDue(yield) }) {
			return channel.Never
		}
		if size := due.Bytes(); size > 0 {
			e.runWhenAdmitted(demand{bytes: size}, func(core *channel.Channel) {
				if !core.StoreDue(due) {
					wait = tickEvery
				}
			})
			e.commits.request()
		}
	}
	return wait
}

// An engineLog is an engine as the channel.Log of its core.
type engineLog struct{ *engine }

func (l engineLog) Read(want message.Ranges, visit func(message.Chunk) bool) error {
	return l.storage.Read(want, visit)
}

func (l engineLog) Head() message.Position { return l.storage.head() }

// AwaitCommit leaves any failure to stop the engine.
func (l engineLog) AwaitCommit() { _ = l.commits.change(func(*channel.Channel) {}) }

func (l engineLog) AwaitCompaction() {
	if onDisk, ok := l.storage.(*diskStorage); ok {
		onDisk.upkeep.mu.Lock()
		defer onDisk.upkeep.mu.Unlock()
	}
}

// ChangeInSlices is Change for a job that is long or reads the store, and yields for that.
// A crash may leave a part of it done.
func (ch *Channel) ChangeInSlices(change func(*channel.Channel, channel.Yield)) error {
	e := ch.engine.Load()
	if refusal := e.role.get().refusal(); refusal != nil {
		return refusal
	}
	e.core.doInSlices(func(core *channel.Channel, yield channel.Yield) {
		change(core, func(meanwhile func()) bool {
			e.commitIfLarge(core)
			return yield(meanwhile)
		})
	})
	return e.commits.change(func(*channel.Channel) {})
}
