package callsign

import (
	"context"
	"time"

	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/feed"
	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/wire"
)

// A Bookmark is a message's place in a channel's log. Its String method gives a
// token that [ParseBookmark] reads. The zero Bookmark is none.
type Bookmark = message.Bookmark

// ParseBookmark reads a bookmark's token, or fails with [ErrBadBookmark].
func ParseBookmark(token string) (Bookmark, error) { return message.ParseBookmark(token) }

// A Message is one delivery. It stays valid for as long as the program keeps it,
// and may be passed to other goroutines.
type Message struct {
	// Body is the JSON object as it was published. It shares its memory with the
	// messages that arrived with it, so clone one that is kept for long.
	Body []byte

	sub  *Subscription
	meta feed.Meta
}

// Bookmark returns the message's place in the log, or the zero Bookmark on a
// channel without persistence.
func (m Message) Bookmark() Bookmark {
	if m.meta.Epoch == 0 {
		return Bookmark{}
	}
	return m.meta.Bookmark
}

// Time returns when the server took the message.
func (m Message) Time() time.Time { return time.UnixMicro(m.meta.Time) }

// Deliveries returns how often a shared durable has delivered the message, this
// time included. Nothing else counts deliveries, so elsewhere it is zero.
func (m Message) Deliveries() int { return int(m.meta.Deliveries) }

// Ack acknowledges the message. It does not block: a durable's acknowledgements are
// gathered for a millisecond, and are sent again after a reconnect. [Subscription.Sync]
// waits for them. It does nothing if the message is settled already or the
// subscription is over.
func (m Message) Ack() {
	if s := m.sub; s != nil {
		s.mu.Lock()
		s.feed.Ack(&m.meta)
		s.unlock()
	}
}

// Release gives a shared durable's message back, to be delivered again to any
// member. The delivery counts towards the durable's max_deliveries. It does not
// block, and fails only on other kinds of subscription.
func (m Message) Release() error {
	s := m.sub
	if s == nil || s.durableType != Shared {
		return fault.New(fault.BadRequest, "only a message of a shared durable can be released")
	}
	s.mu.Lock()
	defer s.unlock()
	s.feed.Release(&m.meta)
	return nil
}

// IsRequest reports whether the message was sent by [Client.Request].
func (m Message) IsRequest() bool { return m.meta.ReplyTo != message.Address{} }

// Reply answers a request with body, a JSON object. It blocks until the server has
// taken the reply, and succeeds even if the asker no longer waits.
func (m Message) Reply(ctx context.Context, body []byte) error {
	if !m.IsRequest() {
		return fault.New(fault.BadRequest, "the message is not a request")
	}
	if err := checkSize(body); err != nil {
		return err
	}
	frame := &wire.Reply{To: m.meta.ReplyTo, Body: body}
	_, err := m.sub.client.call(ctx, frame, &frame.Op)
	return err
}
