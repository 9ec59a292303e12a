package outbox

import (
	"bytes"
	"iter"
	"slices"

	"github.com/callsign-mq/callsign/internal/fault"
)

// A Refusal stops the pipeline: the server refused the number Seq, and Unstored
// has been taken out of the outbox for the program to deal with.
type Refusal struct {
	Seq      uint64
	Err      fault.Error
	Unstored []Message
}

// all yields each waiting message, aliasing the outbox, and whether it is a repeat.
func (o *Outbox) all() iter.Seq2[Message, bool] {
	return func(yield func(Message, bool) bool) {
		for _, b := range o.batches {
			for i, e := range b.Block.All() {
				if !yield(Message{b.First + uint64(i), e.Body}, b.repeat) {
					return
				}
			}
		}
	}
}

// refill makes kept, which must not alias the outbox, all that it holds.
func (o *Outbox) refill(kept []Message) error {
	for _, b := range o.batches {
		o.release(b.slab)
	}
	o.counts.Resolved += uint64(o.counts.Waiting - len(kept))
	o.batches, o.sent, o.bytes, o.counts.Waiting = nil, 0, 0, 0
	for _, m := range kept {
		o.push(m.Seq, m.Body, m.Seq <= o.counts.LastSeq)
	}
	return o.save()
}

// Refuse takes out the message seq and marks the rest unsent, since the server
// has dropped them. Messages for which awaited is false have nobody to hear their
// outcome, so they are set aside for TakeRefusal. The file is up to date on
// return: were a later number stored first, a restart would take them for stored.
func (o *Outbox) Refuse(seq uint64, cause *fault.Error, awaited func(seq uint64) bool) error {
	o.sent = 0
	var kept, unstored []Message
	for m := range o.all() {
		m.Body = bytes.Clone(m.Body)
		if !awaited(m.Seq) {
			unstored = append(unstored, m)
		} else if m.Seq != seq {
			kept = append(kept, m)
		}
	}
	if len(unstored) == 0 {
		o.drop(seq)
		return nil
	}
	if o.refusal == nil {
		o.refusal = &Refusal{Seq: seq, Err: *cause}
	}
	o.refusal.Unstored = append(o.refusal.Unstored, unstored...)
	return o.refill(kept)
}

// Refused reports whether TakeRefusal has something to return.
func (o *Outbox) Refused() bool { return o.refusal != nil }

// TakeRefusal returns what Refuse has set aside, and forgets it.
func (o *Outbox) TakeRefusal() (*Refusal, error) {
	r := o.refusal
	o.refusal = nil
	return r, o.save()
}

// InDoubt returns copies of the waiting messages whose numbers another outbox
// has reached. Nothing can tell whether they were stored before it did.
func (o *Outbox) InDoubt(lastSeq, writer uint64) []Message {
	if writer == o.id {
		return nil
	}
	var doubtful []Message
	for m, repeat := range o.all() {
		if m.Seq > lastSeq {
			break
		}
		if !repeat {
			doubtful = append(doubtful, Message{m.Seq, bytes.Clone(m.Body)})
		}
	}
	return doubtful
}

// Renumber removes the messages with the rising numbers in discard, and moves
// the others above lastSeq, keeping their order.
func (o *Outbox) Renumber(lastSeq uint64, discard []uint64) error {
	var kept []Message
	for m := range o.all() {
		if _, found := slices.BinarySearch(discard, m.Seq); !found {
			lastSeq = max(lastSeq+1, m.Seq)
			kept = append(kept, Message{lastSeq, bytes.Clone(m.Body)})
		}
	}
	return o.refill(kept)
}

// Resume starts a new connection on which lastSeq is the name's highest number.
// Nothing may be in doubt.
func (o *Outbox) Resume(lastSeq uint64) {
	o.Settle(lastSeq, false)
	o.sent = 0
}
