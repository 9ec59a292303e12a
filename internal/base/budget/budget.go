// Package budget bounds the memory that a server spends on bytes in flight: requests
// that are being read, answers that wait, and deliveries that are being written.
//
// A connection may always hold an Allowance in each direction, so small requests and
// deliveries never touch the budget. More comes in two ways:
//
//   - A Loan is for what is only quicker with more memory, such as reading ahead. It
//     is given or refused at once, and nobody waits for it to be returned.
//   - A Grant is for one item that cannot be handled in less. It is waited for, and
//     covers the whole item, so that whoever has it can finish.
//
// There is no deadlock because the holder of a Grant for output waits only for its
// peer, and the holder of one for input only for its peer, the disk or output. A peer
// that keeps others waiting loses its place if it has sent little, and is else evicted.
package budget

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// Allowance is what a connection may hold in each direction without asking.
	Allowance = 16 << 10
	// Bytes is the size of a server's budget.
	Bytes = 2*aheadBytes + unreadBytes + asideBytes + smallInBytes + mediumInBytes + largeInBytes + smallOutBytes + largeOutBytes

	aheadBytes  = 16 << 20
	unreadBytes = 32 << 20
	asideBytes  = 32 << 20

	// Items queue by size, so that none waits behind much larger ones.
	smallItemBytes  = 256 << 10
	mediumItemBytes = 9 << 20
	smallInBytes    = 8 << 20
	mediumInBytes   = 24 << 20
	largeInBytes    = 56 << 20
	smallOutBytes   = 8 << 20
	largeOutBytes   = 32 << 20

	// logReaders is how many connections may read a log at once, each into a buffer
	// that can hold a message.
	logReaders = 16
)

// A Budget is shared by all of a server's connections.
type Budget struct {
	// ReadAhead and WriteAhead let a busy connection move much in one system call.
	ReadAhead, WriteAhead Pool
	// Unread lets a client ask for more before it has read its answers.
	Unread Pool

	aside                                          Pool // for the beginnings of requests that have lost their place
	smallIn, mediumIn, largeIn, smallOut, largeOut queue
	logReads                                       chan struct{}
}

// New returns a budget of Bytes.
func New() *Budget {
	b := &Budget{logReads: make(chan struct{}, logReaders)}
	b.ReadAhead.free.Store(aheadBytes)
	b.WriteAhead.free.Store(aheadBytes)
	b.Unread.free.Store(unreadBytes)
	b.aside.free.Store(asideBytes)
	for q, size := range map[*queue]int{
		&b.smallIn: smallInBytes, &b.mediumIn: mediumInBytes, &b.largeIn: largeInBytes,
		&b.smallOut: smallOutBytes, &b.largeOut: largeOutBytes,
	} {
		q.size = size
	}
	return b
}

// AllowForLoss gives stalled peers more time whenever losesPackets reports that the
// system may be dropping packets. Call it before the budget is used.
func (b *Budget) AllowForLoss(losesPackets func() bool) {
	for _, q := range []*queue{&b.smallIn, &b.mediumIn, &b.largeIn, &b.smallOut, &b.largeOut} {
		q.losesPackets = losesPackets
	}
}

// Input waits for memory for a request that is being read from peer. It fails only
// if ctx ends. The caller must hold no other Grant.
func (b *Budget) Input(ctx context.Context, bytes int, peer Peer) (*Grant, error) {
	q := &b.largeIn
	switch {
	case bytes <= smallItemBytes:
		q = &b.smallIn
	case bytes <= mediumItemBytes:
		q = &b.mediumIn
	}
	return q.wait(ctx, &Grant{
		bytes: bytes, used: bytes, peer: peer, stall: Stall{least: int64(bytes / inputPeriods)}, cause: errSlowSender, aside: &b.aside,
	})
}

// NextBuffer returns the size of the buffer for more of a request, of which so many
// bytes have arrived. It grows in steps, since only a small one can be set aside.
func NextBuffer(arrived, whole int) int {
	size := smallItemBytes
	for size <= arrived {
		size *= 4
	}
	if 2*size > whole {
		return whole
	}
	return size
}

// Output waits for memory for something that is to be written to peer. It fails only
// if ctx ends. While it holds the Grant, the caller must wait for no other.
//
// The peer must first take what its socket already holds. So most clients that have
// stopped reading never get a Grant, and need not be evicted.
func (b *Budget) Output(ctx context.Context, bytes int, peer Peer) (*Grant, error) {
	before := peer.Flow()
	err := Await(ctx, func() bool {
		now := peer.Flow()
		return now.Unsent == 0 || now.Bytes-before.Bytes >= int64(before.Unsent)
	})
	if err != nil {
		return nil, err
	}
	q := &b.largeOut
	if bytes <= smallItemBytes {
		q = &b.smallOut
	}
	return q.wait(ctx, &Grant{bytes: bytes, peer: peer, cause: ErrStalledReader})
}

// BeginLogRead waits for a turn to read a log, which lasts until EndLogRead. Its
// holder must not wait for a peer.
func (b *Budget) BeginLogRead() { b.logReads <- struct{}{} }

// EndLogRead ends the turn.
func (b *Budget) EndLogRead() { <-b.logReads }

// Await polls until done reports true or ctx ends. It is for what a peer does, of
// which the system gives no notice.
func Await(ctx context.Context, done func() bool) error {
	for pause := time.Millisecond; !done(); pause = min(pause+pause/2, checkEvery) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// A Pool is the part of a budget from which Loans of one kind come.
type Pool struct{ free atomic.Int64 }

// Has reports whether a Loan of this size could be had now.
func (p *Pool) Has(bytes int) bool { return p.free.Load() >= int64(bytes) }

// A Loan is the bytes that its owner has from a Pool, which must always be the same.
type Loan int

// Resize makes the loan this large, and reports false if the pool cannot cover that.
// Shrinking always succeeds.
func (l *Loan) Resize(p *Pool, bytes int) bool {
	more := int64(bytes - int(*l))
	for more != 0 {
		free := p.free.Load()
		if more > 0 && more > free {
			return false
		}
		if p.free.CompareAndSwap(free, free-more) {
			break
		}
	}
	*l = Loan(bytes)
	return true
}

// Overdraw is Resize for memory that is already in use. It reports whether the pool
// is now overdrawn, in which case the owner must stop whatever makes the loan grow.
func (l *Loan) Overdraw(p *Pool, bytes int) bool {
	more := int64(bytes - int(*l))
	*l = Loan(bytes)
	return more != 0 && p.free.Add(-more) < 0
}
