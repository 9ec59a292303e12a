// Package feed is the client's side of one subscription: what has arrived, what
// the program has been handed, and what the server must be told, across any
// number of connections. It has no socket, goroutine or lock.
package feed

import (
	"time"

	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/wire"
)

const (
	// defaultWindow keeps the fastest reader busy for a round trip and a sync.
	defaultWindow = 1 << 16
	// creditBytes bounds the messages that wait here for the program.
	creditBytes = 4 << 20
)

// A Kind is what a subscription turned out to be attached to.
type Kind uint8

// The kinds of subscription.
const (
	Unknown Kind = iota // the server has not answered yet
	Live                // on a channel without persistence
	Replay
	Standard
	Shared
	LastValue
)

// An Urgency says when Collect should be called.
type Urgency uint8

// The urgencies, in rising order.
const (
	Idle Urgency = iota
	Soon         // once more has had a moment to gather
	Now
)

// A Store keeps the bookmark up to which a replay has been processed.
type Store interface{ Save(message.Bookmark) }

// A Feed is one subscription. It is not safe for concurrent use.
type Feed struct {
	call  wire.Subscribe
	store Store // nil without one
	now   func() time.Time

	kind Kind
	id   uint32 // on the present connection; zero while detached
	// epoch is the one that our positions belong to, and serverEpoch that of the
	// present connection. They differ only until Subscribed.
	epoch, serverEpoch message.Epoch
	// life rises whenever earlier positions lose their meaning, so that messages
	// that the program still holds cannot acknowledge strangers.
	life uint32

	queue         []item
	buffered      int // messages in queue
	bufferedBytes int
	passed        message.Position // the highest handed over or reported by Progress
	held          message.Ranges   // handed over and not settled
	skip          message.Ranges   // not to be handed over again

	acks     acks
	gaps     gaps
	released []wire.Release
	unseen   message.Ranges // given back without being handed over
	credit   int
	probed   bool
	ready    bool
	urgency  Urgency

	window, toldWindow int
	pacer              *pacer // only for a shared durable with no window given

	leaving, deleting, toldLeave bool
}

// New returns a detached Feed for call, whose Window may be zero.
func New(call wire.Subscribe, store Store, now func() time.Time) *Feed {
	f := &Feed{call: call, store: store, now: now, window: call.Window}
	switch {
	case call.Window > 0:
	case call.Durable != "":
		f.window = 1 // it may turn out to be shared, whatever type the call names
	default:
		f.window = defaultWindow
	}
	return f
}

// Urgency says when Collect should be called.
func (f *Feed) Urgency() Urgency { return f.urgency }

// Attached reports whether the present connection has been told of the Feed.
func (f *Feed) Attached() bool { return f.id != 0 }

func (f *Feed) raise(u Urgency) { f.urgency = max(f.urgency, u) }

// Attach returns the frame that subscribes as id on a new connection. Collect
// must follow, to send the acknowledgements that may have been lost.
func (f *Feed) Attach(id uint32, epoch message.Epoch) *wire.Subscribe {
	f.id, f.serverEpoch, f.toldWindow = id, epoch, f.window
	call := f.call
	call.Sub, call.Window, call.Credit = id, f.window, max(creditBytes-f.bufferedBytes, 1)
	call.AcksGaps = true
	switch {
	case f.kind == Unknown:
	case f.kind == Replay:
		call.From, call.Bookmark = wire.FromBookmark, message.Bookmark{Epoch: f.epoch, Position: f.passed}
	case f.kind != Live && epoch != f.epoch:
		f.forget()
		f.forgetGapMarks()
	case f.kind == Standard:
		f.skip = message.Ranges(nil).Add(message.Range{From: 1, To: f.passed + 1})
	case f.kind == Shared:
		f.skip = append(message.Ranges(nil), f.acks.pending...)
	}
	return &call
}

