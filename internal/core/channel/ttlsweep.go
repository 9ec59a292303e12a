package channel

import (
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

const (
	// A round of a sweep drops about this many ranges of positions from each durable.
	ttlRoundRanges = 2048
	// maxTTLRounds leaves time for the other deadlines.
	maxTTLRounds = 256
	trimTTLEvery = time.Minute
)

// sweepTTLs takes the messages that are past their own TTL out of the durables.
func (c *Channel) sweepTTLs(job *slicer) (visits int) {
	if len(c.ttls.classes) == 0 {
		return 0
	}
	horizons, found := c.findTTLHorizons(c.now, job)
	if !found {
		return 0
	}
	visits = len(horizons)
	for round := range maxTTLRounds {
		expired := c.takeExpired(horizons, job)
		if len(expired) == 0 {
			break
		}
		for i := 0; i < len(c.inOrder) && !job.stopped; i++ { // durables may be added meanwhile
			job.spend(c.dropExpired(c.inOrder[i], expired))
		}
		if round == 0 {
			visits += len(c.inOrder)
		}
	}
	if job.stopped {
		return 0
	}
	for _, h := range horizons {
		if !h.page.deleted && h.page.positions.Max() < h.class.sweptTo {
			c.recordLazy(&ttlPageDone{h.page.ttlPageID})
		}
	}
	return visits + c.trimTTLs(job)
}

// A ttlHorizon says that a page's messages below a position have expired.
type ttlHorizon struct {
	class *ttlClass
	page  *ttlPage
	below message.Position
}

// findTTLHorizons returns one for each class's first page, and for each that follows
// a page that has wholly expired by the given time.
func (c *Channel) findTTLHorizons(at time.Time, job *slicer) (horizons []ttlHorizon, found bool) {
	for _, k := range slices.Clone(c.ttls.classes) {
		for _, p := range slices.Clone(k.pages) {
			// What is stored from now on has a later time, whatever its TTL.
			below, found := c.positionAt(max(0, at.UnixMicro()-p.longest.Microseconds()+1), job)
			if !found {
				return nil, false
			}
			horizons = append(horizons, ttlHorizon{k, p, below})
			if below <= p.positions.Max() {
				break
			}
		}
	}
	return horizons, true
}

// takeExpired returns a round's worth of the positions below the horizons that have not been swept.
func (c *Channel) takeExpired(horizons []ttlHorizon, job *slicer) (expired message.Ranges) {
	for _, h := range horizons {
		for len(expired) < ttlRoundRanges {
			some := h.page.positions.First(ttlRoundRanges, message.Range{From: h.class.sweptTo, To: h.below})
			if len(some) == 0 {
				break
			}
			expired, h.class.sweptTo = expired.Union(some), some.End()
			if !job.spend(changeWork + len(expired)) {
				return nil
			}
		}
	}
	return expired
}

// dropExpired drops those of some messages that no subscriber holds, and returns its work.
// One that is held was delivered in time. If it comes back, Select drops it.
func (c *Channel) dropExpired(d *durable, expired message.Ranges) (work int) {
	if d.deleted {
		return 1
	}
	c.catchUp(&d.backlog)
	bounds := message.Range{From: expired[0].From, To: expired.End()}
	if d.owed.Bottom() >= bounds.To {
		return lookWork
	}
	// Go by the durable's positions if it has few, so that its record is short too.
	candidates := d.owed.First(len(expired)+1, bounds)
	if candidates.Len() > len(expired) {
		candidates = slices.Clone(expired)
	} else {
		candidates = expired.Within(candidates...)
	}
	if len(candidates) == 0 {
		return changeWork
	}
	if candidates[0].From < d.cursor {
		unheld := d.dispatcher.cameBack(everything, bounds.To).Add(message.Range{From: d.cursor, To: posset.End})
		_, candidates = candidates.Remove(unheld)
	}
	before := d.dropped
	c.drop(d, LostToTTL, candidates)
	return changeWork + lookWork*len(candidates) + d.sizingWork(before)
}

// trimTTLs forgets the pages of messages that have left the log before their TTL is over.
func (c *Channel) trimTTLs(job *slicer) (visits int) {
	floor, _ := c.env.History.Floor()
	belowFloor := func(k *ttlClass) bool { return k.pages[0].positions.Max() < floor }
	if c.uptimeNow() < c.ttls.trimmed+trimTTLEvery || !slices.ContainsFunc(c.ttls.classes, belowFloor) {
		return 0
	}
	c.ttls.trimmed = c.uptimeNow()
	backlogs := c.Backlogs(floor, func(meanwhile func()) bool { return job.unlocked(meanwhile) })
	var kept *posset.Set
	if job.stopped || !job.unlocked(func() { kept = backlogs.Union() }) {
		return 0
	}
	for _, k := range slices.Clone(c.ttls.classes) {
		for _, p := range slices.Clone(k.pages) {
			stretch := message.Range{From: p.positions.Min(), To: p.positions.Max() + 1}
			if stretch.To <= floor && len(kept.First(1, stretch)) == 0 {
				c.recordLazy(&ttlPageDone{p.ttlPageID})
			}
			if !job.spend(changeWork) {
				return 0
			}
		}
	}
	return len(c.inOrder)
}
