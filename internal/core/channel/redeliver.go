package channel

import (
	"maps"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// returned is what a shared durable knows of the messages that came back. It is not
// recorded.
type returned struct {
	delayed posset.Set // until their notBefore
	// suspects went down with a member, along with others, so any may be the cause.
	suspects posset.Set
	// lastTries are suspects that wait for a member that holds nothing else, and
	// draining is the member that is given nothing new so that it will be one.
	lastTries posset.Set
	draining  *member
	// heldBy has the names that held a message before. Anyone may have held one
	// below sentAtStart.
	heldBy      map[message.Position][]string
	sentAtStart message.Position
}

// takeBack is giveBack, and remembers who held the messages.
func (d *sharedDispatcher) takeBack(c *Channel, m *member, positions message.Ranges) message.Ranges {
	back, name := c.giveBack(m, positions), m.session.logon.Name
	if d.heldBy == nil && len(back) > 0 {
		d.heldBy = map[message.Position][]string{}
	}
	for p := range back.All() {
		if !slices.Contains(d.heldBy[p], name) {
			d.heldBy[p] = append(d.heldBy[p], name)
		}
	}
	return back
}

func (d *sharedDispatcher) cameBack(n int, below message.Position) message.Ranges {
	within := message.Range{To: below}
	return d.retry.First(n, below).Union(d.delayed.First(n, within)).Union(d.lastTries.First(n, within)).First(n, below)
}

func (d *sharedDispatcher) retrying() int { return d.delayed.Len() }

func (d *sharedDispatcher) moved(_ *Channel, how move, positions message.Ranges) {
	for _, set := range [...]*posset.Set{&d.delayed, &d.suspects, &d.lastTries} {
		if !set.Empty() {
			set.Remove(positions...)
		}
	}
	// A dead letter's holder may yet acknowledge it, but dead letters have no bound.
	if how != moveParked || len(d.heldBy) > 2*MaxWaitingRetries {
		deletePositions(d.heldBy, positions)
	}
}

// start treats all that was handed out before a restart as having come back.
func (d *sharedDispatcher) start(c *Channel) {
	d.sentAtStart = d.sent
	d.suspects.Add(d.retry...)
	due := map[time.Duration]message.Ranges{}
	for _, p := range slices.Sorted(maps.Keys(d.notBefore)) {
		if at := d.notBefore[p]; at > c.uptimeNow() {
			due[at] = due[at].AddOne(p)
		}
	}
	for _, at := range slices.Sorted(maps.Keys(due)) {
		d.scheduleRetry(c, at, due[at])
	}
}

// retryReleased deals with messages that a member has failed on and given back.
func (d *sharedDispatcher) retryReleased(c *Channel, back message.Ranges, named *time.Duration) {
	d.suspects.Remove(back...)
	d.delayRetries(c, d.parkSpent(c, back), func(p message.Position) time.Duration {
		if named != nil {
			return min(*named, MaxRetryDelay)
		}
		return d.policy.Retry.delay(p, d.deliveries(p))
	})
}

// retryAbandoned takes back all that a member holds, when it has left or fallen
// silent. Only a message that it held alone is known to be the cause. Members leave
// for many reasons, so a message's first return costs it no wait.
func (d *sharedDispatcher) retryAbandoned(c *Channel, m *member) {
	alone := m.holding == 1
	back := d.takeBack(c, m, slices.Clone(m.held))
	d.suspects.Add(back...)
	if alone {
		back = d.parkSpent(c, back)
	}
	d.delayRetries(c, back, func(p message.Position) time.Duration { return d.policy.Retry.delay(p, d.deliveries(p)-1) })
}

// parkSpent makes dead letters of the failed messages that have had all their tries,
// and returns the others.
func (d *sharedDispatcher) parkSpent(c *Channel, failed message.Ranges) (left message.Ranges) {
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
	if len(spent) > 0 {
		c.env.Logger.Warn("message parked as a dead letter",
			"durable", d.fullName(), "position", spent[0].From, "deliveries", d.deliveries(spent[0].From), "messages", spent.Len())
		c.move(d.durable, moveParked, spent)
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
		if d.dispatcher != d { // it has been replaced, and all waits were ended
			return
		}
		ready := d.delayed.Within(positions...)
		d.delayed.Remove(ready...)
		d.retry = d.retry.Union(ready)
		c.wake(&d.backlog)
	}}, due)
}

// maxRedeal is how many returned messages one member gets in a turn.
const maxRedeal = 16

// redeliver hands out the messages that came back and have waited. It sets aside the
// suspects that have one try left.
func (d *sharedDispatcher) redeliver(c *Channel) {
	for len(d.retry) > 0 {
		first := d.retry[0].From
		if d.needsLoneTry(first) {
			positions, _ := d.take(1, posset.End)
			d.lastTries.Add(positions...)
			continue
		}
		d.giveLastTries(c)
		m := d.nextMember(d.takesWork)
		if m == nil {
			return
		}
		positions, _ := d.take(d.alike(d.deliveries(first), min(m.freeWindow(), maxRedeal)), posset.End)
		d.giveAgain(c, m, positions)
		d.endTurn(m)
	}
}

// alike returns how many returned messages in a row, up to most, have been
// delivered count times and can go out together.
func (d *sharedDispatcher) alike(count, most int) (n int) {
	for p := range d.retry.All() {
		if n == most || d.deliveries(p) != count || d.needsLoneTry(p) {
			break
		}
		n++
	}
	return n
}

func (d *sharedDispatcher) needsLoneTry(p message.Position) bool {
	count := d.deliveries(p)
	return d.policy.MaxDeliveries > 0 && count > 0 && count+1 >= d.policy.MaxDeliveries && d.suspects.Contains(p)
}

// giveLastTries hands each suspect to a member that holds nothing else: a worker that
// dies takes its whole window with it, and only a message that fails alone is known
// to be the cause. If no member is idle, one is drained while the others carry on.
func (d *sharedDispatcher) giveLastTries(c *Channel) {
	for !d.lastTries.Empty() {
		m := d.nextMember(func(m *member) bool { return m.holding == 0 })
		if m == nil {
			break
		}
		positions := d.lastTries.First(1, message.Range{To: posset.End})
		d.lastTries.Remove(positions...)
		d.giveAgain(c, m, positions)
		m.onLastTry = true
		d.endTurn(m)
	}
	switch m := d.draining; {
	case d.lastTries.Empty():
		d.draining = nil
	case m == nil || m.detached || m.paused || m.probed:
		d.draining = d.nextMember(func(*member) bool { return true })
	}
}

func (d *sharedDispatcher) giveAgain(c *Channel, m *member, positions message.Ranges) {
	count := d.deliveries(positions[0].From)
	c.move(d.durable, moveRedelivered, positions)
	d.give(c, m, positions, count+1)
}
