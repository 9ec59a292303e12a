package channel

import (
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// A LossCause says why a durable gave up messages that nobody had acknowledged.
type LossCause string

// The causes.
const (
	LostToExpiry      LossCause = "message_ttl"
	LostToTTL         LossCause = "ttl"
	LostToOverflow    LossCause = "drop_oldest"
	LostToIdleness    LossCause = "idle_ttl"
	LostToNameExpiry  LossCause = "assigned_name_ttl"
	LostToUnsubscribe LossCause = "unsubscribe"
	LostToDeletion    LossCause = "delete"
	LostToPurge       LossCause = "purge"
	LostToDiscard     LossCause = "discard"
	LostToDamage      LossCause = "damage"
	LostToSessionEnd  LossCause = "session_end"
	LostToSize        LossCause = "too_large"
)

// LossCauses lists every LossCause.
var LossCauses = []LossCause{
	LostToExpiry, LostToTTL, LostToOverflow, LostToIdleness, LostToNameExpiry, LostToUnsubscribe,
	LostToDeletion, LostToPurge, LostToDiscard, LostToDamage, LostToSessionEnd, LostToSize,
}

const (
	// A policy may drop messages with every batch, so drops are logged in sums.
	logLossesEvery = 10 * time.Second
	// maxLossLines is how many durables one report names; it sums up the others.
	maxLossLines = 20
)

// A lossLog has the drops that have not been logged yet.
type lossLog struct {
	pending map[loss]int
	next    time.Time
}

type loss struct {
	durable *durable
	cause   LossCause
}

func (c *Channel) allPositions() message.Ranges {
	return message.Ranges{}.Add(message.Range{From: 1, To: c.head})
}

// drop takes whatever a durable is owed within some ranges out of it. The record has
// the ranges, so a scattered backlog costs no more than a dense one.
func (c *Channel) drop(d *durable, cause LossCause, within message.Ranges) {
	if !slices.ContainsFunc(within, func(r message.Range) bool { return len(d.owed.First(1, r)) > 0 }) {
		return
	}
	d.ownRareState()
	before := d.dropped
	d.causedBy = ""
	d.values.dropping(c, cause, within)
	how := moveDropped
	if cause == LostToPurge {
		how = movePurged
	}
	c.move(d, how, within)
	c.noteLoss(d, cause, int(d.dropped-before))
	c.sendGap(d)
}

// dropOldest drops the n oldest messages that no subscriber holds.
func (c *Channel) dropOldest(d *durable, n int) {
	if n <= 0 {
		return
	}
	oldest := d.dispatcher.cameBack(n, posset.End)
	if left := n - oldest.Len(); left > 0 {
		if fresh := d.owed.First(left, message.Range{From: d.cursor, To: posset.End}); len(fresh) > 0 {
			oldest = oldest.Add(message.Range{From: fresh[0].From, To: fresh[len(fresh)-1].To})
		}
	}
	c.drop(d, LostToOverflow, oldest)
}

// dropBelow drops the messages below a position that no subscriber holds.
func (c *Channel) dropBelow(d *durable, horizon message.Position) {
	c.drop(d, LostToExpiry, d.dispatcher.cameBack(everything, horizon).Add(message.Range{From: max(1, d.cursor), To: horizon}))
}

func (c *Channel) discard(d *durable, letters message.Ranges) {
	c.move(d, moveDiscarded, letters)
	c.noteLoss(d, LostToDiscard, letters.Len())
	if d.keptForDeadLetters() && d.dead.Empty() && d.owed.Empty() {
		c.remove(d, LostToSessionEnd, "it stayed only for its dead letters")
	}
}

func (c *Channel) noteLoss(d *durable, cause LossCause, messages int) {
	if messages == 0 {
		return
	}
	c.counters.lost(cause, messages)
	if c.losses.pending == nil {
		c.losses.pending = map[loss]int{}
	}
	c.losses.pending[loss{d, cause}] += messages
}

func (c *Channel) logLossesIfDue() {
	if len(c.losses.pending) > 0 && !c.now.Before(c.losses.next) {
		c.logLosses()
	}
}

func (c *Channel) logLosses() {
	pending := c.losses.pending
	c.losses = lossLog{next: c.now.Add(logLossesEvery)}
	lines, others, messages := 0, 0, 0
	for l, n := range pending {
		lines++
		if lines <= maxLossLines {
			c.env.Logger.Warn("messages dropped", "durable", l.durable.fullName(), "messages", n, "cause", l.cause)
		} else {
			others, messages = others+1, messages+n
		}
	}
	if others > 0 {
		c.env.Logger.Warn("messages dropped from more durables; callsign durables has the count of each", "durables", others, "messages", messages)
	}
}

// empty drops all that a static durable holds.
func (c *Channel) empty(d *durable, cause LossCause, why string) {
	held := c.backlogLen(d) + d.dead.Len()
	c.env.Logger.Warn("durable emptied", "durable", d.fullName(), "messages", held, "cause", why)
	c.counters.lost(cause, held)
	c.move(d, moveDiscarded, d.dead.Within(c.allPositions()...))
	if !d.owed.Empty() {
		d.values.dropping(c, cause, c.allPositions())
		c.move(d, movePurged, c.allPositions())
		c.sendGap(d)
	}
}
