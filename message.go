package callsign

import (
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/client/receiver"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// A Bookmark is a message's place in a channel's log. Its String method gives a
// token that [ParseBookmark] reads. The zero Bookmark is none. Its fields are unsigned integers:
//
//	Epoch    // identifies the log; a restore or a salvage starts a new one
//	Position // rises with each message, and compares only within one epoch
type Bookmark = message.Bookmark

// ParseBookmark reads a bookmark's token, or fails with [ErrBadBookmark].
func ParseBookmark(token string) (Bookmark, error) { return message.ParseBookmark(token) }

// A Message is one delivery. It stays valid for as long as the program keeps it,
// and may be passed to other goroutines.
type Message struct {
	// Body is as it was published: a JSON object, or with [Client.Send] any bytes. It shares
	// its memory with the messages that arrived with it, so clone one that is kept for long.
	Body []byte

	sub  *Subscription
	meta receiver.Meta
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
// time included. A [Stage] on a standard durable counts its own tries. Elsewhere it is zero.
func (m Message) Deliveries() int { return int(m.meta.Deliveries) }

// Ack acknowledges the message. It does not block: a durable's acknowledgements are
// gathered for a millisecond, and are sent again after a reconnect. [Subscription.Sync]
// waits for them. It does nothing if the message is settled already or the
// subscription is over, nor in a [Stage].
func (m Message) Ack() {
	if s := m.sub; s != nil && s.mode != ackStage {
		s.lock()
		s.receiver.Ack(&m.meta)
		s.unlock()
	}
}

// Release gives a shared durable's message back, to be delivered again to any member
// after the durable's back-off, which by default doubles from 100 ms to a minute.
// Other messages go on meanwhile. The delivery counts towards max_deliveries.
//
// It does not block. It fails on other kinds of subscription, and with [AckNone].
// [AckAuto] then leaves the message unacknowledged, so the next subscription to the
// standard durable or with the bookmark file gets it again.
func (m Message) Release() error { return m.release(wire.Release{}) }

// ReleaseAfter is [Message.Release] with a delay, from zero to 365 days, in place of
// the back-off. If the connection is lost before the server hears, the back-off applies.
func (m Message) ReleaseAfter(delay time.Duration) error {
	return m.release(wire.Release{HasDelay: true, Delay: delay})
}

func (m Message) release(how wire.Release) error {
	s := m.sub
	if s == nil {
		return errNotShared
	}
	s.lock()
	defer s.unlock()
	err := s.checkRelease(how.Delay)
	switch {
	case err == nil:
		how.Reason = shortened(how.Reason)
		s.receiver.Release(&m.meta, how)
	case m.meta == s.current.meta && s.keepsUnacknowledged():
		s.releaseFailed = true
	}
	return err
}

// Reject parks a message of a shared or standard durable as a dead letter at once, with the
// first 1 KiB of reason. Its key moves on. It does not block, and if the connection is lost
// before the server hears, the message comes again.
//
// It fails on other kinds of subscription, and with [AckNone].
func (m Message) Reject(reason string) error {
	s := m.sub
	switch {
	case s == nil || s.durableType != Shared && s.durableType != Standard || s.mode == AckNone:
		return fault.New(fault.BadRequest, "only an unacknowledged message of a shared or standard durable can be rejected")
	case s.client.oldServer.Load():
		return tooOld("rejecting a message")
	}
	s.lock()
	defer s.unlock()
	s.receiver.Reject(&m.meta, shortened(reason))
	return nil
}

func shortened(reason string) string {
	return strings.ToValidUTF8(reason[:min(len(reason), limit.ReasonBytes)], "")
}

// Working says that the program is still working on a shared durable's message, so that
// ack_wait starts again. A program that handles one message at a time gives back those that
// wait behind it. It does not block, and does nothing on other subscriptions.
func (m Message) Working() {
	if s := m.sub; s != nil && !s.client.oldServer.Load() {
		s.lock()
		s.receiver.Working(&m.meta)
		s.unlock()
	}
}

var errNotShared = fault.New(fault.BadRequest, "only a message of a shared durable can be released")

func (s *Subscription) checkRelease(delay time.Duration) error {
	switch {
	case s.durableType != Shared:
		return errNotShared
	case s.mode == AckNone:
		return fault.New(fault.BadRequest, "with AckNone a message is acknowledged before the program gets it, so it cannot be released")
	case delay < 0 || delay > api.MaxRetryDelay:
		return fault.New(fault.Limit, "a delay must be from 0 to %v, not %v", api.MaxRetryDelay, delay)
	}
	return nil
}

// keepsUnacknowledged reports whether a message that is never acknowledged comes again.
// Elsewhere it would only take up the window.
func (s *Subscription) keepsUnacknowledged() bool {
	return s.durableType == Standard || s.durableType == Shared || s.bookmarks != nil
}
