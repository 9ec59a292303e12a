package channel

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A WaitingRetry is a message that has failed and is not to be delivered for a while.
type WaitingRetry struct {
	Position   message.Position
	Deliveries int
	Due        time.Time // if the server stays up
	Reason     string    // the start of the last that a worker gave since the channel started
}

// Retries returns the first n messages after a position that wait for a retry.
func (c *Channel) Retries(id DurableID, after message.Position, n int) (retries []WaitingRetry, err *fault.Error) {
	err = c.withDurable(id, func(d *durable) {
		waiting := best[message.Position]{most: n, compare: cmp.Compare[message.Position]}
		for p, at := range d.notBefore.All() {
			if p > after && at > c.uptimeNow() {
				waiting.add(p)
			}
		}
		for _, p := range waiting.sorted() {
			retry := WaitingRetry{Position: p, Deliveries: d.deliveries(p), Due: c.retryTime(d, p)}
			if pool := d.pooled(); pool != nil {
				retry.Reason = pool.reasons[p]
			}
			retries = append(retries, retry)
		}
	})
	return retries, err
}

// best keeps the first few, in some order, of many things.
type best[T StuckKey | message.Position] struct {
	most    int
	compare func(a, b T) int
	kept    []T
	full    bool // the first most of kept are sorted
}

func (b *best[T]) add(v T) {
	if b.most <= 0 || b.full && b.compare(v, b.kept[b.most-1]) >= 0 {
		return
	}
	b.kept = append(b.kept, v)
	if len(b.kept) == 2*b.most {
		b.kept, b.full = b.sorted(), true
	}
}

func (b *best[T]) sorted() []T {
	slices.SortFunc(b.kept, b.compare)
	return b.kept[:min(len(b.kept), max(0, b.most))]
}

// retryTime returns when a message may be delivered again, or zero if it may now.
func (c *Channel) retryTime(d *durable, p message.Position) time.Time {
	if wait := d.notBefore.At(p) - c.uptimeNow(); wait > 0 {
		return c.now.Add(wait)
	}
	return time.Time{}
}

// A DeadLetter is a message that has been parked.
type DeadLetter struct {
	Position message.Position
	Parking
}

// DeadLetters returns the first n of a durable's dead letters after a position.
func (c *Channel) DeadLetters(id DurableID, after message.Position, n int, yield Yield) ([]DeadLetter, *fault.Error) {
	for {
		positions, refusal := c.Peek(id, true, after, n)
		if len(positions) == 0 {
			return nil, refusal
		}
		saves := c.saves.Load()
		var parkings map[message.Position][]byte
		var err error
		if !yield(func() { parkings, err = c.readParkings(id, positions) }) {
			return nil, nil
		}
		if err != nil {
			c.fail(fmt.Errorf("read the checkpoint: %w", err))
			return nil, fault.From(err, fault.Damaged)
		}
		if saves == c.saves.Load() { // else some have moved from memory to the store
			c.saving.parkings[id].applyTo(parkings, positions)
			c.unsaved.parkings[id].applyTo(parkings, positions)
			return c.deadLetters(id, positions, parkings), nil
		}
	}
}

// readParkings may be called while the channel is in use.
func (c *Channel) readParkings(id DurableID, positions message.Ranges) (map[message.Position][]byte, error) {
	parkings := map[message.Position][]byte{}
	err := c.env.Store.Scan(parkingKey(id, positions[0].From), parkingKey(id, positions.End()), func(key, value []byte) bool {
		parkings[positionOfParking(key)] = slices.Clone(value)
		return true
	})
	return parkings, err
}

func (d *parkingDelta) applyTo(parkings map[message.Position][]byte, wanted message.Ranges) {
	if d == nil {
		return
	}
	if d.cleared {
		clear(parkings)
	}
	for _, change := range d.changes {
		for _, r := range change.positions {
			for p := max(r.From, wanted[0].From); p < min(r.To, wanted.End()); p++ {
				parkings[p] = change.parking
			}
		}
	}
}

