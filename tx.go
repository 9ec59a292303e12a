package callsign

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/client/receiver"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

const (
	// maxTxBytes holds the largest message, and leaves a frame room for the acknowledgements.
	maxTxBytes = limit.MessageBytes + limit.EnvelopeBytes
	// maxCommitted is how many messages one Commit may acknowledge.
	maxCommitted = limit.TransactionItems
	// changeOverhead is more than a change to a map takes in a frame besides its texts.
	changeOverhead = 10
)

// A Tx gathers the messages and the changes to maps of one transaction: up to 10,000, of
// 1.25 MiB in all. Its calls copy their arguments, do not block, and are safe for concurrent
// use until the function that was given the Tx returns. If one fails, so does the transaction.
type Tx struct {
	draft *draft
	turn  uint64
}

// A draft is what a Tx has gathered. A stage uses one for all its messages in turn.
type draft struct {
	mu      sync.Mutex
	turn    uint64
	results receiver.Results
	err     error
	encoder encoder
}

// begin empties the draft. The caller has ended the last turn.
func (d *draft) begin() Tx {
	clear(d.results.Changes)
	d.results, d.err = receiver.Results{Messages: d.results.Messages[:0], Changes: d.results.Changes[:0]}, nil
	return Tx{d, d.turn}
}

// end takes the draft back from its Tx, and returns the first error of that.
func (d *draft) end() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.turn++
	return d.err
}

// add runs a call of tx, which returns the bytes that it has added.
func (tx Tx) add(call func(*draft) (int, error)) error {
	d := tx.draft
	if d == nil {
		return errTxOver
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.turn != tx.turn {
		return errTxOver
	}
	if d.err != nil {
		return d.err
	}
	var size int
	size, d.err = call(d)
	r := &d.results
	r.Items, r.Bytes = r.Items+1, r.Bytes+size
	if d.err == nil && (r.Items > limit.TransactionItems || r.Bytes > maxTxBytes) {
		d.err = fault.New(fault.Limit, "a transaction may have %d messages and changes, of %d bytes in all", limit.TransactionItems, maxTxBytes)
	}
	return d.err
}

var errTxOver = fault.New(fault.BadRequest, "a Tx can be used only until the function that was given it returns")

func (d *draft) append(e message.Entry) int {
	before := len(d.results.Messages)
	d.results.Messages = d.results.Messages.AppendEntry(e)
	return len(d.results.Messages) - before
}

// Publish adds a message that is a JSON object.
func (tx Tx) Publish(body []byte) error {
	return tx.add(func(d *draft) (int, error) {
		if err := message.Validate(body); err != nil {
			return 0, err
		}
		return d.append(message.Entry{Body: body}), nil
	})
}

// Send adds a message as [Client.Send] takes it.
func (tx Tx) Send(e Envelope, body []byte) error {
	return tx.add(func(d *draft) (int, error) {
		entry, err := d.encoder.entry(&e, body)
		if err != nil {
			return 0, err
		}
		return d.append(entry), nil
	})
}

// Set gives a key of a map a value, which is a JSON object.
func (tx Tx) Set(mapName, key string, value []byte) error {
	return tx.change(wire.MapChange{Verb: api.MapSet, Map: mapName, Key: key, Value: bytes.Clone(value)})
}

// Remove deletes a key of a map, if it is there.
func (tx Tx) Remove(mapName, key string) error {
	return tx.change(wire.MapChange{Verb: api.MapRemove, Map: mapName, Key: key})
}

func (tx Tx) change(c wire.MapChange) error {
	return tx.add(func(d *draft) (int, error) {
		err := checkMapKey(c.Map, c.Key)
		if err == nil && c.Verb == api.MapSet {
			err = cause(message.Validate(c.Value))
		}
		d.results.Changes = append(d.results.Changes, c)
		return changeOverhead + len(c.Map) + len(c.Key) + len(c.Value), err
	})
}

// Commit acknowledges messages, and does what build puts in its Tx, as one step: all or
// nothing, and once through any reconnects. It blocks until that is on the server's disk.
// If build fails, nothing is sent. Use a [Stage] unless several goroutines do the work, or
// one result comes from several messages.
//
// There may be no messages, or up to 10,000 from this client's standard and shared
// durables. Their subscriptions must have [AckClient].
//
// With [ErrConflict], one of them has been settled or has gone to another member. The
// others have then been given back, so drop them all. After [ErrUnknownOutcome] it is safe
// to commit the same messages again. After any other error the program still holds them.
func (c *Client) Commit(ctx context.Context, build func(Tx) error, messages ...Message) error {
	if c.oldServer.Load() {
		return tooOld("transactions")
	}
	if err := c.checkCommitted(messages); err != nil {
		return err
	}
	var d draft
	buildErr := build(d.begin())
	if err := cmp.Or(buildErr, d.end()); err != nil {
		return err
	}
	frame := &wire.Transaction{Messages: d.results.Messages, Changes: d.results.Changes}
	_, err := c.callWith(ctx, func(op uint64) (wire.Frame, error) {
		var err error
		frame.Op = op
		frame.Acks, err = acksOf(messages)
		return frame, err
	})
	conflict := errors.Is(err, ErrConflict)
	for i := 0; i < len(messages) && (err == nil || conflict); i++ {
		s := messages[i].sub
		s.lock()
		s.receiver.Transacted(&messages[i].meta, conflict)
		s.unlock()
	}
	return err
}

func (c *Client) checkCommitted(messages []Message) error {
	if len(messages) > maxCommitted {
		return fault.New(fault.Limit, "a transaction may acknowledge %d messages, not %d", maxCommitted, len(messages))
	}
	for _, m := range messages {
		switch s := m.sub; {
		case s == nil || s.client != c || s.durableType != Standard && s.durableType != Shared:
			return fault.New(fault.BadRequest, "a transaction acknowledges only messages of this client's standard and shared durables")
		case s.mode != AckClient:
			return fault.New(fault.BadRequest, "Commit needs a subscription with AckClient, or a message whose transaction failed would be acknowledged anyway")
		}
	}
	return nil
}

// acksOf needs the client's lock.
func acksOf(messages []Message) (acks []wire.TransactionAck, _ error) {
	for _, m := range messages {
		s := m.sub
		s.lock()
		held := s.receiver.Holds(&m.meta) && !s.receiver.Leaving()
		s.mu.Unlock()
		if !held {
			return nil, fault.New(fault.Conflict, "the message at %s has been settled, or its subscription has ended", m.Bookmark())
		}
		i := slices.IndexFunc(acks, func(a wire.TransactionAck) bool { return a.Sub == s.id })
		if i < 0 {
			i, acks = len(acks), append(acks, wire.TransactionAck{Sub: s.id})
		}
		acks[i].Positions = acks[i].Positions.AddOne(m.meta.Position)
	}
	return acks, nil
}
