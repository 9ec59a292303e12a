package callsign

import (
	"context"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/client/outbox"
	"github.com/callsign-mq/callsign/internal/client/receiver"
	"github.com/callsign-mq/callsign/internal/transport/wire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// maxDirectBytes is the most that a caller writes to the socket itself. An idle
// socket takes that much without blocking, which the caller's context could not end.
const maxDirectBytes = 16 << 10

// missedBeats is when a client that has other URLs gives a silent server up.
const missedBeats = 3

// A link is one connection of a Client. Its reader only ever queues, so a slow
// program cannot make it miss a heartbeat or an outcome. Writing falls to whoever
// holds the writing flag: a lone caller, or else the link's writer goroutine.
type link struct {
	client             *Client
	conn               *wsconn.Conn
	epoch              message.Epoch
	heartbeat, timeout time.Duration
	measured           receiver.Link
	password           string // or the token, at the logon
	wake               chan struct{}
	ended              chan struct{}

	// These are guarded by the client's lock.
	writing, awake   bool
	confirm, goodbye bool
	dirty            []*Subscription // that have something to tell the server
	calls            [][]byte        // unsent
	lastSub          uint32
	subs             map[uint32]*Subscription
	confirms         map[uint64][]*Subscription // whose acknowledgements a Sync covers
	commits          map[uint64]*Subscription   // the stage of each transaction

	// These belong to the holder of the writing flag.
	out         *wsconn.Writer
	encoder     wire.Codec
	publish     wire.Publish
	batches     []outbox.Batch
	saidGoodbye bool

	lease lease

	// These belong to whoever reads.
	decoder       wire.Codec
	published     wire.Published
	toldReceiving time.Time
}

func newLink(c *Client, a *attempt) *link {
	conn, w := a.conn, a.welcome
	return &link{
		client: c, conn: conn, epoch: w.Epoch, heartbeat: w.Heartbeat, timeout: w.Timeout, out: conn.NewWriter(),
		measured: a.measured, password: a.password, wake: make(chan struct{}, 1), ended: make(chan struct{}),
		subs: map[uint32]*Subscription{}, confirms: map[uint64][]*Subscription{}, commits: map[uint64]*Subscription{},
	}
}

// serve runs the connection and returns why it ended.
func (l *link) serve() error {
	c := l.client
	defer context.AfterFunc(c.stopping, l.conn.Abort)()
	var workers sync.WaitGroup
	var silence error
	workers.Go(l.writeLoop)
	if c.options.tokenSource != nil {
		workers.Go(func() { l.renewTokens(l.password) })
	}
	workers.Go(func() { silence = l.watch() })
	err := l.readLoop()
	l.conn.Abort()

	c.mu.Lock()
	c.link = nil
	for s := range c.subs {
		s.detach()
	}
	c.mu.Unlock()
	close(l.ended)
	workers.Wait()
	l.conn.Wait()
	if silence != nil {
		return silence
	}
	return err
}

// watch sends heartbeats, and breaks the connection if the server falls silent.
func (l *link) watch() error {
	if l.heartbeat <= 0 || l.timeout <= 0 {
		return nil
	}
	beat := wire.Append(nil, &wire.Heartbeat{})
	timeout := l.timeout
	if len(l.client.options.urls) > 1 {
		timeout = min(timeout, max(missedBeats*l.heartbeat, time.Second))
	}
	for left, pause := timeout, l.heartbeat; left > 0; left = timeout - l.conn.Silence() {
		select {
		case <-l.ended:
			return nil
		case <-time.After(min(left, pause)):
		}
		pause = l.conn.BeatIfQuiet(wsconn.Binary, beat, l.heartbeat)
	}
	l.conn.Abort()
	return fault.New(fault.Timeout, "nothing was heard from the server for %v", timeout)
}

func (l *link) writeLoop() {
	c := l.client
	for {
		select {
		case <-l.ended:
			return
		case <-l.wake:
		}
		c.mu.Lock()
		for !l.writing && l.due() {
			l.recallReader()
			l.write()
		}
		l.awake = false
		c.mu.Unlock()
	}
}

// The methods below need the client's lock.

func (l *link) due() bool {
	return l.client.link == l &&
		(l.confirm || len(l.dirty)+len(l.calls) > 0 || l.client.outbox.Due() || l.goodbye && !l.saidGoodbye)
}

func (l *link) wakeWriter() {
	if !l.awake && !l.writing && l.due() {
		l.awake = true
		l.wake <- struct{}{}
	}
}

// sendNow sends a call or message of size bytes that its caller will wait for. If
// nothing else is under way the caller writes it, which saves waking a goroutine, and
// may read until it is answered. The lock is given up meanwhile.
func (l *link) sendNow(ctx context.Context, size int, answered func() bool) {
	c := l.client
	lone := !l.writing && size <= maxDirectBytes && len(l.dirty) == 0 && c.outbox.Counts().Waiting+len(c.calls) == 1
	if lone {
		l.write()
	}
	l.wakeWriter()
	if lone {
		l.readOwnAnswer(ctx, answered)
	}
}

func (l *link) schedule(s *Subscription) {
	if s.dirtyOn != l {
		s.dirtyOn = l
		l.dirty = append(l.dirty, s)
	}
}

// write sends what is due, and gives up the lock while it does. The order matters:
// Confirm goes before the messages that it lets through, and a call goes after
// the messages and acknowledgements that the program made before it.
func (l *link) write() {
	c := l.client
	l.writing = true
	if l.confirm {
		l.confirm = false
		l.put(&wire.Confirm{})
	}
	l.putSubscriptions()
	calls := l.calls
	l.calls = nil
	if l.goodbye && !l.saidGoodbye {
		l.saidGoodbye = true
		calls = append(calls, wire.Append(nil, &wire.Goodbye{}))
	}
	l.batches = c.outbox.Take(l.batches[:0], len(calls) > 0)
	c.mu.Unlock()

	for _, b := range l.batches {
		l.publish = wire.Publish{First: b.First, Messages: b.Block}
		l.out.End(l.encoder.Append(l.out.Begin(wsconn.Binary, len(b.Block)+8), &l.publish))
		l.flush(wire.BatchBytes / 2)
	}
	l.publish.Messages = nil
	for _, frame := range calls {
		l.out.Append(wsconn.Binary, frame)
		l.flush(wire.BatchBytes / 2)
	}
	l.flush(0)

	c.mu.Lock()
	c.outbox.Return(l.batches)
	l.writing = false
}

func (l *link) putSubscriptions() {
	var unconfirmed []*Subscription
	for _, s := range l.dirty {
		s.dirtyOn = nil
		if s.collect(l) {
			unconfirmed = append(unconfirmed, s)
		}
	}
	clear(l.dirty)
	l.dirty = l.dirty[:0]
	if len(unconfirmed) > 0 {
		l.client.lastOp++
		l.confirms[l.client.lastOp] = unconfirmed
		l.put(&wire.Sync{Op: l.client.lastOp})
	}
}

func (l *link) put(f wire.Frame) { l.out.End(l.encoder.Append(l.out.Begin(wsconn.Binary, 0), f)) }

// flush writes if more than threshold bytes wait. After a failure the reader is
// given a moment, since the server's reason for closing may still be on its way.
func (l *link) flush(threshold int) {
	if l.out.Len() > threshold && l.out.Flush() != nil {
		time.AfterFunc(closeGrace, l.conn.Abort)
	}
}
