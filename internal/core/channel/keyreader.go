package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

const (
	// MaxQueuedByKey is how many of a durable's messages may wait behind others of their
	// keys before it looks no further for keys that are free. Each takes from a bit, where
	// a key's messages are dense, to four bytes.
	MaxQueuedByKey = 16_000_000
	// keysPerRead and keyBytesPerRead bound one read of the log.
	keysPerRead     = 4096
	keyBytesPerRead = 4 << 20
	// maxUnsorted bounds how far the reader runs ahead of the members.
	maxUnsorted = 3 * keysPerRead
	// inlineKeyBytes is the largest open batch whose keys are read under the lock. That lets a
	// lone message leave with the sync that stores it.
	inlineKeyBytes = 64 << 10
)

// A keyReader finds the keys of a durable's backlog, in order.
type keyReader struct {
	sorted   message.Position // each owed message below it is queued or out
	unsorted []keyedMessage   // the owed messages from there on
	read     message.Position // and up to here
	starts   int              // how often it has started again, which outdates a read under way
	listed   bool             // it is in the channel's keysWanted
}

type keyedMessage struct {
	position message.Position
	hash     keyHash
}

// keyOf gives a message without the key one of its own, so that it waits for no other.
func keyOf(p message.Position, m *message.Message, field string) keyedMessage {
	if key, ok := match.KeyOf(m, field); ok {
		return keyedMessage{p, keyHash(key.Hi ^ key.Lo)}
	}
	return keyless(p)
}

func keyless(p message.Position) keyedMessage { return keyedMessage{p, keyHash(p)} }

// unread returns the first n owed messages below a position whose keys are not known.
func (d *keyedDispatcher) unread(n int, below message.Position) message.Ranges {
	return d.owed.First(n, message.Range{From: d.read, To: below})
}

func (d *keyedDispatcher) wantsKeys() bool {
	return len(d.members) > 0 && !d.lacksHistory() && len(d.unsorted) <= min(maxUnsorted, 4*d.holding) && len(d.unread(1, posset.End)) > 0
}

// readOpenBatch reads the keys of the newest messages, if all earlier ones have been read.
func (d *keyedDispatcher) readOpenBatch(c *Channel) {
	batch := c.open.Batch.Chunk
	if batch.Count == 0 || len(batch.Messages) > inlineKeyBytes || len(d.unsorted) > maxUnsorted || len(d.unread(1, batch.First)) > 0 {
		return
	}
	if wanted := d.unread(batch.Count, c.head); len(wanted) > 0 {
		for p, m := range batch.All() {
			if wanted.Contains(p) {
				d.unsorted = append(d.unsorted, keyOf(p, m, d.keyField))
			}
		}
	}
	d.read = c.head
}

// readAhead has the driver call ReadKeys, if members may soon run out of messages.
func (d *keyedDispatcher) readAhead(c *Channel) {
	if !d.listed && d.wantsKeys() {
		d.listed, c.keysWanted = true, append(c.keysWanted, d)
		c.wakeDriver(JobReadKeys)
	}
}

// ReadKeys does one step of JobReadKeys. It reports whether there may be more to do. The
// channel may be Busy afterwards.
func (c *Channel) ReadKeys(yield Yield) (more bool) {
	if len(c.keysWanted) == 0 {
		return false
	}
	d := c.keysWanted[0]
	c.keysWanted = slices.Delete(c.keysWanted, 0, 1)
	if !d.replaced() && d.wantsKeys() && !d.readLog(c, yield) {
		return false
	}
	d.listed = false
	if !d.replaced() {
		c.wake(&d.backlog)
		d.readAhead(c)
	}
	return true
}