// Subscribed takes the server's acceptance.
func (f *Feed) Subscribed(s *wire.Subscribed) {
	first := f.kind == Unknown
	f.kind = kindOf(s, f.serverEpoch)
	switch {
	case f.kind == Replay:
		f.passed = max(f.passed, s.After)
	case first || f.kind == Live:
	case f.serverEpoch != f.epoch:
		f.queue = append(f.queue, item{event: GapFound, gap: Gap{Restored: true}})
	case s.Created:
		f.queue = append(f.queue, item{event: GapFound, gap: Gap{Recreated: true}})
	}
	f.epoch, f.gaps.recreated = f.serverEpoch, s.Created && !first
	f.save()
	if !first || f.call.Window > 0 {
		return
	}
	if f.kind == Shared {
		f.pacer = new(pacer)
	} else {
		f.setWindow(defaultWindow)
	}
}

func kindOf(s *wire.Subscribed, epoch message.Epoch) Kind {
	switch {
	case epoch == 0:
		return Live
	case s.Durable == "":
		return Replay
	case s.DurableType == "shared":
		return Shared
	case s.DurableType == "last-value":
		return LastValue
	}
	return Standard
}

// Detach notes that the server has let go of the subscription. Buffered messages
// are dropped if there is a log to deliver them again.
func (f *Feed) Detach() {
	if f.kind != Live {
		f.dropBuffered()
	}
	f.id, f.credit, f.urgency = 0, 0, Idle
	f.released, f.unseen = nil, nil
	f.probed, f.ready, f.toldLeave = false, false, false
	switch f.kind {
	case Standard, Shared:
		f.acks.rewind()
	case Replay:
		f.acks = acks{}
	default:
		f.forget()
	}
}

// forget starts a new life, in which no position has been seen.
func (f *Feed) forget() {
	f.life++
	f.passed, f.held, f.skip, f.acks = 0, nil, nil, acks{}
}

// Leave takes no more acknowledgements, and has Collect end the subscription.
func (f *Feed) Leave(deleting bool) {
	f.leaving, f.deleting = true, deleting
	f.raise(Now)
}

// End is Detach for good. The Store is not used again.
func (f *Feed) End() {
	f.Detach()
	f.leaving, f.store = true, nil
}

// Leaving reports whether Leave or End has been called.
func (f *Feed) Leaving() bool { return f.leaving }

// Owes reports whether the server has yet to confirm something that matters
// beyond this connection: a durable's acknowledgements, or its deletion.
func (f *Feed) Owes() bool { return f.deleting || f.keepsAcks() && !f.acks.confirmed() }

func (f *Feed) keepsAcks() bool { return f.kind == Standard || f.kind == Shared }

// Collect emits, in order, all that the server must be told. The frames are valid
// only during emit. If it reports true, a Sync must follow, and then Confirmed.
func (f *Feed) Collect(emit func(wire.Frame)) (sync bool) {
	if f.toldLeave {
		f.urgency = Idle
		return false
	}
	if f.pacer != nil {
		f.setWindow(f.pacer.shrunk(f.window, f.held.Len(), f.now()))
		f.giveBack(f.window)
	}
	if f.window != f.toldWindow {
		f.toldWindow = f.window
		emit(&wire.SetWindow{Sub: f.id, Window: f.window})
	}
	for part := range parts(f.acks.pending) {
		emit(&wire.Ack{Sub: f.id, Positions: part, Credit: f.credit})
		f.credit = 0
	}
	if f.credit > 0 {
		emit(&wire.Ack{Sub: f.id, Credit: f.credit})
	}
	f.acks.flushed(f.keepsAcks())
	if f.gaps.ackDue {
		f.gaps.ackDue = false
		emit(&wire.AckGap{Sub: f.id, Mark: f.gaps.taken})
	}
	for _, r := range f.released {
		for part := range parts(r.Positions) {
			emit(&wire.Release{Sub: f.id, Positions: part, HasDelay: r.HasDelay, Delay: r.Delay})
		}
	}
	for part := range parts(f.unseen) {
		emit(&wire.Release{Sub: f.id, Positions: part, Unseen: true})
	}
	if f.ready {
		emit(&wire.Ready{Sub: f.id})
	}
	f.credit, f.released, f.unseen, f.ready, f.urgency = 0, nil, nil, false, Idle
	if f.leaving {
		f.toldLeave = true
		emit(&wire.Leave{Sub: f.id, Delete: f.deleting, Exact: true, Seen: f.held})
		return false
	}
	return f.acks.startConfirming(f.now)
}

func (f *Feed) setWindow(window int) {
	if window != f.window {
		f.window = window
		f.raise(Now)
	}
}
