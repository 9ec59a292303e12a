package callsign

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A waiter is a publishing call that waits for its own outcome.
type waiter struct {
	seq       uint64
	duplicate bool
	outcome   chan error
}

var waiters = sync.Pool{New: func() any { return &waiter{outcome: make(chan error, 1)} }}

// Publish sends body, a JSON object, and blocks until the server has synced it to
// disk, through any reconnects. Calls from many goroutines share a sync.
//
// A nil error means stored, once. A [RefusedError] means not stored. An error that
// is [ErrUnknownOutcome] means that ctx ended or the client stopped first: do not
// publish the message again, because the client keeps trying as if it had been
// given to PublishAsync. After any other error the message was never sent.
//
// Every publishing call, Flush and Close may report a [LostError] about earlier messages.
func (c *Client) Publish(ctx context.Context, body []byte) error {
	_, err := c.publish(ctx, 0, &message.Entry{Body: body})
	return err
}

// PublishSeq is Publish with the program's own number for the message. Numbers
// start at 1 and must rise, with gaps if need be. One at or below the highest that
// is stored under the name is a duplicate and is not stored, so a retry or a
// repeated load is always safe.
//
// A number that this client has passed over, or had refused and then passed, is no
// duplicate and can no longer be stored: it fails with [ErrBadRequest]. Goroutines
// that take numbers from one counter overtake each other, so let them use Publish.
func (c *Client) PublishSeq(ctx context.Context, seq uint64, body []byte) (duplicate bool, err error) {
	if err := checkSeq(seq); err != nil {
		return false, err
	}
	return c.publish(ctx, seq, &message.Entry{Body: body})
}

// PublishAsync copies body to the outbox and returns. It blocks only while the
// outbox is full. Messages are stored in the order of the calls; [Client.Flush]
// waits for them. After an error, body has not been taken.
//
// If the server refuses a message, no later pipelined one is stored. The next
// PublishAsync, Flush or Close returns them all in a [RefusedError], and after
// that the pipeline takes messages again.
func (c *Client) PublishAsync(ctx context.Context, body []byte) error {
	return c.publishAsync(ctx, 0, &message.Entry{Body: body})
}

// PublishAsyncSeq is PublishAsync with the program's own number, as for
// [Client.PublishSeq]. [Client.Stats] counts the duplicates.
func (c *Client) PublishAsyncSeq(ctx context.Context, seq uint64, body []byte) error {
	if err := checkSeq(seq); err != nil {
		return err
	}
	return c.publishAsync(ctx, seq, &message.Entry{Body: body})
}

// Flush blocks until every message handed over before the call is on the server's
// disk. It fails with a [RefusedError] or a [LostError], or with [ErrUnknownOutcome]
// if ctx ends or the client stops first.
func (c *Client) Flush(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts, refused := c.outbox.Counts(), c.refused
	target := counts.Resolved + uint64(counts.Waiting)
	for {
		resolved := c.outbox.Counts().Resolved
		switch {
		case c.outbox.Refused():
			return c.takeRefusal()
		case c.lost != nil:
			return c.takeLoss()
		case c.refused != refused:
			return c.refused // another goroutine took it, but it may concern this one too
		case resolved >= target:
			return nil
		}
		err := c.Err()
		if err == nil {
			err = c.awaitChange(ctx)
		}
		if err != nil {
			return fmt.Errorf("%w for %d messages: %w", ErrUnknownOutcome, target-resolved, err)
		}
	}
}

// Stats says what has become of a client's messages.
type Stats struct {
	// Stored counts this client's messages that the server has, including those
	// whose acknowledgement was lost with a connection.
	Stored uint64
	// Duplicates counts the messages whose numbers were already stored.
	Duplicates uint64
	// Waiting counts the messages in the outbox.
	Waiting int
	// LastSeq is the highest number stored under the name, by any run.
	LastSeq uint64
}

// Stats returns the counts so far.
func (c *Client) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.outbox.Counts()
	return Stats{Stored: n.Stored, Duplicates: n.Duplicates, Waiting: n.Waiting, LastSeq: n.LastSeq}
}

