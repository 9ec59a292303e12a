package channel

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// retryReleased deals with messages that a member has failed on and gives back.
func (d *sharedDispatcher) retryReleased(c *Channel, m *member, r Release) {
	back := d.takeBack(c, m, r.Positions, givenBack)
	d.suspects.Remove(back...)
	d.noteReason(back, r.Reason)
	d.delayRetries(c, d.parkSpent(c, m, back, ParkedReleased, r.Reason), func(p message.Position) time.Duration {
		if r.Delay != nil {
			return min(*r.Delay, api.MaxRetryDelay)
		}
		return d.policy.Retry.delay(p, d.deliveries(p))
	})
}

func (d *sharedDispatcher) noteReason(positions message.Ranges, reason string) {
	const keptBytes = 200 // MaxWaitingRetries of them are in memory
	if reason == "" {
		return
	}
	if d.reasons == nil {
		d.reasons = map[message.Position]string{}
	}
	reason = strings.Clone(cutReason(reason, keptBytes))
	for p := range positions.All() {
		d.reasons[p] = reason
	}
}

// retryAbandoned takes back all that a member holds, when it has left or fallen
// silent. Only a message that it held alone is known to be the cause.
func (d *sharedDispatcher) retryAbandoned(c *Channel, m *member, cause ParkCause) {
	alone := m.holding == 1
	back := d.takeBack(c, m, slices.Clone(m.held), takenBack)
	d.suspects.Add(back...)
	if alone {
		back = d.parkSpent(c, m, back, cause, "")
	}
	d.retryUnanswered(c, back)
}

// retryPassedOver takes back messages that a member has left lying while it answered later ones.
func (d *sharedDispatcher) retryPassedOver(c *Channel, m *member, positions message.Ranges) {
	if behind := m.heldBehind(positions); len(behind) > 0 {
		c.send(m.session, Blocked{m.sub, behind})
	}
	back := d.parkSpent(c, m, d.takeBack(c, m, positions, takenBack), ParkedTimedOut, "")
	if d.passedBy == nil {
		d.passedBy = map[message.Position]*member{}
	}
	for p := range back.All() {
		d.passedBy[p] = m
	}
	d.retryUnanswered(c, back)
}

// retryUnanswered backs off from the second return on, since members leave for many reasons.
func (d *sharedDispatcher) retryUnanswered(c *Channel, back message.Ranges) {
	// A large window comes back in one step, so its neighbours share their jitter, and a range.
	neighbours := message.Position(1 + back.Len()/failuresPerSlice)
	d.delayRetries(c, back, func(p message.Position) time.Duration { return d.policy.Retry.delay(p/neighbours, d.deliveries(p)-1) })
}

// parkSpent makes dead letters of the messages that have failed at a member and had all
// their tries, and returns the others.
func (d *sharedDispatcher) parkSpent(c *Channel, m *member, failed message.Ranges, cause ParkCause, reason string) (left message.Ranges) {
	if d.policy.MaxDeliveries == 0 {
		return failed
	}
	var spent message.Ranges
	for p := range failed.All() {
		if d.deliveries(p) >= d.policy.MaxDeliveries {
			spent = spent.AddOne(p)
		} else {
			left = left.AddOne(p)
		}
	}
	c.park(d.durable, spent, m.parking(cause, reason))
	if cause != ParkedReleased {
		d.unanswered.Add(spent...)
	}
	return left
}

func (d *sharedDispatcher) delayRetries(c *Channel, positions message.Ranges, delay func(message.Position) time.Duration) {
	byDelay := map[time.Duration]message.Ranges{}
	for p := range positions.All() {
		if wait := delay(p); wait > 0 {
			byDelay[wait] = byDelay[wait].AddOne(p)
		}
	}
	now := c.uptimeNow()
	for _, wait := range slices.Sorted(maps.Keys(byDelay)) {
		c.recordLazy(&retryDelayed{d.id, now, wait, byDelay[wait]})
		c.hasAcks = true
		d.scheduleRetry(c, now+wait, byDelay[wait])
	}
}

func (d *sharedDispatcher) scheduleRetry(c *Channel, due time.Duration, positions message.Ranges) {
	d.retry, positions = d.retry.Remove(positions)
	d.delayed.Add(positions...)
	c.deadlines.set(&deadline{fire: func(*slicer) {
		if !d.replaced() { // else all waits were ended then
			d.endWaits(c, positions)
		}
	}}, due)
}

// endWaits retries those of some messages that wait, and whose time has come. Another's wait
// has been cut short since, and it has failed anew.
func (d *sharedDispatcher) endWaits(c *Channel, positions message.Ranges) {
	var ready message.Ranges
	for p := range d.delayed.Within(positions...).All() {
		if d.notBefore.At(p) <= c.uptimeNow() {
			ready = ready.AddOne(p)
		}
	}
	d.delayed.Remove(ready...)
	d.retry = d.retry.Union(ready)
	c.wake(&d.backlog)
}
