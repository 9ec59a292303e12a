package callsign

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/client/bookmarkfile"
	"github.com/callsign-mq/callsign/internal/client/receiver"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

var errSubscriptionClosed = fault.New(fault.Closed, "the subscription has been closed")

// A Subscription is a stream of messages that lasts through reconnects. One loop at
// a time may read it; all else is safe for concurrent use.
type Subscription struct {
	client   *Client
	mode     AckMode
	accepted chan struct{} // closed once durable and durableType are set
	done     chan struct{} // closed once err and closeErr are set
	arrived  chan struct{} // wakes the loop

	durable     string
	durableType DurableType
	refusal     atomic.Pointer[stageRefusal] // that a stage has not heard of

	// These are guarded by the client's lock. The id stays through reconnects, so a
	// transaction can be sent again as it is.
	id      uint32
	dirtyOn *link

	mu        sync.Mutex // guards the rest; take it with lock
	receiver  *receiver.Receiver
	run       receiver.Run
	bookmarks *bookmarkfile.File // nil without one, and after the end
	keyField  string             // of the durable that the present connection has
	view      *viewRows          // nil without a where
	timer     *time.Timer
	scheduled receiver.Urgency // what has been done about the receiver's urgency
	attaches  int
	ended     bool
	err       error // why it ended, unless the program asked for that
	closeErr  error // what Close returns
	// releaseFailed keeps AckAuto from acknowledging the current message.
	releaseFailed bool

	// These belong to the loop, which claims them by setting reading.
	reading      bool
	current      Message // the last that was handed over; whoever ends a run updates it
	inRun        bool    // a run began after current
	snapshotDone bool
}

func newSubscription(c *Client, o subscribeOptions, bookmarks *bookmarkfile.File) *Subscription {
	s := &Subscription{
		client: c, mode: o.mode, bookmarks: bookmarks, view: newViewRows(&o),
		accepted: make(chan struct{}), done: make(chan struct{}), arrived: make(chan struct{}, 1),
	}
	var store receiver.Store
	if bookmarks != nil {
		store = s.bookmarks
	}
	s.receiver = receiver.New(o.call, store, time.Now)
	if o.staged {
		s.mode = ackStage
		s.receiver.Stage()
	}
	if o.expected != nil {
		s.receiver.Expect(*o.expected)
	}
	return s
}

// Durable returns the full name and the type of the durable, or empty strings if
// the subscription has none.
func (s *Subscription) Durable() (name string, t DurableType) { return s.durable, s.durableType }

// Buffered returns how many messages have arrived that the loop has not had yet.
// A program that works in batches finishes one when this is zero.
func (s *Subscription) Buffered() int {
	s.lock()
	defer s.mu.Unlock()
	return s.receiver.Buffered()
}

// AckAll acknowledges every message that the loop has handed over so far. Like
// [Message.Ack], it does not block.
func (s *Subscription) AckAll() {
	s.lock()
	defer s.unlock()
	s.receiver.AckAll()
}

// Sync blocks until the acknowledgements made so far are on the server's disk, and
// in the bookmark file's if there is one. Those messages then never come again.
func (s *Subscription) Sync(ctx context.Context) error {
	for again := true; again; {
		s.flush()
		before, resuming := s.attachState()
		frame := new(wire.Sync)
		if _, err := s.client.call(ctx, frame, &frame.Op); err != nil {
			return err
		}
		after, _ := s.attachState() // on a new connection, a Sync overtakes acknowledgements
		again = resuming || after != before
	}
	select {
	case <-s.done:
		return s.closeErr
	default:
		return s.syncBookmarks()
	}
}

func (s *Subscription) attachState() (attaches int, resuming bool) {
	s.lock()
	defer s.mu.Unlock()
	return s.attaches, s.receiver.Resuming() && !s.ended
}

// Close ends the subscription and its loop, and keeps the durable. Messages that are
// not acknowledged by now come again. It blocks until the acknowledgements are on
// the server's disk, or else until ctx has ended and a second has passed.
func (s *Subscription) Close(ctx context.Context) error {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	s.leave(false)
	return s.awaitEnd(ctx)
}

// Unsubscribe ends the subscription, and deletes the durable with all that it holds.
// A static durable is emptied but stays. The subscription only leaves, and the durable
// keeps its messages, if the user may not delete it ([ErrForbidden]) or other members
// are attached ([ErrInUse]).
func (s *Subscription) Unsubscribe(ctx context.Context) error {
	if !s.leave(true) {
		return s.reason()
	}
	return s.awaitEnd(ctx)
}

// leave starts to end the subscription, and reports whether this call did so.
func (s *Subscription) leave(deleting bool) bool {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	s.lock()
	open := !s.receiver.Leaving()
	if open {
		s.receiver.Leave(deleting)
	}
	over := !s.receiver.Attached() && !s.receiver.AwaitsConfirmation()
	s.mu.Unlock()
	if over {
		s.end(nil)
	} else {
		s.schedule()
	}
	s.wakeLoop()
	return open
}

func (s *Subscription) awaitEnd(ctx context.Context) error {
	select {
	case <-s.done:
		return s.closeErr
	case <-ctx.Done():
		return fmt.Errorf("the server has not confirmed the end of the subscription: %w", context.Cause(ctx))
	}
}

func (s *Subscription) reason() error {
	s.lock()
	defer s.mu.Unlock()
	return cmp.Or[error](s.err, errSubscriptionClosed)
}

func (s *Subscription) wasAccepted() bool {
	select {
	case <-s.accepted:
		return true
	default:
		return false
	}
}

func (s *Subscription) syncBookmarks() error {
	s.lock()
	defer s.mu.Unlock()
	if s.bookmarks == nil {
		return nil
	}
	return s.bookmarks.Sync()
}

func (s *Subscription) wakeLoop() {
	select {
	case s.arrived <- struct{}{}:
	default:
	}
}
