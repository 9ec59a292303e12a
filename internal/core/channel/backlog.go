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
// The fields that a publish touches come first, where Prefetch loads them.
type backlog struct {
	durable       *durable // nil if private
	owedBytes     uint64   // of a durable's or a matchGroup's: see sizes.go
	wakeOnPublish bool     // new messages must wake it
	awake         bool
	lastValue     bool // it is a last-value durable's
	gathers       bool // it is a matchGroup's own
	filtered      bool // it is in the index with several matchers, or gathers for such backlogs
	// A matchAll takes every message, so it costs a publish nothing: it is also
	// owed everything after caughtUpTo, which catchUp moves into owed.
	matchAll  bool
	changedIn uint32 // the checkpoint that is to have its changes; zero if it has none
	owed      posset.Set

	matcher      *match.Matcher
	group        *matchGroup // nil unless other backlogs have the same matcher
	placeInGroup int
	caughtUpTo   tally

	cursor  message.Position
	retry   message.Ranges
	members []*member
	holding int // by all members
}

// A tally counts messages and their bytes.
type tally struct{ messages, bytes uint64 }

func (c *Channel) tally() tally { return tally{uint64(c.head - 1), c.sizeTotals.rounded} }

// startCollecting makes b take the messages that are stored from now on.
func (c *Channel) startCollecting(b *backlog) {
	b.matchAll = b.matcher == nil && !b.lastValue
	if b.matchAll {
		b.caughtUpTo = c.tally()
		c.matchAllCount++
	} else {
		c.addSelective(b)
	}
}

func (c *Channel) stopCollecting(b *backlog) {
	if !b.matchAll {
		c.removeSelective(b)
		return
	}
	c.catchUp(b)
	b.matchAll = false
	c.matchAllCount--
	delete(c.wakeOnBatch, b)
}

// Prefetch implements match.Prefetcher, for collect.
func (b *backlog) Prefetch() uint64 { return b.owedBytes + uint64(b.owed.Max()) }

func (c *Channel) collect(b *backlog, position message.Position, m *message.Message) {
	c.touch(b)
	if b.lastValue && !c.replaceValue(b.durable, position, m) {
		return
	}
	if b.gathers && b.owed.Empty() {
		c.gathered = append(c.gathered, b.group)
	}
	if !b.filtered || b.owed.Max() != position {
		b.owed.Append(position)
		b.owedBytes += roundedSize(m).bytes()
	}
	c.noteCollected(b)
}

func (c *Channel) noteCollected(b *backlog) {
	c.chargeCollected(b)
	if b.wakeOnPublish {
		c.wake(b)
	}
}

// catchUp must precede any look at a backlog's owed set.
func (c *Channel) catchUp(b *backlog) {
	if now := c.tally(); b.matchAll && b.caughtUpTo != now {
		c.captureBeforeChange(b)
		b.owed.Add(message.Range{From: message.Position(b.caughtUpTo.messages + 1), To: c.head})
		b.owedBytes += now.bytes - b.caughtUpTo.bytes
		b.caughtUpTo = now
	}
}

// setWakeOnPublish must follow any change to a backlog's members or policy.
func (c *Channel) setWakeOnPublish(b *backlog) {
	b.wakeOnPublish = len(b.members) > 0 || b.durable != nil && b.durable.dropsOldest()
	if b.wakeOnPublish && b.matchAll {
		c.wakeOnBatch[b] = true
	} else {
		delete(c.wakeOnBatch, b)
	}
}

// wake has the next EndBatch look at b.
func (c *Channel) wake(b *backlog) {
	if !b.awake {
		b.awake = true
		c.awake = append(c.awake, b)
	}
}

// waiting returns the first n messages below a position that nobody holds:
// those that came back if there are any, else new ones.
func (b *backlog) waiting(n int, below message.Position) (positions message.Ranges, again bool) {
	positions = b.retry.First(n, below)
	if len(positions) > 0 {
		return positions, true
	}
	return b.owed.First(n, message.Range{From: b.cursor, To: below}), false
}

// take is waiting, for a caller that hands the messages out or drops them.
func (b *backlog) take(n int, below message.Position) (positions message.Ranges, again bool) {
	positions, again = b.waiting(n, below)
	if again {
		b.retry, _ = b.retry.Remove(positions)
	} else if len(positions) > 0 {
		b.cursor = positions[len(positions)-1].To
	}
	return positions, again
}

// forget takes positions out of a private backlog.
func (b *backlog) forget(positions message.Ranges) {
	b.owed.Remove(positions...)
	b.retry, _ = b.retry.Remove(positions)
}
