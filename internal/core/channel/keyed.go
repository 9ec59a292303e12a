package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A keyedDispatcher is the dispatcher of a shared durable with a key. A key belongs to no
// member: whoever has room gets the oldest message of a key that has none out.
//
// Keys are read from the log, only as far ahead as members need (keyreader.go). So
// nothing about them is recorded, a publish does not pay for them, and the order is
// rebuilt from the backlog after a restart. Each owed message is in one of these places:
//
//	unread     at or above the reader's position
//	unsorted   read, with its key
//	queued     in its key's queue, as a compressed position
//	out        held by a member or, if it has failed, with the retries
//
// The durable's sent stays where it is, since messages pass each other. Every delivery is
// counted in its tries instead.
type keyedDispatcher struct {
	*sharedDispatcher
	keyReader

	keys   map[keyHash]*orderKey // those with messages queued or out
	out    posset.Table[*orderKey]
	queued int // messages in all queues
	unused []*orderKey
	// keyless counts the messages without the key, among those below counted.
	keyless uint64
	counted message.Position

	// failed has the messages that are out and with the retries. stuck has their keys, until
	// such a message is settled.
	failed map[message.Position]*orderKey
	stuck  map[*orderKey]bool

	// Keys that have messages queued and none out are in one of these lists.
	freed   []*orderKey // they are yet to be reviewed
	resumed keyQueue    // they have had messages out
	fresh   keyQueue
	picks   int
	dealt   int // keys, in this batch

	// requeued has the messages that members have returned since the last review. They are
	// in their keys' queues, and must be taken out of the retries again.
	requeued message.Ranges
	scratch  []message.Position
	extended []*member // those that have an extension
}

// maxKeysPerBatch keeps the dealing for one batch to a few milliseconds.
const maxKeysPerBatch = 16 << 10

func newKeyedDispatcher(d *durable) *keyedDispatcher {
	d.retry = nil // what an earlier dispatcher has left there is read again, in order
	return &keyedDispatcher{
		sharedDispatcher: newSharedDispatcher(d),
		keys:             map[keyHash]*orderKey{},
		failed:           map[message.Position]*orderKey{}, stuck: map[*orderKey]bool{},
	}
}

func (d *keyedDispatcher) attach(c *Channel, m *member, keys *match.Matcher) {
	d.sharedDispatcher.attach(c, m, keys)
	m.pool = d
}

func (d *keyedDispatcher) start(c *Channel) {
	d.sentAtStart = c.head
	for p := range d.tries.All() {
		d.suspects.Append(p)
		d.cursor = p + 1
	}
}

func (d *keyedDispatcher) dispatch(c *Channel, _ *backlog) {
	d.readOpenBatch(c)
	d.review(c)
	d.redeliver(c)
	d.dealt = 0
	for more := true; more && d.mayDeal() && d.dealt < maxKeysPerBatch; {
		wereReady := d.ready() > 0
		sorted := d.sort(c)
		d.review(c)
		d.redeliver(c)
		d.deal(c)
		// Keys that were counted on may have had nothing to give, so room may be left.
		more = len(d.unsorted) > 0 && (sorted || wereReady && d.ready() == 0)
	}
	if d.dealt >= maxKeysPerBatch {
		d.hasMore = true
	}
	d.readAhead(c)
}

func (d *keyedDispatcher) entered(c *Channel, m *member, positions message.Ranges) {
	d.sharedDispatcher.entered(c, m, positions)
	d.cursor = max(d.cursor, positions.End())
	deletePositions(d.failed, positions)
}

// A key moves on only when its messages leave the window. So it stays with a member that
// is at work on a message which has been dropped, or which an earlier holder has settled.
func (d *keyedDispatcher) left(c *Channel, m *member, positions message.Ranges, how exit) {
	d.sharedDispatcher.left(c, m, positions, how)
	if how != finished {
		d.requeued = d.requeued.Union(positions)
	}
	for p := range positions.All() {
		k := d.outKey(p)
		if how != finished {
			k.holder = nil
			if p < d.sorted { // else the reader has yet to come to it again
				d.enqueue(k, p)
			}
		}
		d.takeIn(k, p)
	}
}

