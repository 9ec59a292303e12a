package channel

import (
	"fmt"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// An expiryGroup is the durables that have one message_ttl. They share the look-up in
// the log that turns an age into a position.
type expiryGroup struct {
	ttl      time.Duration
	durables map[*durable]bool
	horizon  message.Position // the first message that was young enough at the last look
}

// setMessageTTL moves a durable from the group of its old policy to that of its new one.
func (c *Channel) setMessageTTL(d *durable, old time.Duration) {
	if g := c.expiryGroups[old]; g != nil {
		delete(g.durables, d)
	}
	ttl := d.policy.MessageTTL
	if ttl == 0 {
		return
	}
	g := c.expiryGroups[ttl]
	if g == nil {
		g = &expiryGroup{ttl: ttl, durables: map[*durable]bool{}}
		c.expiryGroups[ttl] = g
		c.repeat(func(job *slicer) int { return c.sweepMessages(g, job) })
	}
	g.durables[d] = true
}

func (c *Channel) sweepMessages(g *expiryGroup, job *slicer) (visits int) {
	if len(g.durables) == 0 {
		delete(c.expiryGroups, g.ttl)
		return -1
	}
	if !c.findHorizon(g, job) {
		return 0
	}
	for d := range g.durables {
		work, before := lookWork, d.dropped
		if c.expireMessages(d) {
			work = changeWork + d.sizingWork(before)
		}
		if !job.spend(work) {
			break
		}
	}
	return len(g.durables)
}

func (c *Channel) findHorizon(g *expiryGroup, job *slicer) (found bool) {
	horizon, found := c.positionAt(c.now.Add(-g.ttl).UnixMicro(), job)
	if found {
		g.horizon = horizon
	}
	return found
}

// positionAt is History.PositionAt for a sweep.
func (c *Channel) positionAt(unixMicro int64, job *slicer) (p message.Position, found bool) {
	var err error
	if !job.unlocked(func() { p, err = c.env.History.PositionAt(unixMicro) }) {
		return 0, false
	}
	if err != nil {
		c.env.Logger.Error("cannot expire messages", "error", err)
	}
	return p, err == nil
}

// expireMessages drops what the last look has shown to be too old, and reports whether
// there may have been any.
func (c *Channel) expireMessages(d *durable) bool {
	g := c.expiryGroups[d.policy.MessageTTL]
	c.catchUp(&d.backlog)
	if g == nil || d.owed.Min() >= g.horizon {
		return false
	}
	c.dropBelow(d, g.horizon)
	return true
}

// setIdleDeadline must follow any change to whether a durable is attended, or to its policy.
func (c *Channel) setIdleDeadline(d *durable) {
	ttl := d.policy.IdleTTL
	if ttl == 0 || d.attended || d.static {
		c.deadlines.cancel(d.idle)
		return
	}
	if d.idle == nil {
		d.idle = &deadline{fire: func(*slicer) {
			c.removeUnannounced(d, LostToIdleness, fmt.Sprintf("it had no subscriber for %v (idle_ttl)", d.policy.IdleTTL), "")
		}}
	}
	c.deadlines.set(d.idle, d.idleSince+ttl)
}
