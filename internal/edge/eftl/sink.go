package eftl

import (
	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A sink turns a session's events into frames, many to a write.
type sink struct {
	*session
	out        encoder
	connection *connection       // nil until the welcome
	written    bool              // the login has been answered
	due        []channel.Command // once what is gathered has been written
	numbers    []uint64          // scratch for Messages
}

// Event implements broker.Sink.
func (k *sink) Event(event channel.Event) {
	switch e := event.(type) {
	case channel.Welcome:
		k.connection = connections.arrive(k.session, e)
		k.out.welcome(e, k.token, k.env.EFTL)
	case channel.Published:
		k.published(e)
	case channel.Result:
		k.out.answer(answerTo(e.Kind), uint64(e.Op), e.Body, e.Err)
	case channel.Subscribed:
		k.with(e.Sub, func(sub *subscription) { k.subscribed(sub, e) })
	case channel.Ended:
		k.with(e.Sub, func(sub *subscription) { k.end(sub, e.Err) })
	case channel.Paused:
		k.with(e.Sub, k.paused)
	case channel.Probe:
		// SDKs echo a heartbeat once their callbacks have reached it.
		k.with(e.Sub, k.ledger.probed)
		k.out.probe(e.Sub)
	case channel.Closed:
		k.closed(e.Err)
	}
}

func (k *sink) published(e channel.Published) {
	mayWait := e.Err != nil || e.Count > broker.MaxDirectPublishes // see broker.DirectSink
	for i := range uint64(e.Count) {
		k.out.answer(&publishAnswer, e.First+i, nil, e.Err)
		if mayWait {
			k.out.spill()
		}
	}
}

func answerTo(kind channel.ResultKind) *answer {
	switch kind {
	case channel.OfRequest:
		return &requestAnswer
	case channel.OfMap:
		return &mapAnswer
	default:
		return &publishAnswer
	}
}

// with calls act under the lock, unless the subscription has ended.
func (k *sink) with(id channel.SubID, act func(*subscription)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if sub := k.ledger.bySub[id]; sub != nil {
		act(sub)
	}
}

func (k *sink) subscribed(sub *subscription, e channel.Subscribed) {
	if e.Err != nil {
		k.end(sub, e.Err)
		return
	}
	// The Go SDK panics on "started" for a subscription that the program has
	// closed, which it cannot have done to a new one before "subscribed".
	sub.confirmed = true
	if sub.announce && sub.pauses == 0 {
		k.out.started(sub.id)
	}
	k.out.subscribed(sub.id)
	if k.logon.Window == 0 && e.Type != api.Shared {
		k.due = append(k.due, channel.SetWindow{Sub: sub.sub, Window: soleWindow})
	}
}

// end tells the client that a subscription is refused or over. The C SDK then
// closes its connection if the subscription was live, which is still better than
// waiting for ever on one that is gone.
func (k *sink) end(sub *subscription, why *fault.Error) {
	k.ledger.remove(sub)
	k.out.unsubscribed(sub.id, why)
}

func (k *sink) paused(sub *subscription) {
	sub.pauses--
	if sub.pauses > 0 {
		return
	}
	if len(sub.unseen) > 0 {
		k.due = append(k.due, channel.Release{Sub: sub.sub, Positions: sub.unseen, Unseen: true})
		sub.unseen = nil
	}
	if !sub.stopped {
		k.out.started(sub.id)
		k.due = append(k.due, channel.Resume{Sub: sub.sub})
	}
}

// Messages implements broker.Sink.
func (k *sink) Messages(d broker.Delivery) {
	var head string
	k.numbers = k.numbers[:0]
	k.with(d.Sub, func(sub *subscription) {
		head = sub.head
		k.number(sub, d)
	})
	if len(k.numbers) == 0 {
		return
	}
	for i, m := range d.Messages.All() {
		k.out.event(head, k.numbers[i], d.First+message.Position(i), d.Deliveries, m)
	}
}

// number fills k.numbers with the numbers of d's events, unless they are held back.
func (k *sink) number(sub *subscription, d broker.Delivery) {
	if sub.stopped || sub.pauses > 0 {
		sub.unseen = sub.unseen.Add(d.Range())
		if sub.pauses == 0 { // our last Resume overtook the Pause of a stop
			sub.pauses++
			k.due = append(k.due, channel.Pause{Sub: sub.sub})
		}
		return
	}
	for i := range uint64(d.Count) {
		number := d.Number + i
		if sub.mode != ackNone {
			number = k.ledger.record(sub, d.First+message.Position(i), number)
		}
		k.numbers = append(k.numbers, number)
	}
	if sub.mode == ackNone {
		k.due = append(k.due, channel.Ack{Sub: sub.sub, Positions: message.Ranges{d.Range()}})
	}
}

// Flush implements broker.Sink.
func (k *sink) Flush() error {
	err := k.out.Flush()
	if k.connection != nil {
		k.loginAnswered()
	}
	if err == nil && len(k.due) > 0 {
		for _, command := range k.due {
			k.core.Do(command)
		}
		k.core.Commit()
	}
	k.due = nil
	return err
}

// TryFlush implements broker.DirectSink. The events that precede it make nothing due.
func (k *sink) TryFlush() bool { return k.out.TryFlush() }

func (k *sink) loginAnswered() {
	if !k.written {
		k.written = true
		close(k.answered)
	}
}

func (k *sink) closed(cause *fault.Error) {
	_ = k.out.Flush() // a client that cannot be written to needs no last answers
	k.due = nil
	if k.connection != nil {
		connections.depart(k.connection, cause.Code.Retryable())
	}
	k.hangUp(cause)
	k.loginAnswered()
	close(k.ended)
}

// Budget implements broker.MeteredSink.
func (k *sink) Budget() *budget.Budget { return k.conn.Budget() }

// Flow implements broker.MeteredSink.
func (k *sink) Flow() budget.Flow { return k.conn.Outflow() }

// Overhead implements broker.MeteredSink.
func (k *sink) Overhead(id channel.SubID) (bytes int) {
	k.with(id, func(sub *subscription) { bytes = len(sub.head) + envelopeBytes })
	return bytes
}

// Interrupt implements broker.Sink.
func (k *sink) Interrupt() { k.conn.Interrupt() }
