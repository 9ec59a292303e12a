package callsign

import (
	"context"
	"errors"
	"fmt"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/client/receiver"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// Request publishes body, a JSON object, with a return address and blocks until the first
// reply, which it returns as [Message.JSON] does. It fails at once with [ErrNoResponder]
// if no subscription matches. A responder may never answer, so give ctx a deadline.
func (c *Client) Request(ctx context.Context, body []byte) ([]byte, error) {
	reply, err := c.request(ctx, message.Entry{Body: body})
	return reply.JSON(), err
}

// SendRequest is [Client.Request] for a message as [Client.Send] takes it, but with no
// delay. The reply has its envelope and sender, and no time or bookmark.
func (c *Client) SendRequest(ctx context.Context, e Envelope, body []byte) (Message, error) {
	entry, err := new(encoder).entry(&e, body)
	if err != nil {
		return Message{}, err
	}
	return c.request(ctx, entry)
}

func (c *Client) request(ctx context.Context, e message.Entry) (Message, error) {
	if err := c.checkEntry(&e); err != nil {
		return Message{}, err
	}
	frame := &wire.Request{Body: e.Body, Envelope: e.Envelope}
	reply, err := c.call(ctx, frame, &frame.Op)
	if err != nil {
		return Message{}, err
	}
	return Message{Body: reply.Body, meta: receiver.ReplyMeta(reply.Envelope, reply.Sender)}, nil
}

// IsRequest reports whether the message's sender waits for a reply: it came from a request
// call, or has a response topic, as an MQTT 5 request does.
func (m Message) IsRequest() bool {
	e := m.entry()
	return m.sub != nil && (m.hasReturnAddress() || e.Open().ResponseTopic != "")
}

func (m *Message) hasReturnAddress() bool { return m.meta.ReplyTo != message.Address{} }

// Reply answers a request with body, a JSON object. It blocks until the server has
// taken the reply, and succeeds even if the asker no longer waits.
//
// If the request has a response topic, the reply is published under that, with the
// request's correlation data.
func (m Message) Reply(ctx context.Context, body []byte) error {
	if err := message.Validate(body); err != nil {
		return err
	}
	return m.SendReply(ctx, Envelope{}, body)
}

// SendReply is [Message.Reply] for a message as [Client.Send] takes it.
func (m Message) SendReply(ctx context.Context, e Envelope, body []byte) error {
	return m.reply(ctx, &e, body, false)
}

// ReplyAsync is [Message.Reply] that copies body and returns, so that one loop can answer
// many requests in each round trip. [Client.Close] waits for such replies, and reports those
// that may be lost. One that the server refuses is logged.
//
// It still waits while 256 replies are under way, for a reply of more than 16 KiB, and
// for one to a response topic.
func (m Message) ReplyAsync(ctx context.Context, body []byte) error {
	if err := message.Validate(body); err != nil {
		return err
	}
	return m.SendReplyAsync(ctx, Envelope{}, body)
}

// SendReplyAsync is [Message.ReplyAsync] for a message as [Client.Send] takes it.
func (m Message) SendReplyAsync(ctx context.Context, e Envelope, body []byte) error {
	return m.reply(ctx, &e, body, true)
}

// These bound the memory of replies that nobody waits for.
const maxAsyncReplies, maxAsyncReplyBytes = 256, 16 << 10

func (m *Message) reply(ctx context.Context, e *Envelope, body []byte, async bool) error {
	if !m.IsRequest() {
		return fault.New(fault.BadRequest, "the message is not a request")
	}
	c := m.sub.client
	if !m.hasReturnAddress() {
		request := m.Envelope()
		e.Topic, e.Correlation = request.ResponseTopic, request.Correlation
		// Unlike Send, a transaction takes none of the numbers that the program may be choosing.
		return c.Commit(ctx, func(tx Tx) error { return tx.Send(*e, body) })
	}
	entry, err := new(encoder).entry(e, body)
	if err == nil {
		err = c.checkEntry(&entry)
	}
	if err != nil {
		return err
	}
	frame := &wire.Reply{To: m.meta.ReplyTo, Body: entry.Body, Envelope: entry.Envelope}
	if async && len(entry.Body)+len(entry.Envelope) <= maxAsyncReplyBytes {
		return c.replyAsync(ctx, frame)
	}
	_, err = c.call(ctx, frame, &frame.Op)
	return err
}

func (c *Client) replyAsync(ctx context.Context, frame *wire.Reply) error {
	select {
	case c.asyncReplies <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	case <-c.done:
		return c.Err()
	}
	pending, err := c.beginCall(ctx, func(op uint64) (wire.Frame, error) {
		frame.Op = op
		return frame, nil
	}, false)
	if err != nil {
		<-c.asyncReplies
		return err
	}
	go func() {
		defer func() { <-c.asyncReplies }()
		switch _, err := c.awaitCall(context.Background(), pending); {
		case errors.Is(err, ErrUnknownOutcome):
			c.repliesInDoubt.Add(1)
		case err != nil:
			c.options.logger.Warn("a reply has failed", "cause", err)
		}
	}()
	return nil
}

// awaitAsyncReplies takes all their places, so that no more can follow.
func (c *Client) awaitAsyncReplies(ctx context.Context) error {
	for taken := range maxAsyncReplies {
		select {
		case c.asyncReplies <- struct{}{}:
			continue // even if ctx has ended
		default:
		}
		select {
		case c.asyncReplies <- struct{}{}:
		case <-ctx.Done():
			return fmt.Errorf("%w for %d replies: %w", ErrUnknownOutcome, maxAsyncReplies-taken, context.Cause(ctx))
		}
	}
	if n := c.repliesInDoubt.Load(); n > 0 {
		return fmt.Errorf("%w for %d replies: %w", ErrUnknownOutcome, n, c.Err())
	}
	return nil
}