func (c *Channel) deadLetters(id DurableID, positions message.Ranges, parkings map[message.Position][]byte) (letters []DeadLetter) {
	for p := range positions.All() {
		letter := DeadLetter{Position: p}
		if value := parkings[p]; value != nil {
			c.decodeEntry(parkingKey(id, p), value, letter.fields)
		}
		letters = append(letters, letter)
	}
	return letters
}

// longHeld is how long a member must have had a key's oldest message for StuckKeys to list it.
const longHeld = 5 * time.Second

// A StuckKey is a key of a shared durable whose oldest message has failed, or has been with
// its member for long.
type StuckKey struct {
	Key        string // as JSON text; empty for a message without the key
	Position   message.Position
	Deliveries int
	// Behind is how many messages are known to wait for it. The durable looks only as far
	// into its backlog as its members need.
	Behind int
	Reason string    // as for a WaitingRetry
	Due    time.Time // zero unless it waits for a retry
	Holder string    // the name that has it now, if one does
	Since  time.Time // when that got it
}

// StuckKeys returns the n stuck keys of a durable that have the most messages behind them, and
// how many it has.
func (c *Channel) StuckKeys(id DurableID, n int, yield Yield) (stuck []StuckKey, total int, err *fault.Error) {
	if c.byID[id] == nil {
		return nil, 0, noSuchDurable(id)
	}
	d, keyed := c.byID[id].dispatcher.(*keyedDispatcher)
	if !keyed {
		return nil, 0, nil
	}
	d.review(c)
	worst := best[StuckKey]{most: n, compare: func(a, b StuckKey) int {
		return cmp.Or(cmp.Compare(b.Behind, a.Behind), cmp.Compare(a.Position, b.Position))
	}}
	job := &slicer{yield: yield}
	d.visitStuck(c, job, func(k StuckKey) {
		worst.add(k)
		total++
	})
	stuck, field := worst.sorted(), d.keyField
	job.unlocked(func() { err = fault.From(nameKeys(c.env.Log, stuck, field), fault.Damaged) })
	return stuck, total, err
}

// unsortedRetries yields the messages that have failed and that the reader has not come to, as
// after a restart with no member. Each holds up a key.
func (d *keyedDispatcher) unsortedRetries(yield func(message.Position) bool) {
	if d.sorted >= d.cursor {
		return
	}
	for p := range d.notBefore.All() {
		if p >= d.sorted && !yield(p) {
			return
		}
	}
}

func (d *keyedDispatcher) visitStuck(c *Channel, job *slicer, visit func(StuckKey)) {
	describe := func(p message.Position, k *orderKey) StuckKey {
		return StuckKey{Position: p, Deliveries: d.deliveries(p), Behind: len(k.out) - 1 + k.queued(), Reason: d.reasons[p], Due: c.retryTime(d.durable, p)}
	}
	for p := range d.unsortedRetries {
		visit(StuckKey{Position: p, Deliveries: d.deliveries(p), Reason: d.reasons[p], Due: c.retryTime(d.durable, p)})
		if !job.spend(changeWork / 4) {
			return
		}
	}
	for p, k := range d.failed {
		visit(describe(p, k))
		if !job.spend(changeWork / 4) {
			return
		}
	}
	for _, m := range slices.Clone(d.members) {
		for p, given := range m.handouts.all {
			if k, held := d.outKey(p), c.uptimeNow()-given; k != nil && k.out[0] == p && d.failed[p] == nil && (d.stuck[k] || held >= longHeld) {
				stuck := describe(p, k)
				stuck.Holder, stuck.Since = m.session.logon.Name, c.now.Add(-held)
				visit(stuck)
			}
			if !job.spend(2 * lookWork) {
				return
			}
		}
	}
}

// nameKeys reads the keys' values from their messages.
func nameKeys(log Log, stuck []StuckKey, field string) error {
	var positions []message.Position
	byPosition := map[message.Position]*StuckKey{}
	for i := range stuck {
		positions, byPosition[stuck[i].Position] = append(positions, stuck[i].Position), &stuck[i]
	}
	return log.Read(message.RangesOf(positions), func(chunk message.Chunk) bool {
		for p, m := range chunk.All() {
			text, _ := match.AppendKey(nil, m, field)
			byPosition[p].Key = string(text)
		}
		return true
	})
}
