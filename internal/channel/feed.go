package channel

import (
	"github.com/callsign-mq/callsign/internal/match"
	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
)

// A feed is the messages that some subscription is owed. A durable has one that
// is recorded. A replay, a live subscription and a subscriber to last values
// each have a private one that ends with them.
//
// Every owed position below cursor is held by a member, in retry, or among a shared
// durable's returned messages.
// The fields that a publish touches come first, to share a cache line.
type feed struct {
	collected tally // since owed was last empty; it sizes the backlog
	eager     bool  // new messages must wake it
	awake     bool
	keyed     bool   // it is a last-value durable's
	gathers   bool   // it is a matchGroup's own
	changedIn uint32 // the checkpoint that is to have its changes; zero if it has none
	owed      posset.Set

	durable      *durable // nil if private
	matcher      *match.Matcher
	group        *matchGroup // nil unless other feeds have the same matcher
	placeInGroup int
	// A follower takes every message, so it costs a publish nothing: it is also
	// owed everything after followed, which catchUp moves into owed.
	follower bool
	followed tally

	cursor  message.Position
	retry   message.Ranges
	members []*member
	holding int // by all members
}

// A tally counts messages and their bytes.
type tally struct{ messages, bytes uint64 }

func (c *Channel) tally() tally { return tally{uint64(c.head - 1), c.bytes} }

// startCollecting makes f take the messages that are stored from now on.
func (c *Channel) startCollecting(f *feed) {
	if f.follower = f.matcher == nil && !f.keyed; f.follower {
		f.followed = c.tally()
		c.followers++
	} else {
		c.addSelective(f)
	}
}

func (c *Channel) stopCollecting(f *feed) {
	if !f.follower {
		c.removeSelective(f)
		return
	}
	c.catchUp(f)
	f.follower = false
	c.followers--
	delete(c.eager, f)
}

func (c *Channel) collect(f *feed, position message.Position, body []byte) {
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

func (c *Channel) noteCollected(f *feed) {
	c.chargeCollected(f)
	if f.eager {
		c.wake(f)
	}
}

// catchUp must precede any look at a feed's owed set.
func (c *Channel) catchUp(f *feed) {
	if now := c.tally(); f.follower && f.followed != now {
		c.captureBeforeChange(f)
		f.owed.Add(message.Range{From: message.Position(f.followed.messages + 1), To: c.head})
		f.collected.messages += now.messages - f.followed.messages
		f.collected.bytes += now.bytes - f.followed.bytes
		f.followed = now
	}
}

// setEager must follow any change to a feed's members or policy.
func (c *Channel) setEager(f *feed) {
	f.eager = len(f.members) > 0 || f.durable != nil && f.durable.dropsOldest()
	if f.eager && f.follower {
		c.eager[f] = true
	} else {
		delete(c.eager, f)
	}
}

// wake has the next Cut look at f.
func (c *Channel) wake(f *feed) {
	if !f.awake {
		f.awake = true
		c.awake = append(c.awake, f)
	}
}

// waiting returns the first n messages below a position that nobody holds:
// those that came back if there are any, else new ones.
func (f *feed) waiting(n int, below message.Position) (positions message.Ranges, again bool) {
	positions = f.retry.First(n, below)
	if len(positions) > 0 {
		return positions, true
	}
	return f.owed.First(n, message.Range{From: f.cursor, To: below}), false
}

// take is waiting, for a caller that hands the messages out or drops them.
func (f *feed) take(n int, below message.Position) (positions message.Ranges, again bool) {
	positions, again = f.waiting(n, below)
	if again {
		f.retry, _ = f.retry.Remove(positions)
	} else if len(positions) > 0 {
		f.cursor = positions[len(positions)-1].To
	}
	return positions, again
}

// forget takes positions out of the feed.
func (f *feed) forget(positions message.Ranges) {
	f.owed.Remove(positions...)
	f.retry, _ = f.retry.Remove(positions)
	if f.owed.Empty() {
		f.collected = tally{}
	}
}
