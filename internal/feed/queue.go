package feed

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/wire"
)

// An Event is what Next found.
type Event uint8

// The events.
const (
	Empty Event = iota
	Delivered
	GapFound
	SnapshotEnded
	Malformed // the server sent a chunk with fewer messages than it claims
	Over      // never from Next: for callers, that nothing more will come
	progressed
)

// Meta is all that is known of a message besides its body.
type Meta struct {
	message.Bookmark
	Time       int64 // in Unix microseconds
	ReplyTo    message.Address
	Deliveries uint32
	life       uint32
}

// An item is a chunk of messages, or a notice that keeps its place among them.
type item struct {
	event      Event
	chunk      message.Chunk // for progressed, only First: the position reached
	bytes      int           // the credit that the chunk took
	deliveries uint32
	life       uint32
	gap        Gap
	mark       wire.GapMark // of gap
}

// Buffered returns how many messages Next can hand over at once.
func (f *Feed) Buffered() int { return f.buffered }

// Chunk takes messages, and keeps their memory.
func (f *Feed) Chunk(chunk message.Chunk, deliveries int) {
	r := chunk.Range()
	if len(f.skip) == 0 || r.From >= f.skip[len(f.skip)-1].To || r.To <= f.skip[0].From {
		f.enqueue(chunk, deliveries)
		return
	}
	// The program has had some of these. Those that it has settled came again
	// because the server had not seen their acknowledgements yet.
	for p := r.From; p < r.To; p++ {
		one := message.Chunk{First: p, Count: 1, Time: chunk.Time}
		one.Messages, chunk.Messages = chunk.Messages.Cut(1)
		if !f.skip.Contains(p) {
			f.enqueue(one, deliveries)
			continue
		}
		f.returnCredit(len(one.Messages))
		if !f.held.Contains(p) {
			f.acknowledge(one.Range())
		}
	}
}

func (f *Feed) enqueue(chunk message.Chunk, deliveries int) {
	f.queue = append(f.queue, item{
		event: Delivered, chunk: chunk, bytes: len(chunk.Messages), deliveries: uint32(deliveries), life: f.life,
	})
	f.buffered += chunk.Count
	f.bufferedBytes += len(chunk.Messages)
	if f.pacer != nil {
		f.pacer.peak = max(f.pacer.peak, f.buffered+f.acks.count)
	}
}

// SnapshotEnd takes the end of a last-value durable's current values.
func (f *Feed) SnapshotEnd() { f.queue = append(f.queue, item{event: SnapshotEnded}) }

// Progress takes the news that a replay selects nothing more up to p.
func (f *Feed) Progress(p message.Position) {
	switch back := f.back(progressed); {
	case len(f.queue) == 0:
		f.pass(p)
	case back != nil:
		back.chunk.First = p
	default:
		f.queue = append(f.queue, item{event: progressed, chunk: message.Chunk{First: p}})
	}
}

func (f *Feed) pass(p message.Position) {
	f.passed = max(f.passed, p)
	f.save()
}

// back returns the last item if it is of this event.
func (f *Feed) back(event Event) *item {
	if n := len(f.queue); n > 0 && f.queue[n-1].event == event {
		return &f.queue[n-1]
	}
	return nil
}

// Probe takes the news that our messages are on offer to other members. Those
// that the program has not begun are given up, or they would be done twice.
func (f *Feed) Probe() {
	f.giveBack(0)
	f.probed = true
}

// Next takes what comes next. For Delivered it fills m and returns the body.
func (f *Feed) Next(m *Meta) (Event, []byte) {
	if f.probed {
		f.probed, f.ready = false, true
		f.raise(Now)
	}
	for len(f.queue) > 0 {
		switch it := &f.queue[0]; it.event {
		case Delivered:
			return f.handOver(it, m)
		case GapFound:
			return GapFound, nil
		case SnapshotEnded:
			f.queue = popFront(f.queue)
			return SnapshotEnded, nil
		default:
			f.pass(it.chunk.First)
			f.queue = popFront(f.queue)
		}
	}
	if f.pacer != nil {
		f.setWindow(f.pacer.grown(f.window, f.held.Len(), f.now()))
	}
	return Empty, nil
}

func (f *Feed) handOver(it *item, m *Meta) (Event, []byte) {
	entry, rest, ok := it.chunk.Messages.Next()
	if !ok {
		return Malformed, nil
	}
	p := it.chunk.First
	m.Epoch, m.Position, m.Time = f.epoch, p, it.chunk.Time
	m.ReplyTo, m.Deliveries, m.life = entry.ReplyTo, it.deliveries, it.life
	if it.life == f.life {
		f.held = f.held.AddOne(p)
		f.passed = max(f.passed, p)
	}
	if f.pacer != nil {
		f.pacer.handing(f.now)
	}
	f.buffered--
	it.chunk.First, it.chunk.Messages = p+1, rest
	if it.chunk.Count--; it.chunk.Count == 0 {
		f.bufferedBytes -= it.bytes
		f.returnCredit(it.bytes)
		f.queue = popFront(f.queue)
	}
	return Delivered, entry.Body
}

func (f *Feed) returnCredit(bytes int) {
	if !f.Attached() {
		return
	}
	if f.credit += bytes; 4*f.credit >= creditBytes {
		f.raise(Now)
	}
}

// giveBack releases all but the first keep buffered messages, as never seen.
func (f *Feed) giveBack(keep int) {
	if f.buffered <= keep {
		return
	}
	f.buffered = keep
	for i := range f.queue {
		it := &f.queue[i]
		if it.event != Delivered {
			continue
		}
		kept, r := min(keep, it.chunk.Count), it.chunk.Range()
		keep -= kept
		f.unseen = f.unseen.Add(message.Range{From: r.From + message.Position(kept), To: r.To})
		if it.chunk.Count = kept; kept == 0 {
			f.bufferedBytes -= it.bytes
			f.returnCredit(it.bytes)
		}
	}
	f.queue = slices.DeleteFunc(f.queue, func(it item) bool { return it.event == Delivered && it.chunk.Count == 0 })
	f.raise(Now)
}

// dropBuffered keeps only the gaps, some of which only the Feed knows of.
func (f *Feed) dropBuffered() {
	f.queue = slices.DeleteFunc(f.queue, func(it item) bool { return it.event != GapFound })
	f.buffered, f.bufferedBytes = 0, 0
}
