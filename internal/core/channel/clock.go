package channel

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// recordUptimeEvery bounds how much uptime a crash can forget, which only delays things.
const recordUptimeEvery = time.Minute

// clock is the channel's sense of time. Deadlines go by uptime, which is recorded and
// stands still while the server is down.
type clock struct {
	now           time.Time
	started       time.Time // zero before Start
	uptimeAtStart time.Duration
}

// Advance tells the channel the time.
func (c *Channel) Advance(now time.Time) { c.now = now }

func (c *clock) uptimeNow() time.Duration { return c.uptimeAtStart + max(0, c.now.Sub(c.started)) }

// nextStamp returns the time for a batch. It hides a small step back of the clock.
// After a large one, it was the earlier times that were wrong, or else these are;
// the log copes with both.
func (c *Channel) nextStamp() int64 {
	now := c.now.UnixMicro()
	if c.stamp > now+message.ClockTolerance.Microseconds() {
		c.env.Logger.Warn("the clock has gone back", "from", time.UnixMicro(c.stamp).UTC(), "to", c.now.UTC())
		return now
	}
	return max(c.stamp, now)
}

// RecordUptime saves the uptime, if anything may depend on it.
func (c *Channel) RecordUptime() {
	if c.assigned > 0 || len(c.deadlines) > standingSweeps {
		c.recordSync(&clocked{c.uptimeNow()})
	}
}

// standingSweeps is how many deadlines every channel has: see Start.
const standingSweeps = 3

type clocked struct{ uptime time.Duration }

func (*clocked) kind() recordKind        { return kindClocked }
func (r *clocked) fields(c *codec.Coder) { codec.Uint(c, &r.uptime) }
func (r *clocked) apply(c *Channel)      { c.uptime = max(c.uptime, r.uptime) }