// readLog reads some keys without the lock. It reports false if the channel has been given up.
func (d *keyedDispatcher) readLog(c *Channel, yield Yield) (open bool) {
	wanted := d.unread(keysPerRead, c.env.Log.Head())
	if len(wanted) == 0 { // they are on their way to the log
		return yield(c.env.Log.AwaitCommit)
	}
	starts, from, field := d.starts, d.read, d.keyField
	var found []keyedMessage
	var err error
	if !yield(func() { found, err = readKeys(c.env.Log, wanted, field) }) {
		return false
	}
	switch {
	case d.replaced() || d.starts != starts || d.read != from:
	case len(found) == 0:
		refusal := fault.New(fault.Damaged, "cannot read message %d: %v; run callsign verify", wanted[0].From, err)
		c.env.Logger.Error("delivery stopped", "durable", d.fullName(), "error", refusal)
		c.evictAll(d.durable, refusal)
	default:
		d.read = found[len(found)-1].position + 1
		gone := wanted.Without(d.owed.Within(wanted...))
		d.unsorted = append(d.unsorted, found...)
		d.skipUnsorted(gone)
	}
	return true
}

// readKeys returns the keys of the first of some messages. One that the log lacks counts as
// having none, which leaves it to its delivery to report the damage.
func readKeys(log Log, wanted message.Ranges, field string) ([]keyedMessage, error) {
	found, bytes := make([]keyedMessage, 0, wanted.Len()), 0
	next := wanted[0].From
	skipTo := func(end message.Position) {
		for p := range wanted.Within(message.Range{From: next, To: end}).All() {
			found = append(found, keyless(p))
		}
	}
	rest := wanted
	err := log.Read(wanted, func(chunk message.Chunk) bool {
		for next >= rest[0].To {
			rest = rest[1:]
			next = max(next, rest[0].From)
		}
		if chunk.First != next {
			skipTo(chunk.First)
		}
		for p, m := range chunk.All() {
			found = append(found, keyOf(p, m, field))
		}
		next, bytes = chunk.Range().To, bytes+len(chunk.Messages)
		return bytes < keyBytesPerRead
	})
	if err == nil && bytes < keyBytesPerRead && next < wanted.End() {
		skipTo(posset.End)
	}
	return found, err
}

// skipUnsorted forgets messages that are no longer owed.
func (d *keyedDispatcher) skipUnsorted(gone message.Ranges) {
	if len(gone) > 0 {
		d.unsorted = slices.DeleteFunc(d.unsorted, func(m keyedMessage) bool { return gone.Contains(m.position) })
	}
}

// sort puts messages into their keys' queues, until enough keys are ready for the room that
// members have. If that many were ready before, it still looks a little way for a fresh one.
// It reports whether it has sorted any.
func (d *keyedDispatcher) sort(c *Channel) (sorted bool) {
	room := d.roomUpTo(d.ready() + len(d.unsorted))
	n := 0
	for ; n < len(d.unsorted) && d.queued < MaxQueuedByKey; n++ {
		if d.ready()+len(d.freed) >= room && (d.fresh.len() > 0 || n >= room) {
			break
		}
		m := d.unsorted[n]
		d.sorted = m.position + 1
		if m == keyless(m.position) && m.position >= d.counted {
			d.keyless, d.counted = d.keyless+1, d.sorted
		}
		if m.position < d.cursor && d.outKey(m.position) != nil { // it was held when the reader started again
			continue
		}
		k := d.keyFor(m.hash)
		if d.extendRun(k, m.position) {
			room--
			continue
		}
		d.enqueue(k, m.position)
		switch {
		case k.listed || len(k.out) > 0:
		case m.position < d.cursor: // it may have failed before
			k.listed, d.freed = true, append(d.freed, k)
		default:
			k.listed = true
			d.fresh.push(k)
		}
	}
	d.giveExtensions(c)
	d.unsorted = d.unsorted[n:]
	if len(d.unsorted) == 0 {
		d.unsorted = nil
	}
	return n > 0
}

// roomUpTo returns how many messages the members have room for, or a bound.
func (d *keyedDispatcher) roomUpTo(most int) (room int) {
	for e := d.line.Front(); e != nil && room < most; e = e.Next() {
		room += e.Value.(*member).freeWindow()
	}
	return min(room, most)
}