func (d *keyedDispatcher) moved(c *Channel, how move, positions message.Ranges) {
	d.sharedDispatcher.moved(c, how, positions)
	if how == moveRewound || how == moveDropped && d.owed.Empty() {
		d.forgetOrder()
		return
	}
	for _, p := range keysWithin(d.failed, positions) {
		k := d.failed[p]
		delete(d.failed, p)
		d.takeIn(k, p)
		c.wake(&d.backlog)
	}
	if positions.End() > d.sorted {
		d.skipUnsorted(positions)
	}
}

// keysWithin returns, rising, a table's positions that lie within some ranges.
func keysWithin(table map[message.Position]*orderKey, within message.Ranges) (found []message.Position) {
	if len(table) < within.Len() {
		for p := range table {
			if within.Contains(p) {
				found = append(found, p)
			}
		}
		slices.Sort(found)
		return found
	}
	for p := range within.All() {
		if table[p] != nil {
			found = append(found, p)
		}
	}
	return found
}

// forgetOrder starts again from the oldest owed message, once some have been added below
// the reader's position. What members hold stays out.
func (d *keyedDispatcher) forgetOrder() {
	held := map[keyHash]*orderKey{}
	for p := range d.failed {
		d.out.Delete(p)
	}
	for _, k := range d.out.All() {
		k.first, k.rest, k.listed, k.holder = 0, nil, false, nil
		held[k.hash] = k
	}
	d.withdraw(message.Ranges{{From: 1, To: posset.End}})
	clear(d.failed)
	clear(d.stuck)
	d.keys, d.queued, d.freed, d.resumed, d.fresh, d.requeued = held, 0, nil, keyQueue{}, keyQueue{}, nil
	d.keyReader = keyReader{starts: d.starts + 1, listed: d.listed}
}

// review looks at the oldest message of each key that has been freed. One that has failed
// goes to the retries, which know how long it must wait and who may have it.
func (d *keyedDispatcher) review(c *Channel) {
	if len(d.requeued) > 0 {
		d.withdraw(d.requeued)
		d.requeued = nil
	}
	failed := d.scratch[:0]
	for _, k := range d.freed {
		switch p := d.oldest(k); {
		case p == 0:
			d.discard(k)
		case d.hasFailed(p):
			d.putOut(k)
			d.failed[p], d.stuck[k], k.listed = k, true, false
			failed = append(failed, p)
		default:
			d.resumed.push(k)
		}
	}
	clear(d.freed)
	d.freed, d.scratch = d.freed[:0], failed
	if len(failed) > 0 {
		d.retry = d.retry.Union(message.RangesOf(failed))
		d.resumeWaits(c, failed)
	}
}

// hasFailed reports whether a message must go out by itself, through the retries.
func (d *keyedDispatcher) hasFailed(p message.Position) bool {
	if d.deliveries(p) == 0 {
		return false
	}
	_, waits := d.notBefore.Get(p)
	return waits || d.asideFor(p) != nil
}

func (d *keyedDispatcher) deliveredEarlier(c *Channel, name string, positions message.Ranges) message.Ranges {
	var delivered message.Ranges
	positions = deliverable(positions, max(d.cursor, d.sentAtStart))
	for p := range d.owed.Within(positions...).All() {
		if d.deliveries(p) > 0 {
			delivered = delivered.AddOne(p)
		}
	}
	return d.givenTo(c, name, delivered.Union(d.dead.Within(positions...)))
}

// cameBack also returns the messages that others have passed. Those may be millions, so a
// caller that wants all below some position also gets positions that are not owed.
func (d *keyedDispatcher) cameBack(n int, below message.Position) (waiting message.Ranges) {
	if within := (message.Range{From: 1, To: min(below, d.cursor)}); n == everything && below != posset.End {
		waiting = waiting.Add(within)
	} else {
		waiting = d.owed.First(min(n, everything-d.holding)+d.holding, within)
	}
	for _, m := range d.members {
		waiting, _ = waiting.Remove(m.held)
	}
	return waiting.First(n, below)
}

// Every message that waits has a notBefore, also one whose key has not been read yet.
func (d *keyedDispatcher) retrying() int { return d.notBefore.Len() }
