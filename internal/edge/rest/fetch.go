package rest

import (
	"cmp"
	"context"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A fetchResult is the messages that one request takes from a durable.
type fetchResult struct {
	output
	session  *session
	messages *messageWriter
	typ      api.DurableType
	unacked  receipt // what has been written
	count    int
	tail     fetched
}

// fetched is what follows the messages in a reply.
type fetched struct {
	Created bool   `json:"created,omitempty"` // this call made the durable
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

// fetch returns messages with a receipt, after acknowledging earlier ones.
func (x *exchange) fetch() *fault.Error {
	earlier, outdated, err := x.readReceipts(x.receipts)
	if err != nil {
		return err
	}
	from := source{x.name, x.call.Durable, x.call.Type}
	for _, r := range earlier {
		if r.source != from {
			return fault.New(fault.BadRequest, "the receipt is from a fetch with the name %q, durable %q and type %q", r.name, r.durable, r.typ)
		}
	}
	h, err := x.gather(from, earlier)
	if err != nil {
		return err
	}
	if outdated {
		h.tail.Warning = outdatedReceipt + ", so those that are not acknowledged come again"
	}
	if !h.unacked.empty() {
		h.tail.Receipt = h.unacked.String()
	}
	// The client must not be able to acknowledge before the lease is there.
	leased := h.unacked.shared && h.count > 0
	if leased {
		x.fetches.hold(&h.unacked, h.session)
	}
	sent := h.finish("],", h.tail)
	if !sent || !leased {
		h.session.close()
	}
	return nil
}

// minEFTLWait is the least that eFTL waits for a message. Its pollers rely on that not to spin.
const minEFTLWait = time.Second

// consume is eFTL's call. Its clients know no acknowledgement, so messages and gaps
// are settled once they are written. The response ends only after that, or the
// client's next call could get them again.
func (x *exchange) consume() *fault.Error {
	x.findType()
	x.timeout = max(x.timeout, minEFTLWait)
	h, err := x.gather(source{name: x.eftlName()}, nil)
	if err != nil {
		return err
	}
	defer h.session.close()
	h.tail.Created = false // that is what the call is for
	sent := h.finish("],", h.tail)
	if sent && !h.unacked.empty() && x.r.Context().Err() == nil {
		claim{receipt: &h.unacked, sub: theSub}.acknowledge(h.session)
		h.session.call(channel.Sync{}) // if it fails, they come again
	}
	return nil
}

// gather subscribes and writes the first part of the reply. After an error it
// has written nothing, and there is no session to close.
func (x *exchange) gather(from source, earlier []*receipt) (*fetchResult, *fault.Error) {
	s, err := x.openForDurable(from.name)
	if err != nil {
		return nil, err
	}
	var h *fetchResult
	answer, err := x.attach(s, earlier)
	if err == nil {
		h = x.newResult(s, from, answer)
		ctx, cancel := context.WithTimeout(x.r.Context(), x.timeout)
		defer cancel()
		if answer.Key != "" { // or a fetch that does not wait would find a backlog empty
			s.core.AwaitKeys(x.r.Context(), theSub)
		}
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

func (x *exchange) attach(s *session, earlier []*receipt) (channel.Subscribed, *fault.Error) {
	if err := s.checkEpochs(earlier); err != nil {
		return channel.Subscribed{}, err
	}
	x.acknowledgeAndResume(s, earlier)
	s.core.Commit()
	answer, err := s.awaitSubscribed()
	if err == nil && answer.Type == api.Shared {
		err = x.fetches.checkRoom()
	}
	return answer, err
}

func (x *exchange) acknowledgeAndResume(s *session, earlier []*receipt) {
	s.beginSubscription(channel.Subscribe{Call: x.call, Window: x.max})
	if len(earlier) > 0 {
		rewinds, subscribed := s.core.Rewinds(theSub)
		for _, r := range earlier {
			if subscribed && r.rewinds == rewinds {
				claim{r, theSub, x.fetches.lease(r)}.acknowledge(s)
			}
		}
		s.core.Do(channel.Sync{})
	}
	s.core.Do(channel.Resume{Sub: theSub})
}

func (x *exchange) newResult(s *session, from source, answer channel.Subscribed) *fetchResult {
	h := &fetchResult{output: output{w: x.w, buf: []byte(`{"messages":[`)}, session: s, typ: answer.Type, messages: x.messageWriter(s)}
	h.tail.Created, h.tail.Warning = answer.Created, answer.Warning
	h.unacked = receipt{source: from, epoch: s.welcome.Epoch, rewinds: answer.Rewinds}
	if answer.Type == api.Shared || answer.Type == api.Standard && x.envelope {
		h.unacked.fetch, h.unacked.shared, h.unacked.itemized = x.fetches.newID(), answer.Type == api.Shared, x.envelope
	}
	if h.unacked.itemized {
		h.messages.receipts = newReceiptPrefix(h.unacked.String())
	}
	return h
}

// collect waits until there are messages or cancel is closed, and then writes all
// that the channel has handed out. Of last values, that is the whole snapshot.
// A gap does not end the wait, or a program that overlooks it would poll without pause.
func (h *fetchResult) collect(cancel <-chan struct{}) {
	s := h.session
	if h.typ == api.LastValue {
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
	for position, m := range it.All() {
		h.count++
		if h.count > 1 {
			h.buf = append(h.buf, ',')
		}
		h.buf = h.messages.append(h.buf, &it.Delivery, position, m)
		h.spill()
	}
	if h.typ == api.LastValue { // which consumes nothing, and opens the window
		h.session.do(ack(message.Ranges{it.Range()}))
	} else {
		h.unacked.add(it.Range(), it.Deliveries)
	}
}