// NextSeq returns the number after all that are stored under the name or waiting
// in the outbox. It is where a restarted program carries on.
func (c *Client) NextSeq() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outbox.NextSeq()
}

func checkSeq(seq uint64) error {
	if seq == 0 || seq > api.MaxNumber {
		return fault.New(fault.BadRequest, "a message's number must be from 1 to %d, not %d", uint64(api.MaxNumber), seq)
	}
	return nil
}

func checkSize(body []byte) error {
	if len(body) > limit.MessageBytes {
		return fault.New(fault.Limit, "the message has %d bytes; the limit is %d", len(body), limit.MessageBytes)
	}
	return nil
}

// checkEntry refuses a message that would cost the connection.
func (c *Client) checkEntry(e *message.Entry) error {
	if len(e.Envelope) > 0 && c.oldServer.Load() {
		return tooOld("envelopes, or bodies that are not JSON objects")
	}
	return checkSize(e.Body)
}

func unknownOutcome(seq uint64, why error) error {
	return fmt.Errorf("%w for message %d: %w", ErrUnknownOutcome, seq, why)
}

func (c *Client) publishAsync(ctx context.Context, seq uint64, e *message.Entry) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	seq, err := c.admit(ctx, seq, e, true)
	if err != nil {
		return err
	}
	if _, err := c.outbox.Add(seq, e); err != nil {
		return err
	}
	if c.link != nil {
		c.link.wakeWriter()
	}
	return nil
}

func (c *Client) publish(ctx context.Context, seq uint64, e *message.Entry) (duplicate bool, err error) {
	c.mu.Lock()
	seq, err = c.admit(ctx, seq, e, false)
	if err == nil {
		duplicate, err = c.outbox.Add(seq, e)
	}
	if err != nil {
		c.mu.Unlock()
		return false, err
	}
	w := waiters.Get().(*waiter)
	defer waiters.Put(w)
	w.seq, w.duplicate = seq, duplicate
	c.waiters = append(c.waiters, w)
	if c.link != nil {
		c.link.sendNow(ctx, len(e.Envelope)+len(e.Body), func() bool { return len(w.outcome) > 0 })
	}
	c.mu.Unlock()

	select {
	case err = <-w.outcome:
	case <-ctx.Done():
		if c.abandon(w) {
			return false, unknownOutcome(seq, ctx.Err())
		}
		err = <-w.outcome
	}
	return w.duplicate && err == nil, err
}

// abandon reports whether w was still waiting, and ends that.
func (c *Client) abandon(w *waiter) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	i, found := c.findWaiter(w.seq)
	found = found && c.waiters[i] == w
	if found {
		c.waiters = slices.Delete(c.waiters, i, i+1)
	}
	return found
}

// The methods below need the client's lock.

// admit waits until the outbox takes a message, and returns its number. Zero asks
// for the next. A number that does not rise waits for the outbox to empty.
func (c *Client) admit(ctx context.Context, given uint64, e *message.Entry, pipelined bool) (uint64, error) {
	if err := c.checkEntry(e); err != nil {
		return 0, err
	}
	for err := ctx.Err(); ; err = c.awaitChange(ctx) {
		seq := given
		if seq == 0 {
			seq = c.outbox.NextSeq()
		}
		switch {
		case err != nil:
			return 0, err
		case pipelined && c.outbox.Refused():
			return 0, c.takeRefusal()
		case c.lost != nil:
			return 0, c.takeLoss()
		case c.err != nil:
			return 0, c.stopReason()
		case seq > api.MaxNumber:
			return 0, checkSeq(seq)
		case c.outbox.Skipped(seq):
			return 0, fault.New(fault.BadRequest,
				"message %d was never stored, and cannot be now that this client has gone on to %d; numbers must rise", seq, c.outbox.Counts().LastSeq)
		case c.outbox.Admits(seq, e):
			return seq, nil
		}
	}
}

// stopReason returns why the client takes no new work.
func (c *Client) stopReason() error { return cmp.Or(c.Err(), c.err) }

// awaitChange gives up the lock until the outbox or the client's state changes.
func (c *Client) awaitChange(ctx context.Context) error {
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	changed := c.changed
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Client) broadcast() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}
