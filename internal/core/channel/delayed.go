package channel

import (
	"encoding/binary"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A delayed message has no position until it is due. It waits in the store, under its
// DelayID, so it holds neither memory nor a part of the log. It is taken out of there by
// a record in the batch that stores it as a message, which is why it comes once.

// delayedPerSlice is how many messages are delayed or stored in one step.
const delayedPerSlice = 1024

// dueTime returns when a message that arrives now is due.
func dueTime(e *message.Envelope, now int64) int64 {
	if e.Delay > 0 {
		return now + e.Delay.Microseconds()
	}
	return e.Due
}

// A timing says when a message is to take its place in the channel.
type timing uint8

const (
	atOnce  timing = iota
	overdue        // it has a due time that has passed
	later
)

func timingOf(e *message.Entry, now int64) timing {
	if e.Envelope == nil {
		return atOnce
	}
	switch envelope := e.Open(); {
	case !envelope.Delayed():
		return atOnce
	case dueTime(&envelope, now) <= now:
		return overdue
	}
	return later
}

// storeOrDelay takes a slice's worth of admitted messages that have one timing, at least one,
// and returns how many.
func (c *Channel) storeOrDelay(sender message.Sender, count int, messages message.Block) int {
	now, taken, first := c.now.UnixMicro(), 0, atOnce
	for i, e := range messages.All() {
		own := timingOf(&e, now)
		if i == 0 {
			first = own
		}
		if own != first || i == min(count, storedPerSlice) || first != atOnce && i == delayedPerSlice {
			break
		}
		taken++
	}
	if taken < count {
		messages, _ = messages.Cut(taken)
	}
	switch first {
	case later:
		c.delay(sender, messages)
		return taken
	case overdue:
		var undelayed message.Block
		for _, e := range messages.All() {
			undelayed = appendUndelayed(undelayed, e)
		}
		messages = undelayed
	case atOnce:
	}
	return c.store(sender, taken, messages)
}

func (c *Channel) delay(sender message.Sender, messages message.Block) {
	first, bytes := c.firstDelayed, c.unsaved.bytes
	c.recordSync(&delayedAdded{c.delayed.last + 1, c.now.UnixMicro(), sender, messages})
	c.space.room -= int64(len(messages) + (stateCopies-1)*(c.unsaved.bytes-bytes))
	if c.firstDelayed != first {
		c.wakeDriver(JobReleaseDelayed)
	}
}

// appendUndelayed adds a message as it is to be delivered. One that a reader publishes
// again then does not wait again.
func appendUndelayed(b message.Block, e message.Entry) message.Block {
	envelope := e.Open()
	envelope.Delay, envelope.Due = 0, 0
	return b.AppendEnveloped(&envelope, e.Body)
}

// delayedAdded has messages that are to wait, with consecutive numbers.
type delayedAdded struct {
	first    uint64
	now      int64 // from which a Delay counts
	sender   message.Sender
	messages message.Block
}

func (*delayedAdded) kind() recordKind { return kindDelayedAdded }
func (r *delayedAdded) fields(c *codec.Coder) {
	codec.Uint(c, &r.first)
	codec.Uint(c, &r.now)
	codec.String(c, &r.sender.Name)
	codec.String(c, &r.sender.User)
	codec.Bytes(c, &r.messages)
}

func (r *delayedAdded) apply(c *Channel) {
	out := codec.Encoder(nil)
	codec.String(out, &r.sender.Name)
	codec.String(out, &r.sender.User)
	sender := out.Buffer()
	for i, e := range r.messages.All() {
		envelope := e.Open()
		id := DelayID{max(0, dueTime(&envelope, r.now)), r.first + uint64(i)}
		value := make([]byte, 0, len(sender)+len(e.Envelope)+len(e.Body)+2*binary.MaxVarintLen32)
		value = appendUndelayed(append(value, sender...), e)
		c.changeDelayed(entryBytes+len(value)).added.ReplaceOrInsert(id, value)
		c.delayed = delayTotals{c.delayed.count + 1, c.delayed.bytes + uint64(len(value)), max(c.delayed.last, id.Number)}
		if id.compare(c.firstDelayed) < 0 {
			c.firstDelayed = id
		}
		if id.Due <= c.dueReadAt { // the clock has gone back
			c.dueChanges++
		}
	}
}

// delayedRemoved says that messages wait no longer: they are due, or have been cancelled.
type delayedRemoved struct {
	id    DelayID
	below bool // it is for all before id, and not for that one
	count int
	bytes uint64 // of their values
}

func (*delayedRemoved) kind() recordKind { return kindDelayedRemoved }
func (r *delayedRemoved) fields(c *codec.Coder) {
	r.id.fields(c)
	codec.Bool(c, &r.below)
	codec.Uint(c, &r.count)
	codec.Uint(c, &r.bytes)
}

func (r *delayedRemoved) apply(c *Channel) {
	delta := c.changeDelayed(0)
	switch {
	case !r.below:
		if _, value, unsaved := delta.added.Delete(r.id); unsaved {
			c.changeDelayed(-entryBytes - len(value))
		} else {
			c.changeDelayed(entryBytes).cancelled.ReplaceOrInsert(r.id, struct{}{})
		}
	case r.id == afterAllDelayed:
		c.unsaved.bytes -= delta.bytes
		c.unsaved.delayed = newDelayDelta()
		c.unsaved.delayed.goneBelow = r.id
	default:
		delta.goneBelow = delta.skipGone(r.id)
		for id, value, more := delta.added.Min(); more && id.compare(r.id) < 0; id, value, more = delta.added.Min() {
			c.changeDelayed(-entryBytes - len(value)).added.DeleteMin()
		}
	}
	c.delayed.count -= min(c.delayed.count, r.count)
	c.delayed.bytes -= min(c.delayed.bytes, r.bytes)
	c.dueChanges++
}

// delayedCounted corrects the totals, after salvage may have lost entries or records.
type delayedCounted struct{ delayTotals }

func (*delayedCounted) kind() recordKind   { return kindDelayedCounted }
func (r *delayedCounted) apply(c *Channel) { c.delayed = r.delayTotals }

func (c *Channel) recountDelayed() {
	counted := delayTotals{last: c.delayed.last}
	for from := (DelayID{}); from != afterAllDelayed && c.broken == nil; {
		var page []delayedEntry
		page, from = c.readDelayed(from, afterAllDelayed, delayedPerSlice, NeverYield)
		for _, e := range page {
			counted = delayTotals{counted.count + 1, counted.bytes + uint64(len(e.value)), max(counted.last, e.id.Number)}
		}
	}
	if counted != c.delayed {
		c.recordSync(&delayedCounted{counted})
	}
	c.firstDelayed = DelayID{}
	c.wakeDriver(JobReleaseDelayed)
}
