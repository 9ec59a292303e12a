package callsign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/client/receiver"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// ackStage is the mode of a stage's subscription, in which only transactions acknowledge.
const ackStage = AckNone + 1

const (
	// A stage that must wait by itself does so as a shared durable does by default.
	firstStagePause   = 100 * time.Millisecond
	longestStagePause = time.Minute
	// fullPause is how long a stage waits when there is no room for its results.
	fullPause = time.Second
	// warnEvery keeps a stage that fails on every message from flooding the log.
	warnEvery = time.Second
)

// A Handler handles one message of a [Stage], and puts its results in tx.
//
// If it returns nil, the message is acknowledged and the results take effect, together and
// exactly once. If it returns an error, they are dropped, and the message is tried again
// after a back-off; see also [Reject] and [RetryAfter].
//
// It may be called again for a message on which it has succeeded, as after a crash or a
// reconnect. So whatever it does outside tx must be safe to repeat.
type Handler func(m Message, tx Tx) error

// A Stage consumes a durable and publishes results, exactly once.
type Stage struct {
	sub     *Subscription
	started atomic.Bool

	// These belong to Run.
	draft    draft
	pauses   backoff.ExponentialBackOff
	warnedAt time.Time
	failed   Bookmark // on a standard durable, the last message that failed
	failures uint32   // of that
}

// Stage attaches to a standard or shared durable as [Client.Subscribe] does. Call
// [Stage.Run] next, since messages start to arrive.
func (c *Client) Stage(ctx context.Context, opts ...SubscribeOption) (*Stage, error) {
	errNoQueue := fault.New(fault.BadRequest, "a stage needs a standard or shared durable")
	o := newSubscribeOptions(opts)
	switch {
	case c.oldServer.Load():
		return nil, tooOld("transactions")
	case o.call.Durable == "" || o.call.DurableType == LastValue || o.isView():
		return nil, errNoQueue
	case o.mode != AckAuto || o.expected != nil:
		return nil, fault.New(fault.BadRequest, "a stage acknowledges by itself, so it takes neither Acks nor Expect")
	}
	o.staged = true
	sub, err := c.subscribe(ctx, o)
	if err != nil {
		return nil, err
	}
	if sub.durableType == LastValue {
		return nil, errors.Join(errNoQueue, sub.Close(ctx))
	}
	pauses := backoff.ExponentialBackOff{InitialInterval: firstStagePause, MaxInterval: longestStagePause, Multiplier: 2}
	return &Stage{sub: sub, pauses: pauses}, nil
}

// Run calls handle for one message at a time, in order: all of them on a standard durable,
// and those of each key on a shared one. It does not wait for the server between messages.
// For more parallel work, run several stages on a shared durable.
//
// Run lasts through reconnects. It logs gaps and failures, and goes on. It returns nil once
// the client is closed, and otherwise the error of ctx or why the subscription has ended.
// Before that it commits what has been handled, and leaves the durable for good.
func (st *Stage) Run(ctx context.Context, handle Handler) error {
	if st.started.Swap(true) {
		return fault.New(fault.BadRequest, "a stage runs only once; make another for each goroutine")
	}
	s := st.sub
	defer s.Close(ctx) // what is not confirmed is delivered again
	for {
		event, err := s.next(ctx, false)
		switch {
		case event == receiver.Delivered:
			st.handle(ctx, handle)
		case event == receiver.GapFound:
			s.client.options.logger.Warn(err.Error(), "durable", s.durable)
		case err != nil || event == receiver.Over:
			return err
		default:
			select {
			case <-s.arrived:
			case <-ctx.Done():
			}
		}
		if s.refusal.Load() != nil {
			st.heed(ctx, s.refusal.Swap(nil))
		}
	}
}

