package channel

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// activity is how a channel knows that it is idle.
type activity struct {
	recent     bool // something has happened since the last call of Idle
	idle       bool // the driver has been told that it need not Tick
	quietSince time.Time
}

// noteActivity must accompany whatever may give Tick or the driver's upkeep something to do.
func (c *Channel) noteActivity() {
	c.activity.recent = true
	if c.activity.idle {
		c.activity.idle = false
		c.wakeDriver(JobTick)
	}
}

// PlanNextTick returns how long the driver may wait before the next Tick, up to most. That is zero
// until nothing has happened for the time quiet. If anything happens during the wait, the
// channel asks for JobTick.
func (c *Channel) PlanNextTick(quiet, most time.Duration, yield Yield) time.Duration {
	a := &c.activity
	if a.recent || a.quietSince.IsZero() {
		a.recent, a.quietSince = false, c.now
	}
	if c.now.Sub(a.quietSince) < quiet {
		return 0
	}
	if !c.started.IsZero() {
		expiring := c.expiresBy(c.now.Add(most), &slicer{yield: yield})
		if expiring || a.recent || c.Busy() {
			return 0
		}
		most = c.deadlines.earliest(0, c.uptimeNow()+most) - c.uptimeNow()
	}
	a.idle = true
	return max(0, most)
}

// earliest returns the first time that is due at or below a place in the heap, or else limit.
// It leaves out the sweeps, which are always due.
func (q deadlines) earliest(i int, limit time.Duration) time.Duration {
	switch {
	case i >= len(q) || q[i].due >= limit:
		return limit
	case !q[i].sweep:
		return q[i].due
	}
	return q.earliest(2*i+2, q.earliest(2*i+1, limit))
}

// expiresBy reports whether a sweep may find a message past a TTL by some time. What the other
// sweeps look for can wait.
func (c *Channel) expiresBy(at time.Time, job *slicer) bool {
	for _, g := range c.expiryGroups {
		horizon, found := c.positionAt(at.Add(-g.ttl).UnixMicro(), job)
		if !found || horizon > g.horizon {
			return true
		}
	}
	horizons, found := c.findTTLHorizons(at, job)
	for _, h := range horizons {
		if len(h.page.positions.First(1, message.Range{From: h.class.sweptTo, To: h.below})) > 0 {
			return true
		}
	}
	return !found
}

// Unsaved says what has been recorded since the last checkpoint.
type Unsaved uint8

// In rising order. An idle channel is spared checkpoints for the first two, which a restart
// replays in no time.
const (
	UnsavedNothing Unsaved = iota // but for the starts of the channel, and its uptime
	UnsavedLogons                 // and their ends
	UnsavedMore
)

// Unsaved returns what a checkpoint would save.
func (c *Channel) Unsaved() Unsaved {
	const fewRecords = 256
	if c.unsaved.records > fewRecords {
		return UnsavedMore
	}
	return c.unsaved.level
}

func (u *changes) noteRecord(kind recordKind) {
	u.records++
	switch kind {
	case kindClocked, kindTermStarted, kindEpochStarted:
	case kindLoggedOn, kindLoggedOff, kindDisconnected, kindConnectionsCleared:
		u.level = max(u.level, UnsavedLogons)
	default:
		u.level = UnsavedMore
	}
}
