package channel

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/codec"
	"github.com/callsign-mq/callsign/internal/message"
)

const (
	// clockEvery bounds how much uptime a crash can forget, which only delays expiry.
	clockEvery = time.Minute
	// passingNameTTL is how long a channel without persistence remembers a client
	// that may reconnect.
	passingNameTTL = 10 * time.Minute
	// namesPerSweep bounds the stored names that one sweep reads.
	namesPerSweep = 1000
	// sweepCost is the pause between sweeps for each thing that a sweep visits,
	// which keeps sweeping to about a hundredth of the time.
	sweepCost = 20 * time.Microsecond
)

// clock is the channel's sense of time. Names and idle durables expire by
// uptime, which is recorded and stands still while the server is down.
type clock struct {
	now           time.Time
	started       time.Time
	uptimeAtStart time.Duration

	timed     map[*durable]bool // those that time can affect
	nextSweep time.Time
	sweptTo   string // where in the stored names the next sweep goes on
}

// Advance tells the channel the time.
func (c *Channel) Advance(now time.Time) { c.now = now }

func (c *Channel) uptimeNow() time.Duration { return c.uptimeAtStart + max(0, c.now.Sub(c.started)) }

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

// setTimed must follow any change to a durable's members or policy.
func (c *Channel) setTimed(d *durable) {
	if d.policy.MessageTTL > 0 || d.policy.IdleTTL > 0 && !d.static || d.typ == Shared && len(d.members) > 0 {
		c.timed[d] = true
	} else {
		delete(c.timed, d)
	}
}

// Tick does what is due, and has waiting acknowledgements stored. The driver
// calls it several times a second.
func (c *Channel) Tick() {
	defer c.Flush()
	defer c.logLossesIfDue()
	c.retryDue()
	if c.now.Before(c.nextSweep) {
		return
	}
	visits := len(c.timed) + len(c.private) + c.sweepNames()
	c.nextSweep = c.now.Add(time.Duration(visits) * sweepCost)
	known := horizons{}
	var due []*durable
	for d := range c.timed {
		if len(d.members) > 0 || c.idleTooLong(d) || c.expiredBelow(d, known) > 0 {
			due = append(due, d)
		}
	}
	slices.SortFunc(due, byID)
	for _, d := range due {
		if d.typ == Shared {
			c.reclaim(d)
		}
		c.expireMessages(d, known)
		if c.idleTooLong(d) {
			c.removeUnannounced(d, LostToIdleness, fmt.Sprintf("it had no subscriber for %v (idle_ttl)", d.policy.IdleTTL))
		}
	}
	c.tendPrivateFeeds()
	if c.uptimeNow()-c.uptime >= clockEvery {
		c.RecordUptime()
	}
}

// RecordUptime saves the uptime, if anything depends on it.
func (c *Channel) RecordUptime() {
	if c.assigned > 0 || len(c.timed) > 0 || len(c.retries) > 0 {
		c.emit(&clocked{c.uptimeNow()})
	}
}

// horizons has, for a time to live, the first position that is young enough.
type horizons map[time.Duration]message.Position

func (c *Channel) idleTooLong(d *durable) bool {
	return d.policy.IdleTTL > 0 && !d.attended && c.uptimeNow()-d.idleSince >= d.policy.IdleTTL && !d.static
}

// expiredBelow returns the position below which d's messages are too old, or zero
// if none is.
func (c *Channel) expiredBelow(d *durable, known horizons) message.Position {
	ttl := d.policy.MessageTTL
	if c.catchUp(&d.feed); ttl == 0 || d.owed.Empty() {
		return 0
	}
	horizon, ok := known[ttl]
	if !ok {
		var err error
		if horizon, err = c.env.History.PositionAt(c.now.Add(-ttl).UnixMicro()); err != nil {
			c.env.Logger.Error("cannot expire messages", "error", err)
			horizon = 0
		}
		known[ttl] = horizon
	}
	if d.owed.Min() >= horizon {
		return 0
	}
	return horizon
}

func (c *Channel) expireMessages(d *durable, known horizons) {
	if horizon := c.expiredBelow(d, known); horizon > 0 {
		c.dropBelow(d, horizon)
	}
}

// sweepNames expires the names in memory and some of those in the store, and
// returns how many it looked at.
func (c *Channel) sweepNames() int {
	if c.persistent() && c.assigned == 0 {
		return 0
	}
	var due []*name
	for _, n := range c.fresh.names {
		if !n.deleted && c.online[n.key] == nil && (n.connected || c.overdue(n)) {
			due = append(due, n)
		}
	}
	seen := 0
	c.scan(nameKey(max(c.sweptTo, "callsign-")), nameKey("callsign."), func(key, value []byte) bool {
		c.sweptTo = string(key[1:])
		if c.cachedName(c.sweptTo) == nil {
			if n := c.decodeName(c.sweptTo, value); n.connected || c.overdue(n) {
				due = append(due, n)
			}
		}
		seen++
		return seen < namesPerSweep
	})
	if seen < namesPerSweep {
		c.sweptTo = ""
	}
	slices.SortFunc(due, func(a, b *name) int { return strings.Compare(a.key, b.key) })
	for _, n := range due {
		c.expireName(n)
	}
	return len(c.fresh.names) + 10*seen
}

func (c *Channel) overdue(n *name) bool {
	away := c.uptimeNow() - n.leftAt
	if !c.persistent() {
		return away >= passingNameTTL
	}
	return n.assigned && away >= c.settings.AssignedNameTTL
}

// expireName deletes a name that has been away for too long, and reports whether it did.
func (c *Channel) expireName(n *name) bool {
	if c.online[n.key] != nil {
		return false
	}
	if n.connected { // when the server went down
		c.note(&loggedOff{n.key, c.uptimeAtStart})
		n = c.findName(n.key)
	}
	if !c.overdue(n) {
		return false
	}
	c.deleteName(n, LostToNameExpiry, "its client's assigned name expired")
	return true
}

type clocked struct{ uptime time.Duration }

func (*clocked) kind() recordKind        { return kindClocked }
func (r *clocked) fields(c *codec.Coder) { codec.Uint(c, &r.uptime) }
func (r *clocked) apply(c *Channel)      { c.uptime = max(c.uptime, r.uptime) }
