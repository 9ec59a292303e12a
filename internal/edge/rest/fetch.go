package rest

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A fetchResult is the messages that one request takes from a durable.
type fetchResult struct {
	output
	session *session
	typ     channel.Type
	unacked receipt // what has been written
	count   int
	tail    fetched
}

// fetched is what follows the messages in a reply.
type fetched struct {
	Gap     gap    `json:"gap,omitzero"`
	Warning string `json:"warning,omitempty"`
	Receipt string `json:"receipt,omitempty"`
	outcome
}

// A gap is what the durable has lost, and no subscriber has acknowledged.
type gap struct {
	Dropped uint64 `json:"dropped"`
	Deleted string `json:"deleted,omitempty"`
}

// fetch returns messages with a receipt, after acknowledging an earlier one.
func (x *exchange) fetch() *fault.Error {
	from := source{x.name, x.call.Durable, x.call.Type}
	var earlier *receipt
	if x.receipt != "" {
		var err *fault.Error
		if earlier, err = parseReceipt(x.receipt); err != nil {
			return err
		}
		if earlier.source != from {
			return fault.New(fault.BadRequest, "the receipt is from a fetch with the name %q, durable %q and type %q", earlier.name, earlier.durable, earlier.typ)
		}
	}
	h, err := x.gather(x.name, earlier)
	if err != nil {
		return err
	}
	if !h.unacked.empty() {
		h.unacked.source, h.unacked.epoch = from, h.session.welcome.Epoch
		h.tail.Receipt = h.unacked.String()
	}
	// The client must not be able to acknowledge before the lease is there.
	leased := h.typ == channel.Shared && h.count > 0
	if leased {
		x.leases.hold(h.tail.Receipt, h.session)
	}
	if !h.finish() || !leased {
		h.session.close()
	}
	return nil
}

// consume is eFTL's call. Its clients know no acknowledgement, so messages and gaps
// are settled once they are written. The response ends only after that, or the
// client's next call could get them again.
func (x *exchange) consume() *fault.Error {
	h, err := x.gather(x.eftlName(), nil)
	if err != nil {
		return err
	}
	defer h.session.close()
	if h.finish() && !h.unacked.empty() && x.r.Context().Err() == nil {
		h.session.call(h.unacked.acknowledge()...) // if it fails, they come again
	}
	return nil
}

// gather subscribes and writes the first part of the reply. After an error it
// has written nothing, and there is no session to close.
func (x *exchange) gather(name string, earlier *receipt) (*fetchResult, *fault.Error) {
	s, err := x.logOnForDurable(name)
	if err != nil {
		return nil, err
	}
	h := &fetchResult{output: output{w: x.w, buf: []byte(`{"messages":[`)}, session: s}
	answer, err := x.attach(s, earlier)
	if err == nil {
		h.typ, h.tail.Warning = answer.Type, answer.Warning
		ctx, cancel := context.WithTimeout(x.r.Context(), x.timeout)
		defer cancel()
		h.collect(ctx.Done())
		if h.count == 0 {
			err = s.ended
		}
	}
	if err != nil {
		s.close()
		return nil, err
	}
	h.tail.Error = x.problem(s.ended)
	return h, nil
}

func (x *exchange) attach(s *session, earlier *receipt) (channel.Subscribed, *fault.Error) {
	var then []channel.Command
	if earlier != nil {
		if err := earlier.checkEpoch(s.welcome); err != nil {
			return channel.Subscribed{}, err
		}
		then = earlier.acknowledge()
	}
	answer, err := s.subscribe(x.call, x.max, append(then, channel.Resume{Sub: theSub})...)
	switch {
	case err != nil:
	case earlier != nil:
		x.leases.release(x.receipt)
	case answer.Type == channel.Shared:
		err = x.leases.checkRoom()
	}
	return answer, err
}

// collect waits until there are messages or cancel is closed, and then writes all
// that the channel has handed out. Of last values, that is the whole snapshot.
// A gap does not end the wait, or a program that overlooks it would poll without pause.
func (h *fetchResult) collect(cancel <-chan struct{}) {
	s := h.session
	if h.typ == channel.LastValue {
		h.copyUntil(channel.SnapshotEnd{Sub: theSub})
	}
	for h.count == 0 {
		it, ok := s.next(cancel)
		if !ok {
			break
		}
		h.add(it)
	}
	s.do(channel.Pause{Sub: theSub})
	h.copyUntil(channel.Paused{Sub: theSub})
}

func (h *fetchResult) copyUntil(last channel.Event) {
	for h.err == nil {
		it, ok := h.session.next(nil)
		if !ok || it.event == last {
			return
		}
		h.add(it)
	}
}

func (h *fetchResult) add(it item) {
	if g, ok := it.event.(channel.Gap); ok {
		h.tail.Gap = gap{h.tail.Gap.Dropped + g.Dropped, cmp.Or(h.tail.Gap.Deleted, g.Deleted)}
		h.unacked.gap = g.Mark
	}
	if it.event != nil {
		return
	}
	for _, m := range it.Messages.All() {
		h.count++
		if h.count > 1 {
			h.buf = append(h.buf, ',')
		}
		h.buf = append(h.buf, m.Body...)
		h.spill()
	}
	if h.typ == channel.LastValue { // which consumes nothing, and opens the window
		h.session.do(ack(message.Ranges{it.Range()}))
	} else {
		h.unacked.positions = h.unacked.positions.Add(it.Range())
	}
}

// finish completes the reply, and reports whether it has left.
func (h *fetchResult) finish() bool {
	text, _ := json.Marshal(h.tail) // strings and numbers always encode
	h.buf = append(append(append(h.buf, "],"...), text[1:]...), '\n')
	return h.flush()
}
