package channel

import (
	"maps"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A move is something that happens to messages in a durable.
type move uint8

// These numbers are on disk.
const (
	moveSettled     move = iota + 1 // acknowledged
	moveDropped                     // expired, pushed out or lost; it may name some that are not owed
	moveRedelivered                 // handed out again or, by a durable with a key, at all
	moveUnseen                      // their last delivery does not count
	moveParked                      // now dead letters
	moveRequeued                    // dead letters that are owed again
	moveDiscarded                   // dead letters that are gone
	moveRewound                     // to be delivered anew; only dispatchers hear of this one
	movePurged                      // moveDropped, for all below a position, where a rewind may undo it
)

// move records what happened to some of a durable's messages. Only an
// acknowledgement may be undone by a crash.
func (c *Channel) move(d *durable, how move, positions message.Ranges) {
	if how == moveSettled && !d.dead.Empty() {
		positions = positions.Without(d.keptLetters(positions))
	}
	switch r := (&moved{d.id, how, positions}); {
	case len(positions) == 0:
	case how == moveSettled:
		c.recordLazy(r)
		c.hasAcks = true
	default:
		c.recordSync(r)
	}
}

type moved struct {
	id        DurableID
	how       move
	positions message.Ranges
}

func (*moved) kind() recordKind { return kindMoved }
func (r *moved) fields(c *codec.Coder) {
	codec.Uint(c, &r.id)
	codec.Uint(c, &r.how)
	r.positions.Code(c)
}

func (r *moved) apply(c *Channel) {
	d := c.changeCommonState(r.id)
	if d == nil {
		return
	}
	if r.how != moveSettled {
		d.ownRareState()
	}
	switch r.how {
	case moveSettled:
		c.settle(d, r.positions)
		// A late acknowledgement shows that a dead letter was dealt with after all.
		c.removeLetters(d, r.positions)
		d.dispatcher.moved(c, r.how, r.positions)
	case moveDropped, movePurged:
		if r.how == movePurged {
			d.rememberPurge(r.positions.End())
		}
		before := d.owed.Len()
		c.settle(d, r.positions)
		d.dropped += uint64(before - d.owed.Len())
		d.dispatcher.moved(c, moveDropped, r.positions)
	case moveParked:
		d.dead.Add(d.owed.Within(r.positions...)...)
		d.deadBytes += c.settle(d, r.positions)
		d.dispatcher.moved(c, r.how, r.positions)
	case moveRedelivered:
		d.recount(r.positions, func(n int) int { return n + 1 })
		d.notBefore.DeleteAll(r.positions)
	case moveUnseen:
		d.recount(r.positions, func(n int) int { return max(0, n-1) })
	case moveRequeued:
		d.requeue(c.oweLetters(d, r.positions))
	case moveDiscarded:
		c.removeLetters(d, r.positions)
		d.dispatcher.moved(c, r.how, r.positions)
	}
}

// requeue has dead letters that are owed again delivered before newer messages.
func (d *durable) requeue(letters message.Ranges) {
	if keyed, ok := d.dispatcher.(*keyedDispatcher); ok {
		keyed.forgetOrder()
		return
	}
	d.recount(letters.First(everything, d.sent), func(int) int { return 0 })
	waiting := letters.First(everything, d.cursor)
	for _, m := range d.members { // it may have been parked in another's name
		waiting, _ = waiting.Remove(m.held)
	}
	d.retry = d.retry.Union(waiting)
}

// settle takes positions out of a durable's backlog, and returns their bytes.
func (c *Channel) settle(d *durable, positions message.Ranges) (bytes uint64) {
	bytes = c.removeSized(&d.owed, &d.owedBytes, c.estimatedBelow(d), positions)
	d.retry, _ = d.retry.Remove(positions)
	d.tries.DeleteAll(positions)
	d.notBefore.DeleteAll(positions)
	return bytes
}

func deletePositions[V passedOver | string | *member | *orderKey](table map[message.Position]V, positions message.Ranges) {
	switch {
	case len(table) == 0:
	case len(table) < positions.Len():
		maps.DeleteFunc(table, func(p message.Position, _ V) bool { return positions.Contains(p) })
	default:
		for p := range positions.All() {
			delete(table, p)
		}
	}
}

// deliveries returns how often an owed message has been delivered.
func (d *durable) deliveries(p message.Position) int {
	if n, ok := d.tries.Get(p); ok || p >= d.sent {
		return n
	}
	return 1
}

func (d *durable) recount(positions message.Ranges, count func(int) int) {
	for p := range d.owed.Within(positions...).All() {
		d.tries.Set(p, count(d.deliveries(p)))
	}
}

// handedOut says how far a shared durable has got with first deliveries.
type handedOut struct {
	id   DurableID
	upTo message.Position
}

func (*handedOut) kind() recordKind { return kindHandedOut }
func (r *handedOut) fields(c *codec.Coder) {
	codec.Uint(c, &r.id)
	codec.Uint(c, &r.upTo)
}

func (r *handedOut) apply(c *Channel) {
	if d := c.changeDurable(r.id); d != nil {
		d.sent = min(r.upTo, c.head)
	}
}
