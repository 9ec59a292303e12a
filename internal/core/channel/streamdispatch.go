package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// numberAhead is how many messages a lasting session numbers at a time, however small its
// window. Each time costs a sync.
const numberAhead = 1024

// A streamDispatcher hands a topic session its stream. One position may be under way
// twice, retained and from the backlog, so its member holds numbers in place of positions.
// It has no durable if the session is not lasting.
type streamDispatcher struct{ standardDispatcher }

// installStream prepares a topic session's durable, whose filters do the collecting.
func (d *durable) installStream() {
	d.filtered, d.dispatcher = true, streamDispatcher{standardDispatcher{d}}
}

func (streamDispatcher) dispatch(c *Channel, b *backlog) {
	m := b.members[0]
	t, before := m.session.topics, m.holding
	for room := m.freeWindow(); room > 0; room = m.freeWindow() {
		numbers := t.open.FirstWithin(room, numberRange(t.conn.sentTo, t.next))
		if len(numbers) > 0 {
			t.conn.sentTo = uint64(numbers.End())
			c.sendNumbered(t, m, c.withoutDropped(t, numbers))
		} else if !c.numberMore(t, room) {
			break
		}
	}
	m.queueForWindow(m.holding > before)
}

// numberMore reports whether there were messages to number, and numbers for them.
func (c *Channel) numberMore(t *topicSession, wanted int) bool {
	if t.freeNumbers() == 0 || len(t.queued) == 0 && t.backlog.owed.Max() < max(1, t.numberedTo) {
		return false
	}
	if t.lasting {
		wanted = max(wanted, numberAhead)
	}
	c.recordFor(t, &deliveriesNumbered{t.key, wanted}, true)
	return true
}

// withoutDropped gives up the numbers whose messages have left the backlog, and returns the others.
func (c *Channel) withoutDropped(t *topicSession, numbers message.Ranges) message.Ranges {
	var dropped message.Ranges
	for run := range t.runsOf(numbers.Within(numberRange(0, t.mayBeDropped))) {
		if run.retainedFor == nil {
			gone, _ := message.Ranges{run.positions}.Remove(t.backlog.owed.Within(run.positions))
			dropped = dropped.Union(run.numbersOf(gone))
		}
	}
	c.abandon(t, dropped)
	numbers, _ = numbers.Remove(dropped)
	return numbers
}

// numbersOf returns the numbers of some of r's positions.
func (r numberedRun) numbersOf(positions message.Ranges) (numbers message.Ranges) {
	for _, p := range positions {
		first := r.number + uint64(p.From-r.positions.From)
		numbers = append(numbers, numberRange(first, first+uint64(p.Len())))
	}
	return numbers
}

// abandon ends the exchanges of messages that will not be sent. A client that has one
// from an earlier connection must be told, or it would take the next message with that ID
// for a duplicate.
func (c *Channel) abandon(t *topicSession, numbers message.Ranges) {
	c.releaseNumbers(t, numbers)
	if t.exact {
		var received message.Ranges
		numbers, received = slices.Clone(numbers).Remove(message.Ranges{}.Add(numberRange(1, t.mayHaveSent)))
		c.confirm(t, received)
	}
	c.complete(t, numbers)
}

func (c *Channel) sendNumbered(t *topicSession, m *member, numbers message.Ranges) {
	first, again := numbers.Remove(message.Ranges{}.Add(numberRange(1, t.mayHaveSent)))
	c.sendRuns(t, m, again, true)
	c.sendRuns(t, m, first, false)
}

// sendRuns makes one Deliver of as many runs as have rising positions, consecutive numbers
// and one mode.
func (c *Channel) sendRuns(t *topicSession, m *member, numbers message.Ranges, again bool) {
	var positions message.Ranges
	var first, next uint64
	flush := func() {
		if len(positions) > 0 {
			e := c.handOut(m, message.Ranges{numberRange(first, next)}, 0)
			e.Positions, e.Number = positions, first
			c.send(m.session, e)
		}
		positions = nil
	}
	for run := range t.runsOf(numbers) {
		if mode := (streamMode{again, run.retainedFor}); mode != t.conn.mode {
			flush()
			t.conn.mode = mode
			c.send(m.session, TableUpdate{mode: &mode})
		}
		if run.number != next || run.positions.From < positions.End() {
			flush()
		}
		if len(positions) == 0 {
			first = run.number
		}
		positions, next = positions.Add(run.positions), uint64(run.numbers().To)
		if run.retainedFor == nil {
			m.backlog.cursor = run.positions.To
		}
	}
	flush()
}

