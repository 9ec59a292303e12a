package broker

import (
	"time"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

const (
	tickEvery = 100 * time.Millisecond
	// A channel in which nothing has happened for idleAfter, which is time enough to seal its log
	// and write its checkpoint, ticks only every idleTickEvery.
	idleAfter     = checkpointEvery + 5*tickEvery
	idleTickEvery = 2 * time.Second
)

// tick does what is due, and sets the time of the next.
func (e *engine) tick() {
	began := time.Now()
	e.maintenance.wake()
	if e.isOwner() {
		e.core.doInSlices((*channel.Channel).Tick)
	}
	e.storage.reviewRoom()
	e.commits.tick()

	// All idle channels tick at the same moments, so that the process wakes once for them.
	var idleFor time.Duration
	untilShared := began.Add(tickEvery).Truncate(idleTickEvery).Add(idleTickEvery).Sub(began)
	running := e.core.doInSlices(func(core *channel.Channel, yield channel.Yield) {
		idleFor = core.PlanNextTick(idleAfter, untilShared, yield)
	})
	if e.channel.broker.disk.isFull() { // upkeep has room to make
		idleFor = 0
	}
	if running {
		e.jobs[channel.JobTick].wakeIn(max(idleFor, tickEvery) - time.Since(began))
	}
}
