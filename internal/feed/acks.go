package feed

import (
	"iter"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/wire"
)

const (
	// Acknowledgements gather for ackDelay. Those that only free room in a window of
	// at least roomyWindow gather for lazyDelay, which halves a light load's frames.
	ackDelay    = time.Millisecond
	lazyDelay   = 100 * time.Millisecond
	roomyWindow = 1 << 12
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
	count       int            // positions added to pending since the last flush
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
func (f *Feed) Delay() time.Duration {
	if !f.keepsAcks() && f.window >= roomyWindow && 2*f.held.Len() < f.window {
		return lazyDelay
	}
	return ackDelay
}

// Confirmed takes the answer to the Sync that Collect asked for.
func (f *Feed) Confirmed() { f.acks.confirming = f.acks.confirming[:0] }

// Unconfirmed reports whether Collect should be called after ConfirmEvery even
// if nothing else happens.
func (f *Feed) Unconfirmed() bool { return len(f.acks.sent) > 0 }

// Holds reports whether the program has been handed m and has not settled it.
func (f *Feed) Holds(m *Meta) bool { return m.life == f.life && f.held.Contains(m.Position) }

// Ack acknowledges m, unless it is settled already.
func (f *Feed) Ack(m *Meta) {
	if f.settle(m) {
		f.acknowledge(message.Range{From: m.Position, To: m.Position + 1})
		f.save()
	}
}

// AckAll acknowledges every message that the program holds.
func (f *Feed) AckAll() {
	if f.leaving {
		return
	}
	for _, r := range f.held {
		f.acknowledge(r)
	}
	f.held = f.held[:0]
	f.save()
}

// Release gives m back, unless it is settled already. With hasDelay, it is to wait
// for delay in place of the durable's back-off.
func (f *Feed) Release(m *Meta, hasDelay bool, delay time.Duration) {
	held := f.settle(m)
	if !held || !f.Attached() {
		return
	}
	last := len(f.released) - 1
	if last < 0 || f.released[last].HasDelay != hasDelay || f.released[last].Delay != delay {
		f.released = append(f.released, wire.Release{HasDelay: hasDelay, Delay: delay})
		last++
	}
	f.released[last].Positions = f.released[last].Positions.AddOne(m.Position)
	f.raise(Now)
}

// settle takes m out of what the program holds, and reports whether it was there.
func (f *Feed) settle(m *Meta) bool {
	if m.life != f.life || f.leaving || len(f.held) == 0 {
		return false
	}
	front := &f.held[0]
	if front.From != m.Position {
		var removed message.Ranges
		f.held, removed = f.held.Remove(message.Ranges{{From: m.Position, To: m.Position + 1}})
		return len(removed) > 0
	}
	if front.From++; front.From == front.To {
		f.held = popFront(f.held)
	}
	return true
}

// acknowledge hurries once a quarter of the window is free, so that the server
// refills it before the program runs dry.
func (f *Feed) acknowledge(r message.Range) {
	f.acks.pending = f.acks.pending.Add(r)
	if f.acks.count += r.Len(); 4*f.acks.count >= f.window {
		f.raise(Now)
	} else {
		f.raise(Soon)
	}
}

// save records the position below which a replay has no unsettled message.
func (f *Feed) save() {
	if f.store == nil || f.kind != Replay {
		return
	}
	done := f.passed
	if len(f.held) > 0 {
		done = f.held[0].From - 1
	}
	f.store.Save(message.Bookmark{Epoch: f.epoch, Position: done})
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
