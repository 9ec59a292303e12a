package receiver

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

const (
	// Acknowledgements gather for ackDelay. Those that only free room in a window of
	// at least roomyWindow gather for lazyDelay, which halves a light load's frames.
	ackDelay    = time.Millisecond
	lazyDelay   = 100 * time.Millisecond
	roomyWindow = 1 << 12
	// A program may have thousands of views, of which each gets little.
	viewDelay = time.Second
	// ConfirmEvery is how often acknowledgements are confirmed while few are kept.
	ConfirmEvery = 100 * time.Millisecond
	// confirmRanges is how many are kept before they are confirmed regardless.
	confirmRanges = 256
	// maxFrameRanges keeps a frame of ranges well below the largest frame.
	maxFrameRanges = 1 << 15
)

// acks follows acknowledgements to the server's disk. Until they are there, a
// broken connection may lose them, so they are kept to be sent again.
type acks struct {
	pending     message.Ranges // not sent
	count       int            // messages settled since the last flush
	sent        message.Ranges
	confirming  message.Ranges // sent before a Sync that has no answer yet
	lastConfirm time.Time
}

func (a *acks) confirmed() bool { return len(a.pending)+len(a.sent)+len(a.confirming) == 0 }

func (a *acks) flushed(keep bool) {
	if keep {
		a.sent = a.sent.Union(a.pending)
	}
	a.pending, a.count = a.pending[:0], 0
}

func (a *acks) startConfirming(clock func() time.Time) bool {
	if len(a.sent) == 0 || len(a.confirming) > 0 {
		return false
	}
	now := clock()
	if len(a.sent) < confirmRanges && now.Sub(a.lastConfirm) < ConfirmEvery {
		return false
	}
	a.confirming, a.sent, a.lastConfirm = a.sent, a.confirming, now
	return true
}

func (a *acks) rewind() {
	*a = acks{pending: a.confirming.Union(a.sent).Union(a.pending)}
}

func parts(rs message.Ranges) iter.Seq[message.Ranges] { return slices.Chunk(rs, maxFrameRanges) }

// Delay returns how long Collect may be put off when the urgency is Soon.
func (r *Receiver) Delay() time.Duration {
	if !r.keepsAcks() && r.window >= roomyWindow && 2*r.held.Len() < r.window {
		if r.call.Where != "" {
			return viewDelay
		}
		return lazyDelay
	}
	return ackDelay
}

// Confirmed takes the answer to the Sync that Collect asked for.
func (r *Receiver) Confirmed() { r.acks.confirming = r.acks.confirming[:0] }

// Watchful reports whether Collect should be called after ConfirmEvery even if nothing else
// happens: to confirm acknowledgements, or to give back what waits behind a long job.
func (r *Receiver) Watchful() bool {
	return len(r.acks.sent) > 0 || r.pacer != nil && r.pacer.working && r.buffered > 0
}

// Holds reports whether the program has been handed m and has not settled it.
func (r *Receiver) Holds(m *Meta) bool {
	return m.generation == r.generation && r.held.Contains(m.Position)
}

// Ack acknowledges m, unless it is settled already.
func (r *Receiver) Ack(m *Meta) {
	if r.settle(m) {
		r.acknowledge(message.Range{From: m.Position, To: m.Position + 1})
		r.save()
	}
}

// AckAll acknowledges every message that the program holds.
func (r *Receiver) AckAll() {
	if r.leaving {
		return
	}
	for _, positions := range r.held {
		r.acknowledge(positions)
	}
	r.held = r.held[:0]
	r.save()
}

// Release gives m back as how says, unless it is settled already.
func (r *Receiver) Release(m *Meta, how wire.Release) {
	if !r.settleUnacknowledged(m) {
		return
	}
	last := len(r.released) - 1
	if last < 0 || r.released[last].HasDelay != how.HasDelay || r.released[last].Delay != how.Delay || r.released[last].Reason != how.Reason {
		r.released = append(r.released, how)
		last++
		if r.order.kept {
			r.order.awaited++
		}
	}
	r.released[last].Positions = r.released[last].Positions.AddOne(m.Position)
}

// Reject has m parked as a dead letter, unless it is settled already.
func (r *Receiver) Reject(m *Meta, reason string) {
	if r.settleUnacknowledged(m) {
		r.seal()
		r.pipeline.steps = append(r.pipeline.steps, step{reject: &wire.Reject{Positions: rangeOfOne(m.Position), Reason: reason}})
	}
}

// Transacted takes the news that a transaction has settled m. With conflict, it was
// refused for the sake of m or another, and m is given back uncounted.
func (r *Receiver) Transacted(m *Meta, conflict bool) {
	switch {
	case !conflict:
		r.settle(m)
	case !r.settleUnacknowledged(m):
	case r.order.kept:
		r.restart()
	default:
		r.unseen = r.unseen.AddOne(m.Position)
	}
}

// Working has the server wait afresh for m. A serial member gives back what waits behind m.
func (r *Receiver) Working(m *Meta) {
	if r.kind != Shared || !r.Attached() || !r.Holds(m) {
		return
	}
	r.working = cmp.Or(r.working, new(wire.Working))
	r.working.Positions = r.working.Positions.AddOne(m.Position)
	if r.call.Serial {
		r.shed()
	}
	r.raise(Now)
}

// StillReceiving takes the news that the link is busy. If the program has nothing to work
// on, all that the server awaits an answer to is on its way, so the server waits afresh.
func (r *Receiver) StillReceiving() {
	if r.kind == Shared && r.Attached() && len(r.held) == 0 && r.buffered == 0 {
		r.working = new(wire.Working)
		r.raise(Now)
	}
}

// settleUnacknowledged settles m so that it may come again. It reports whether the server
// is to be told, which without a connection has taken m back anyway.
func (r *Receiver) settleUnacknowledged(m *Meta) bool {
	if !r.settle(m) {
		return false
	}
	r.skip, _ = r.skip.Remove(rangeOfOne(m.Position))
	if r.Attached() {
		r.raise(Now)
	}
	return r.Attached()
}

// settle takes m out of what the program holds, and reports whether it was there.
func (r *Receiver) settle(m *Meta) bool {
	if m.generation != r.generation || r.leaving || len(r.held) == 0 {
		return false
	}
	front := &r.held[0]
	if front.From != m.Position {
		var removed message.Ranges
		r.held, removed = r.held.Remove(rangeOfOne(m.Position))
		return len(removed) > 0
	}
	front.From++
	if front.From == front.To {
		r.held = popFront(r.held)
	}
	return true
}

func (r *Receiver) acknowledge(positions message.Range) {
	r.acks.pending = r.acks.pending.Add(positions)
	r.countSettled(positions.Len())
}

// countSettled sends at once when a quarter of the window is free, so that the server
// refills it before the program runs out of messages.
func (r *Receiver) countSettled(n int) {
	r.acks.count += n
	if 4*r.acks.count >= r.window {
		r.raise(Now)
	} else {
		r.raise(Soon)
	}
}

// save records the position below which a replay has no unsettled message.
func (r *Receiver) save() {
	if r.store == nil || r.kind != Replay {
		return
	}
	done := r.passed
	if len(r.held) > 0 {
		done = r.held[0].From - 1
	}
	r.store.Save(message.Bookmark{Epoch: r.epoch, Position: done})
}

// popFront removes the first element. A slice that empties keeps its memory, so
// a reader that keeps up allocates nothing.
func popFront[S ~[]T, T any](s S) S {
	clear(s[:1])
	if len(s) == 1 {
		return s[:0]
	}
	return s[1:]
}
