package channel

import (
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A backlog is the messages that some subscription is owed. A durable has one that
// is recorded. A replay, a live subscription and a subscriber to last values
// each have a private one that ends with them.
//
// Every owed position below cursor is held by a member, in retry, or among a shared
// durable's returned messages.
// The fields that a publish touches come first, to share a cache line.
type backlog struct {
	collected     tally // since owed was last empty; it sizes the backlog
	wakeOnPublish bool  // new messages must wake it
	awake         bool
	keyed         bool   // it is a last-value durable's
	gathers       bool   // it is a matchGroup's own
	changedIn     uint32 // the checkpoint that is to have its changes; zero if it has none
	owed          posset.Set

	durable      *durable // nil if private
	matcher      *match.Matcher
	group        *matchGroup // nil unless other backlogs have the same matcher
	placeInGroup int
	// A matchAll takes every message, so it costs a publish nothing: it is also
	// owed everything after caughtUpTo, which catchUp moves into owed.
	matchAll   bool
	caughtUpTo tally

	cursor  message.Position
	retry   message.Ranges
	members []*member
	holding int // by all members
}

// A tally counts messages and their bytes.
type tally struct{ messages, bytes uint64 }

func (c *Channel) tally() tally { return tally{uint64(c.head - 1), c.bytes} }

// startCollecting makes f take the messages that are stored from now on.
func (c *Channel) startCollecting(f *backlog) {
	f.matchAll = f.matcher == nil && !f.keyed
	if f.matchAll {
		f.caughtUpTo = c.tally()
		c.matchAllCount++
	} else {
		c.addSelective(f)
	}
}

func (c *Channel) stopCollecting(f *backlog) {
	if !f.matchAll {
		c.removeSelective(f)
		return
	}
	c.catchUp(f)
	f.matchAll = false
	c.matchAllCount--
	delete(c.wakeOnBatch, f)
}

func (c *Channel) collect(f *backlog, position message.Position, body []byte) {
	c.touch(f)
	if f.keyed && !c.replaceValue(f.durable, position, body) {
		return
	}
	f.owed.Append(position)
	f.collected.messages++
	f.collected.bytes += uint64(len(body))
	if f.gathers && f.collected.messages == 1 {
		c.gathered = append(c.gathered, f.group)
	}
	c.noteCollected(f)
}

func (c *Channel) noteCollected(f *backlog) {
	c.chargeCollected(f)
	if f.wakeOnPublish {
		c.wake(f)
	}
}

// catchUp must precede any look at a backlog's owed set.
func (c *Channel) catchUp(f *backlog) {
	if now := c.tally(); f.matchAll && f.caughtUpTo != now {
		c.captureBeforeChange(f)
		f.owed.Add(message.Range{From: message.Position(f.caughtUpTo.messages + 1), To: c.head})
		f.collected.messages += now.messages - f.caughtUpTo.messages
		f.collected.bytes += now.bytes - f.caughtUpTo.bytes
		f.caughtUpTo = now
	}
}

// setWakeOnPublish must follow any change to a backlog's members or policy.
func (c *Channel) setWakeOnPublish(f *backlog) {
	f.wakeOnPublish = len(f.members) > 0 || f.durable != nil && f.durable.dropsOldest()
	if f.wakeOnPublish && f.matchAll {
		c.wakeOnBatch[f] = true
	} else {
		delete(c.wakeOnBatch, f)
	}
}

// wake has the next EndBatch look at f.
func (c *Channel) wake(f *backlog) {
	if !f.awake {
		f.awake = true
		c.awake = append(c.awake, f)
	}
}

// waiting returns the first n messages below a position that nobody holds:
// those that came back if there are any, else new ones.
func (f *backlog) waiting(n int, below message.Position) (positions message.Ranges, again bool) {
	positions = f.retry.First(n, below)
	if len(positions) > 0 {
		return positions, true
	}
	return f.owed.First(n, message.Range{From: f.cursor, To: below}), false
}

// take is waiting, for a caller that hands the messages out or drops them.
func (f *backlog) take(n int, below message.Position) (positions message.Ranges, again bool) {
	positions, again = f.waiting(n, below)
	if again {
		f.retry, _ = f.retry.Remove(positions)
	} else if len(positions) > 0 {
		f.cursor = positions[len(positions)-1].To
	}
	return positions, again
}

// forget takes positions out of the backlog.
func (f *backlog) forget(positions message.Ranges) {
	f.owed.Remove(positions...)
	f.retry, _ = f.retry.Remove(positions)
	if f.owed.Empty() {
		f.collected = tally{}
	}
}
