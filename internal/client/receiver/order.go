package receiver

import (
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// A serial member of a shared durable with a key is sent several messages of one key, and
// some are always on their way. So it cannot just give back the end of its buffer.
type keyOrder struct {
	kept    bool           // the member is such a one
	awaited int            // Blocked frames that are to come; no message is handed over before
	blocked message.Ranges // to be given back as they reach the front
}

// maxExcess is how many windows may be buffered before a serial member sheds them.
const maxExcess = 4

// Blocked takes the messages that follow a released one of their key.
func (r *Receiver) Blocked(positions message.Ranges) {
	if r.order.kept && !r.restarting {
		r.order.awaited = max(r.order.awaited-1, 0) // one comes unasked if a message was passed over
		r.order.blocked = r.order.blocked.Union(positions)
	}
}

// mustWait reports whether the program may not have another message yet. It sheds the
// buffer of a program that has slowed down.
func (r *Receiver) mustWait() bool {
	if r.order.kept && r.buffered > maxExcess*r.window && len(r.held) == 0 {
		r.restart()
	}
	return r.order.awaited > 0 || r.pipeline.bytes >= maxPipelineBytes
}

// skipBlocked gives back the first message of it if that is blocked, and reports whether it did.
func (r *Receiver) skipBlocked(it *item) bool {
	p := it.chunk.First
	if !r.order.blocked.Contains(p) {
		return false
	}
	r.order.blocked, _ = r.order.blocked.Remove(rangeOfOne(p))
	r.unseen = r.unseen.AddOne(p)
	r.raise(Now)
	_, rest, _ := it.chunk.Messages.Next()
	r.advance(it, rest)
	return true
}

// shed gives back the messages that wait behind a long job, and all that arrive until it is done.
func (r *Receiver) shed() {
	if r.buffered > 0 && len(r.held) > 0 {
		r.shedding, r.order.blocked = true, nil
		r.giveBack(0)
	}
}

// endShedding follows the long job. What is still on its way may be behind a message of its
// key that was given back.
func (r *Receiver) endShedding() {
	r.shedding = false
	if r.order.kept {
		r.restart()
	}
}

// Redeliver has m, and all that follows it, delivered again uncounted, if the durable still has them.
func (r *Receiver) Redeliver(m *Meta) {
	if r.settleUnacknowledged(m) {
		r.restart()
	}
}

// restart gives back all that the program has not begun, with what is on its way, by
// leaving and subscribing again. Collect does the first, and leaves the Receiver detached.
func (r *Receiver) restart() {
	r.restarting, r.shedding = true, false
	r.dropBuffered()
	r.raise(Now)
}

func (r *Receiver) collectRestart(emit func(wire.Frame)) {
	emit(&wire.Leave{Sub: r.id, Exact: true})
	r.id, r.restarting, r.probed, r.order = 0, false, false, keyOrder{kept: r.order.kept}
}

func rangeOfOne(p message.Position) message.Ranges { return message.Ranges{{From: p, To: p + 1}} }