func (m *member) onStream() bool { return m.backlog.filtered }

// skipInStream gives up the messages that the driver has not sent. Of several numbers for
// one position, the highest is the one that has not left.
func (c *Channel) skipInStream(m *member, positions message.Ranges, expired bool) {
	if len(positions) == 0 {
		return
	}
	t := m.session.topics
	var numbers, fromBacklog []message.Range
	left := slices.Clone(positions)
	for _, run := range slices.Backward(slices.Collect(t.runsOf(t.open.Within(m.held...)))) {
		var found message.Ranges
		left, found = left.Remove(message.Ranges{run.positions})
		numbers = append(numbers, run.numbersOf(found)...)
		if run.retainedFor == nil {
			fromBacklog = append(fromBacklog, found...)
		}
	}
	if expired && m.durable != nil {
		c.drop(m.durable, LostToTTL, message.JoinRanges(fromBacklog))
	}
	c.abandon(t, message.JoinRanges(numbers))
}

// A stream is answered by ID, not by position.
func (streamDispatcher) acknowledge(*Channel, *member, message.Ranges, message.Ranges) {}
func (streamDispatcher) release(*Channel, *member, Release)                            {}

func (streamDispatcher) detach(c *Channel, m *member, _ bool) {
	c.releaseWindow(m, slices.Clone(m.held))
	t := m.session.topics
	t.mayHaveSent, t.conn.sentTo = max(t.mayHaveSent, t.conn.sentTo), 0
	m.backlog.members, m.backlog.cursor = nil, 0
	delete(c.private, m.backlog)
}

func (d streamDispatcher) moved(c *Channel, how move, _ message.Ranges) {
	if t := c.topics.sessions[d.client]; t != nil && how == moveDropped {
		t.mayBeDropped = t.next
	}
}

// resumeStream goes on where the session's last connection left off.
func (c *Channel) resumeStream(t *topicSession) {
	if t.backlog == nil {
		return
	}
	if err := c.attachStream(t); err != nil {
		c.env.Logger.Warn("resumed session gets no messages", "name", t.key, "error", err)
	} else {
		c.rescopeFilters(t.conn.session)
	}
	if released := c.releaseAllIDs(t); !released && len(t.confirmed) > 0 {
		c.send(t.conn.session, DeliveriesConfirmed{idsOf(t.confirmed)})
	}
}

// notePinning must follow the queueing of retained messages.
func (c *Channel) notePinning(t *topicSession) {
	if len(t.queued) > 0 || slices.ContainsFunc(t.runs, func(r numberedRun) bool { return r.retainedFor != nil }) {
		c.topics.pinning[t] = true
	}
}

// retainedBacklogs returns the retained messages, and those on their way to a session, that
// reach below a bound. The latter come last, since they are taken from the former.
func (c *Channel) retainedBacklogs(below message.Position, job *slicer) (backlogs Backlogs) {
	if all := &c.topics.retained.positions; all.Bottom() < below {
		backlogs = append(backlogs, all.Clone())
	}
	pinning := make([]*topicSession, 0, len(c.topics.pinning))
	for t := range c.topics.pinning {
		pinning = append(pinning, t)
	}
	for _, t := range pinning {
		var numbered posset.Set
		for _, run := range t.runs {
			if run.retainedFor != nil {
				numbered.Add(run.positions)
			}
		}
		backlogs = append(backlogs, numbered)
		for _, f := range t.queued {
			backlogs = append(backlogs, f.retained.Clone())
		}
		if !job.spend(changeWork*(1+len(t.queued)) + lookWork*len(t.runs)) {
			return nil
		}
	}
	return backlogs
}
