package callsign

import (
	"context"
	"fmt"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// A call is a frame that waits for a Result. It is sent again after a reconnect
// with the same number, by which the server makes it take effect once.
type call struct {
	op     uint64
	frame  []byte
	done   chan struct{}
	result *wire.Result // in memory of its own; nil if the call was given up
}

func (p *call) outcome() (*wire.Result, error) {
	if p.result == nil {
		return nil, fmt.Errorf("%w: the server's data was restored or replaced", ErrUnknownOutcome)
	}
	return p.result, cause(p.result.Err)
}

// call numbers frame through op, which points into it, and waits for its result.
func (c *Client) call(ctx context.Context, frame wire.Frame, op *uint64) (*wire.Result, error) {
	return c.callWith(ctx, func(number uint64) (wire.Frame, error) {
		*op = number
		return frame, nil
	})
}

// callWith is call for a frame that is made under the client's lock.
func (c *Client) callWith(ctx context.Context, frameFor func(op uint64) (wire.Frame, error)) (*wire.Result, error) {
	pending, err := c.beginCall(ctx, frameFor, true)
	if err != nil {
		return nil, err
	}
	return c.awaitCall(ctx, pending)
}

// beginCall sends a call on its way. One whose caller is about to wait may be written at once.
func (c *Client) beginCall(ctx context.Context, frameFor func(op uint64) (wire.Frame, error), callerWaits bool) (*call, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return nil, c.stopReason()
	}
	c.lastOp++
	op := c.lastOp
	frame, err := frameFor(op)
	if err != nil {
		return nil, err
	}
	c.scheduleStages()
	pending := &call{op: op, frame: wire.Append(nil, frame), done: make(chan struct{})}
	c.calls[op] = pending
	if l := c.link; l != nil {
		l.calls = append(l.calls, pending.frame)
		if callerWaits {
			l.sendNow(ctx, len(pending.frame), func() bool { return c.calls[op] == nil })
		}
		l.wakeWriter()
	}
	return pending, nil
}

func (c *Client) awaitCall(ctx context.Context, pending *call) (*wire.Result, error) {
	var why error
	select {
	case <-pending.done:
		return pending.outcome()
	case <-ctx.Done():
		why = ctx.Err()
	case <-c.done:
		why = c.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls[pending.op] == nil {
		return pending.outcome()
	}
	delete(c.calls, pending.op)
	return nil, fmt.Errorf("%w: %w", ErrUnknownOutcome, why)
}

// scheduleStages has the stages' finished results sent before a call, so that a handler
// reads in a map what the earlier ones have set. It needs the client's lock.
func (c *Client) scheduleStages() {
	for s := range c.stages {
		s.lock()
		unsent := s.receiver.HasUnsentResults()
		s.mu.Unlock()
		if unsent {
			s.schedule()
		}
	}
}

// failTransactions gives up the transactions that await an answer, as in a new epoch their
// positions may mean other messages. It needs the client's lock.
func (c *Client) failTransactions() {
	for op, pending := range c.calls {
		if wire.TypeOf(pending.frame) == wire.TypeTransaction {
			delete(c.calls, op)
			close(pending.done)
		}
	}
}

// Unsubscribe deletes a durable and all that it holds, without attaching to it.
// Give the name and type that a subscribe call would; the type may be empty.
func (c *Client) Unsubscribe(ctx context.Context, durable string, t DurableType) error {
	if err := checkLengths(bounded{"durable name", durable, limit.NameBytes}, bounded{"type", string(t), limit.NameBytes}); err != nil {
		return err
	}
	frame := &wire.Unsubscribe{Durable: durable, DurableType: t}
	_, err := c.call(ctx, frame, &frame.Op)
	return err
}

// A bounded is an argument with its limit. The server would refuse a longer one
// too, but one that overfills a frame would cost the connection.
type bounded struct {
	what, text string
	maxBytes   int
}

func checkLengths(args ...bounded) error {
	for _, a := range args {
		if len(a.text) > a.maxBytes {
			return fault.New(fault.Limit, "the %s has %d bytes; the limit is %d", a.what, len(a.text), a.maxBytes)
		}
	}
	return nil
}
