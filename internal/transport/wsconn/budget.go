package wsconn

import (
	"context"
	"time"

	"github.com/gobwas/ws"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A share is what a reader has of the server's budget. Its buffers are covered by the
// allowance, by a loan while there is memory to spare, or else by a grant for the
// message that it is reading.
type share struct {
	budget *budget.Budget // nil: no bound but the read limit
	loan   budget.Loan
	grant  *budget.Grant
	used   int // of the grant
}

// borrow tries to cover buffers of this size without a grant.
func (s *share) borrow(bytes int) bool {
	if s.budget == nil {
		return true
	}
	if bytes <= budget.Allowance {
		bytes = 0
	}
	return s.loan.Resize(&s.budget.ReadAhead, bytes)
}

// borrowUpTo covers the largest buffer that it can, up to size, and returns its size.
func (s *share) borrowUpTo(size int) int {
	for size = bufferBytes(size); !s.borrow(size); {
		size = bufferBytes(size / 4)
	}
	return size
}

func (s *share) release() {
	s.borrow(0)
	s.grant.Release()
	s.grant = nil
}

// SetBudget makes Read keep to a budget, and so wait while that has no room for a large
// message. The wait counts neither as Silence nor against the read deadline. If the peer
// then stalls while others wait, Read fails with a *fault.Error.
//
// Call it before the first Read, and EndReading after the last.
func (c *Conn) SetBudget(b *budget.Budget) {
	c.in.share.budget = b
	if c.records != nil {
		c.records.share.budget, c.records.mostBytes = b, maxReadBytes
	}
}

// Budget returns what SetBudget was given, or nil.
func (c *Conn) Budget() *budget.Budget { return c.in.share.budget }

// EndReading gives up the input's memory. Every later Read fails.
func (c *Conn) EndReading() {
	r := &c.in
	if r.err == nil {
		r.err = ErrClosed
	}
	r.buf, r.next, r.joined = nil, 0, nil
	r.share.release()
	if c.records != nil {
		c.records.share.release()
	}
}

// useGrant returns once a grant covers so many bytes of the memory that it takes to finish
// the message that is being read, of which the next frame has frameBytes.
func (c *Conn) useGrant(bytes, frameBytes int, fragmented bool) error {
	s := &c.in.share
	if s.grant != nil && bytes == s.used {
		return nil
	}
	whole := bufferBytes(frameBytes)
	if fragmented { // the size is unknown, and each fragment is copied
		whole = bufferBytes(c.in.limit+ws.MaxHeaderSize) + bufferBytes(c.in.limit)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c.mu.Lock()
	c.endWait = cancel
	c.mu.Unlock()
	if c.closing.Load() {
		return ErrClosed
	}

	began := time.Now()
	var err error
	if s.grant == nil {
		s.grant, err = s.budget.Input(ctx, whole, inflow{c})
	}
	if err != nil || s.grant.Use(ctx, bytes) != nil {
		return ErrClosed
	}
	s.used = bytes
	s.borrow(0)
	c.in.silentSince = 0

	c.mu.Lock()
	deadline := c.readDeadline
	c.endWait = nil
	c.mu.Unlock()
	if deadline != nil && c.evicted.Load() == nil {
		c.SetReadDeadline(deadline.Add(time.Since(began)))
	}
	return nil
}

// inflow is a connection's input, as a budget.Peer.
type inflow struct{ *Conn }

func (c inflow) Flow() budget.Flow {
	return budget.Flow{Bytes: c.bytesRead.Load(), Blocked: c.Reading()}
}

func (c inflow) Evict(cause *fault.Error) {
	c.evicted.Store(cause)
	c.SetReadDeadline(time.Unix(1, 0))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notifyWatcher()
}

// Reading reports whether Read is waiting for the peer.
func (c *Conn) Reading() bool { return c.waitingAt.Load() != 0 }

// Outflow says how the peer is getting on with what is written to it.
func (c *Conn) Outflow() budget.Flow {
	return budget.Outflow(Socket(c.transport), c.bytesWritten.Load(), c.writing.Load())
}