// handle deals with the current message.
func (st *Stage) handle(ctx context.Context, handle Handler) {
	m := &st.sub.current
	if st.sub.durableType == Standard { // the server counts no tries there
		if st.failed != m.meta.Bookmark {
			st.failures = 0
		}
		m.meta.Deliveries = st.failures + 1
	}
	handlerErr := handle(*m, st.draft.begin())
	err := st.complete(cmp.Or(handlerErr, st.draft.end()))
	if err == nil {
		return
	}
	if ctx.Err() != nil { // being stopped is not the message's fault
		st.redeliver()
		return
	}
	st.warn("a stage's handler failed", "bookmark", m.Bookmark(), "error", err)
	v, _ := errors.AsType[*verdict](err)
	v = cmp.Or(v, new(verdict))
	switch {
	case v.rejected:
		_ = m.Reject(cmp.Or(v.reason, err).Error()) // it cannot fail on a stage's durable
	case st.sub.durableType == Shared:
		_ = m.release(wire.Release{HasDelay: v.hasDelay, Delay: v.delay, Reason: err.Error()}) // likewise
	default:
		st.backOff(ctx, v)
	}
}

// backOff waits with a standard durable's failed message, which nothing may overtake. It then
// asks the server for it again, since it may have been purged or have expired meanwhile.
func (st *Stage) backOff(ctx context.Context, v *verdict) {
	if st.failures == 0 {
		st.pauses.Reset()
	}
	st.failed, st.failures = st.sub.current.meta.Bookmark, st.failures+1
	wait := st.pauses.NextBackOff()
	if v.hasDelay {
		wait = v.delay
	}
	pause(ctx, wait, st.sub.done)
	st.redeliver()
}

func (st *Stage) redeliver() {
	s := st.sub
	s.lock()
	defer s.unlock()
	s.receiver.Redeliver(&s.current.meta)
}

// complete passes the handler's results on, unless it has failed, and returns why not.
func (st *Stage) complete(failure error) error {
	s := st.sub
	s.lock()
	defer s.unlock()
	if s.releaseFailed {
		s.releaseFailed, failure = false, cmp.Or[error](failure, errNotReleased)
	}
	if failure == nil {
		s.receiver.Complete(&s.current.meta, &st.draft.results)
	}
	return failure
}

var errNotReleased = errors.New("the handler tried to release the message")

// A stageRefusal is the server's refusal of a stage's results.
type stageRefusal struct {
	err   *fault.Error
	pause bool
}

func (st *Stage) heed(ctx context.Context, r *stageRefusal) {
	text := "the server refused a stage's results, so their messages come again"
	if r.err.Code == fault.Conflict {
		text = "a stage's results were dropped, as a message was no longer its own; a handler that outlasts ack_wait must call Working"
	}
	st.warn(text, "error", r.err)
	if r.pause {
		pause(ctx, fullPause, st.sub.done)
	}
}

func (st *Stage) warn(text string, args ...any) {
	if time.Since(st.warnedAt) >= warnEvery {
		st.warnedAt = time.Now()
		st.sub.client.options.logger.With("durable", st.sub.durable).Warn(text, args...)
	}
}

// committed takes the outcome of a stage's transaction. It needs the client's lock.
func (s *Subscription) committed(result *wire.Result) {
	s.update(func(r *receiver.Receiver) {
		if err, pause := r.Committed(result.Op, result.Err); err != nil {
			s.refusal.Store(&stageRefusal{err, pause})
		}
	})
}

// A verdict is a handler's error that says what is to become of the message.
type verdict struct {
	reason             error
	rejected, hasDelay bool
	delay              time.Duration
}

func (v *verdict) Error() string {
	what := "rejected"
	if !v.rejected {
		what = fmt.Sprint("to be retried after ", v.delay)
	}
	if v.reason == nil {
		return what
	}
	return fmt.Sprintf("%v (%s)", v.reason, what)
}

func (v *verdict) Unwrap() error { return v.reason }

// Reject returns an error by which a [Handler] has its message parked as a dead letter at
// once, with this reason. The message's key moves on.
func Reject(reason error) error { return &verdict{reason: reason, rejected: true} }

// RetryAfter returns an error by which a [Handler] has its message tried again after a
// delay, of up to 365 days, in place of the back-off. The reason may be nil.
func RetryAfter(delay time.Duration, reason error) error {
	return &verdict{reason: reason, hasDelay: true, delay: min(max(delay, 0), api.MaxRetryDelay)}
}
