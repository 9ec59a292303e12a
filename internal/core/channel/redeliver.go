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
	// passedBy has the member that passed a message over, until it is delivered again, and
	// forOthers those of them that wait for another member to have room.
	passedBy  map[message.Position]*member
	forOthers posset.Set
	// reasons has the start of the last that a worker gave for each.
	reasons map[message.Position]string
	// unanswered has the dead letters whose last holder gave no answer, and may yet acknowledge them.
	unanswered posset.Set
	// heldBy has the names that held a message before. Anyone may have held one
	// below sentAtStart.
	heldBy      posset.Table[*formerHolders]
	sentAtStart message.Position
}

// formerHolders is a list of names that never changes, so that messages with one past share it.
type formerHolders struct {
	name string
	rest *formerHolders
}

func (h *formerHolders) contains(name string) bool {
	for ; h != nil; h = h.rest {
		if h.name == name {
			return true
		}
	}
	return false
}

// takeBack is giveBack, and remembers who held the messages.
func (d *sharedDispatcher) takeBack(c *Channel, m *member, positions message.Ranges, how exit) message.Ranges {
	back, name := d.retryAtOnce(c.leaveWindow(m, positions, how)), m.session.logon.Name
	longer := &formerHolders{name: name}
	for p := range back.All() {
		if before := d.heldBy.At(p); !before.contains(name) {
			if longer.rest != before {
				longer = &formerHolders{name, before}
			}
			d.heldBy.Set(p, longer)
		}
	}
	return back
}

func (d *sharedDispatcher) cameBack(n int, below message.Position) message.Ranges {
	back := d.retry.First(n, below)
	for _, set := range d.setAside() {
		back = back.Union(set.First(n, message.Range{To: below}))
	}
	return back.First(n, below)
}

// setAside returns where a message that has come back may be, besides retry.
func (r *returned) setAside() [3]*posset.Set {
	return [...]*posset.Set{&r.delayed, &r.lastTries, &r.forOthers}
}

// withdraw keeps messages that have come back from being delivered again.
func (d *sharedDispatcher) withdraw(positions message.Ranges) {
	d.retry, _ = d.retry.Remove(positions)
	for _, set := range d.setAside() {
		if !set.Empty() {
			set.Remove(positions...)
		}
	}
}

func (d *sharedDispatcher) retrying() int { return d.delayed.Len() }

func (d *sharedDispatcher) moved(_ *Channel, how move, positions message.Ranges) {
	d.withdraw(positions)
	if !d.suspects.Empty() {
		d.suspects.Remove(positions...)
	}
	deletePositions(d.passedBy, positions)
	deletePositions(d.reasons, positions)
	if !d.unanswered.Empty() {
		d.unanswered.Remove(positions...)
	}
	if how == moveRewound {
		d.sentAtStart = min(d.sentAtStart, positions[0].From)
	}
	// A dead letter's holder may yet acknowledge it, but dead letters have no bound.
	if how != moveParked || d.heldBy.Len() > 2*MaxWaitingRetries {
		d.heldBy.DeleteAll(positions)
	}
}

// start treats all that was handed out before a restart as having come back.
func (d *sharedDispatcher) start(c *Channel) {
	d.sentAtStart = d.sent
	d.suspects.Add(d.retry...)
	var waiting []message.Position
	for p := range d.notBefore.All() {
		waiting = append(waiting, p)
	}
	d.resumeWaits(c, waiting)
}

// resumeWaits has those of some messages in retry wait whose time has not come.
func (d *sharedDispatcher) resumeWaits(c *Channel, rising []message.Position) {
	due := map[time.Duration]message.Ranges{}
	for _, p := range rising {
		if at := d.notBefore.At(p); at > c.uptimeNow() {
			due[at] = due[at].AddOne(p)
		}
	}
	for _, at := range slices.Sorted(maps.Keys(due)) {
		d.scheduleRetry(c, at, due[at])
	}
}

// replaced reports whether the durable has been given another dispatcher.
func (d *sharedDispatcher) replaced() bool { return d.pooled() != d }

const (
	maxRedeal      = 16  // returned messages that one member gets in a turn
	maxRedealTurns = 512 // in one batch
)

// redeliver hands out the messages that came back and have waited. It sets aside those
// that not every member may have.
func (d *sharedDispatcher) redeliver(c *Channel) {
	for turns := 0; len(d.retry) > 0; turns++ {
		if turns == maxRedealTurns {
			d.hasMore = true
			break
		}
		first := d.retry[0].From
		if aside := d.asideFor(first); aside != nil {
			positions, _ := d.take(1, posset.End)
			aside.Add(positions...)
			continue
		}
		d.giveLastTries(c)
		m := d.nextMember(d.takesWork)
		if m == nil {
			break
		}
		positions, _ := d.take(d.alike(d.deliveries(first), min(m.freeWindow(), maxRedeal)), posset.End)
		d.giveCounted(c, m, positions)
		d.endTurn(m)
	}
	d.giveLastTries(c)
	d.giveToOthers(c)
}

// asideFor returns where a message must wait for the right member, or nil if any will do.
func (d *sharedDispatcher) asideFor(p message.Position) *posset.Set {
	switch {
	case d.needsLoneTry(p):
		return &d.lastTries
	case d.passedBy[p] != nil:
		return &d.forOthers
	}
	return nil
}

// giveToOthers hands each message that was passed over to another member. It goes back to
// the same one only if no other is at work.
func (d *sharedDispatcher) giveToOthers(c *Channel) {
	for !d.forOthers.Empty() {
		positions := d.forOthers.First(1, message.Range{To: posset.End})
		passer := d.passedBy[positions[0].From]
		if !slices.ContainsFunc(d.members, func(m *member) bool { return m != passer && !m.paused && !m.probed }) {
			passer = nil
		}
		m := d.nextMember(func(m *member) bool { return m != passer && d.takesWork(m) })
		if m == nil {
			return
		}
		d.forOthers.Remove(positions...)
		d.giveCounted(c, m, positions)
		d.endTurn(m)
	}
}

// alike returns how many returned messages in a row, up to most, have been
// delivered count times and can go out together.
func (d *sharedDispatcher) alike(count, most int) (n int) {
	for p := range d.retry.All() {
		if n == most || d.deliveries(p) != count || d.asideFor(p) != nil {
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
		d.giveCounted(c, m, positions)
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

// giveCounted hands out messages that have had one number of deliveries, and records one more.
func (d *sharedDispatcher) giveCounted(c *Channel, m *member, positions message.Ranges) {
	count := d.deliveries(positions[0].From)
	deletePositions(d.passedBy, positions)
	c.move(d.durable, moveRedelivered, positions)
	d.give(c, m, positions, count+1)
}
