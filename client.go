package callsign

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/client/outbox"
)

// closeGrace is how long closing may take even with a context that has ended,
// which is how a program that was interrupted usually closes.
const closeGrace = time.Second

var errClientClosed = fault.New(fault.Closed, "the client has been closed")

// A Client is one program's connection to one channel, across any number of
// reconnects. It is safe for concurrent use.
type Client struct {
	options options
	token   uint64 // tells this run of the program from others with the name

	// These belong to Connect, and then to run.
	welcomed      bool
	renaming      bool // the next logon asks for a new assigned name
	urlIndex      int
	logonPatience time.Duration // see logonTurn
	notified      chan struct{} // closed when the last OnConnection call has returned

	oldServer atomic.Bool // the last Welcome had no revision

	asyncReplies   chan struct{} // has an element for each that is under way
	repliesInDoubt atomic.Int64  // those that were under way when the client stopped

	stopping context.Context // its cause is why the client stops
	stop     context.CancelCauseFunc
	done     chan struct{}
	fileErr  error // from closing the outbox file; set before done is closed

	// mu guards the rest. It is taken before any Subscription's lock, and is never
	// held while waiting for the network.
	mu      sync.Mutex
	name    string // changed only by Connect and run, which may read it without the lock
	err     error  // why the client takes no new work
	link    *link  // nil while disconnected
	outbox  *outbox.Outbox
	waiters []*waiter     // of waiting publishes, by rising number
	changed chan struct{} // if not nil, closed when the outbox next changes
	refused *RefusedError // the last that was reported for the pipeline
	lost    *LostError    // that no call has reported yet
	epoch   message.Epoch // of the last connection
	lastOp  uint64
	calls   map[uint64]*call
	lastSub uint32
	subs    map[*Subscription]struct{}
	stages  map[*Subscription]struct{} // those of subs that are staged
}

// Connect logs on to a channel, such as "ws://127.0.0.1:8585/channel". Give
// several URLs, separated by commas, to fail over between them. The context
// bounds only this call.
//
// If another process of the same user holds the name, this one takes it over and
// the other stops with [ErrTakenOver].
func Connect(ctx context.Context, urls string, opts ...Option) (*Client, error) {
	o, err := newOptions(urls, opts)
	if err != nil {
		return nil, err
	}
	c := &Client{
		options: o, token: randomID(), name: o.name, done: make(chan struct{}), asyncReplies: make(chan struct{}, maxAsyncReplies),
		outbox: outbox.New(randomID(), o.outboxBytes),
		calls:  map[uint64]*call{}, subs: map[*Subscription]struct{}{}, stages: map[*Subscription]struct{}{},
	}
	if o.outboxFile != "" {
		owner := outbox.Owner{Name: o.name, Channel: o.channel}
		c.outbox, err = outbox.Open(o.outboxFile, owner, randomID(), o.outboxBytes)
		if err != nil {
			return nil, err
		}
	}
	l, err := c.connect(ctx, o.wait)
	if err != nil {
		return nil, errors.Join(err, c.outbox.Close())
	}
	c.stopping, c.stop = context.WithCancelCause(context.Background())
	go c.run(l)
	return c, nil
}

func randomID() uint64 { return max(rand.Uint64(), 1) }

// Name returns the name that the client logged on with or was assigned. An assigned name
// changes only if the server has lost it, and the client had no use for it.
func (c *Client) Name() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.name
}

// Done is closed once the client has stopped for good; Err then says why.
func (c *Client) Done() <-chan struct{} { return c.done }

// Err returns nil until Done is closed, and then the reason: [ErrClosed] after
// Close, or a cause that reconnecting cannot cure, such as [ErrTakenOver].
func (c *Client) Err() error {
	select {
	case <-c.done:
		return context.Cause(c.stopping)
	default:
		return nil
	}
}

// Close waits for the outcome of every message and for every acknowledgement to
// reach the server's disk, closes the subscriptions and disconnects. Durables stay.
//
// If there is something to wait for, it waits through reconnects until ctx ends,
// but for at least a second. It fails as [Client.Flush] and [Subscription.Close]
// do. Either way the client has stopped and its files are unlocked on return.
func (c *Client) Close(ctx context.Context) error {
	c.mu.Lock()
	if errors.Is(c.err, errClientClosed) {
		c.mu.Unlock()
		<-c.done
		return nil
	}
	c.err = errClientClosed
	c.broadcast()
	subs := slices.Collect(maps.Keys(c.subs))
	c.mu.Unlock()

	ctx, cancel := withGrace(ctx)
	defer cancel()
	for _, s := range subs {
		s.leave(false)
	}
	errs := []error{c.Flush(ctx), c.awaitAsyncReplies(ctx)}
	for _, s := range subs {
		errs = append(errs, s.awaitEnd(ctx))
	}
	c.sayGoodbye()
	c.stop(errClientClosed)
	<-c.done
	return errors.Join(append(errs, c.fileErr)...)
}

// sayGoodbye lets the server record that the client left on purpose.
func (c *Client) sayGoodbye() {
	c.mu.Lock()
	l := c.link
	if l != nil {
		l.goodbye = true
		l.wakeWriter()
	}
	c.mu.Unlock()
	if l != nil {
		select {
		case <-l.ended:
		case <-time.After(closeGrace):
		}
	}
}

// withGrace returns a context that ends with ctx, but not within closeGrace.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graceful, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	go func() {
		select {
		case <-time.After(closeGrace):
		case <-graceful.Done():
		}
		select {
		case <-ctx.Done():
			cancel(ctx.Err())
		case <-graceful.Done():
		}
	}()
	return graceful, func() { cancel(nil) }
}

// finish tells everyone who waits that the client has stopped.
func (c *Client) finish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	why := context.Cause(c.stopping)
	if c.err == nil {
		c.err = why
	}
	for s := range c.subs {
		s.end(why)
	}
	c.failWaiters(func(seq uint64) error { return unknownOutcome(seq, why) })
	c.fileErr = c.outbox.Close()
	close(c.done)
	c.broadcast()
}
