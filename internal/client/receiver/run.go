package receiver

import (
	"math"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A Run is messages from the front of the queue that a loop may take without the lock that
// guards the Receiver. Taking one acknowledges the one before it. The Receiver learns of
// that in EndRun, which must come before any other call to it.
//
// So a message costs one atomic addition, in place of a lock and the Receiver's bookkeeping.
type Run struct {
	// progress is the number of messages taken, times oneTaken, plus the offset of the last
	// of them. It is negative once the run has ended.
	progress atomic.Int64

	// These are guarded by the lock.
	open  bool
	pause int // messages that go by before the next run

	// These belong to the loop.
	rest     message.Block
	left     int
	lastSize int
}

const (
	oneTaken = 1 << 32
	// A shorter run would not pay.
	minRun = 4
	// pauseAfterEmptyRun spares a program that takes the lock for each message the cost of runs.
	pauseAfterEmptyRun = 16
)

// BeginRun may follow a message from Next, and reports whether a run has begun. The run's
// messages differ from that one only in what Run.Next sets.
func (r *Receiver) BeginRun(run *Run) bool {
	if run.pause > 0 {
		run.pause--
		return false
	}
	count := r.runLength()
	if count < minRun {
		return false
	}
	run.open, run.rest, run.left, run.lastSize = true, r.queue[0].chunk.Messages, count, 0
	run.progress.Store(0)
	return true
}

// runLength returns how many messages can be handed over and acknowledged with nothing else to do.
func (r *Receiver) runLength() int {
	// Unless Collect is due anyway, nothing would send the acknowledgements. A Store must see each.
	if len(r.queue) == 0 || r.urgency == Idle || r.store != nil || len(r.order.blocked) > 0 {
		return 0
	}
	it := &r.queue[0]
	holdsOne := len(r.held) == 1 && r.held[0].Len() == 1
	if it.event != Delivered || it.generation != r.generation || !holdsOne || it.senderEnd <= it.chunk.First {
		return 0 // senderEnd is zero in a chunk that has not been begun
	}
	// The last of a chunk frees credit, and a quarter of the window makes Collect urgent.
	count := int(min(message.Position(it.chunk.Count-1), it.senderEnd-it.chunk.First))
	if r.urgency < Now {
		count = min(count, r.window/4-r.acks.count-1)
	}
	return count
}

// Next changes m and body from one message of the run to the next. It needs no lock. It
// reports false at the end of the run or after EndRun, and m and body then mean nothing.
func (run *Run) Next(m *Meta, body *[]byte) bool {
	if run.left == 0 {
		return false
	}
	plain, rest, ok := run.rest.NextPlain()
	if ok {
		*body, m.ReplyTo, m.Envelope = plain, message.Address{}, ""
	} else {
		var e message.Entry
		e, rest, ok = run.rest.Next()
		*body, m.ReplyTo, m.Envelope = e.Body, e.ReplyTo, jsonscan.View(e.Envelope)
	}
	step := oneTaken + int64(run.lastSize)
	run.rest, run.left, run.lastSize = rest, run.left-1, len(run.rest)-len(rest)
	m.Position++
	if !ok {
		return false
	}
	// This comes last, since the caller's copy of m would have to wait for any later store.
	progress := run.progress.Add(step)
	return progress > 0
}

// Open reports whether EndRun is due.
func (run *Run) Open() bool { return run.open }

// EndRun catches up with the loop. If that has taken any messages, it changes m from the one
// before the run to the last of them, and returns its body.
func (r *Receiver) EndRun(run *Run, m *Meta) (body []byte, advanced bool) {
	progress := run.progress.Swap(math.MinInt64)
	run.open = false
	if progress == 0 {
		run.pause = pauseAfterEmptyRun
		return nil, false
	}
	r.Ack(m)
	it, handled := &r.queue[0], int(progress/oneTaken)-1
	if handled > 0 {
		first := it.chunk.First
		it.chunk.First += message.Position(handled)
		it.chunk.Count, it.chunk.Messages = it.chunk.Count-handled, it.chunk.Messages[progress%oneTaken:]
		r.buffered, r.expected = r.buffered-handled, r.expected-handled
		r.acknowledge(message.Range{From: first, To: it.chunk.First})
		if r.pacer != nil {
			r.pacer.handed += handled
		}
	}
	_, body = r.handOver(it, m)
	return body, true
}
