package callsign

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"
)

const (
	// A program whose lone calls begin less than quickCalls apart is lent the reading.
	quickCalls = time.Millisecond
	// leaseTime is how long for. The end of a connection, or a context that is cancelled,
	// can go unnoticed for that long.
	leaseTime = 10 * time.Millisecond
)

// A lease lets a caller read its own answer. Being handed it by the link's reader wakes
// another thread, which costs a fifth of a quick round trip.
//
// The reader lends while the client has nothing under way and no subscription. It is
// recalled by all that is sent but a borrower's own call.
type lease struct {
	reading sync.Mutex // held by whoever reads

	// These are guarded by the client's lock.
	lastCall time.Time
	wanted   bool
	until    time.Time // zero while nothing is lent
	recalled chan struct{}
	failure  error // that a borrower has met, and that ends the connection
}

// The methods below need the client's lock. lendReading and readOwnAnswer give it up meanwhile.

// lendReading is called by the reader between frames. It returns once that has the reading back.
func (l *link) lendReading() error {
	c, lease := l.client, &l.lease
	if !lease.wanted || len(c.subs)+len(c.calls)+c.outbox.Counts().Waiting > 0 {
		return nil
	}
	lease.wanted, lease.until = false, time.Now().Add(leaseTime)
	recalled := make(chan struct{})
	lease.recalled = recalled
	l.conn.SetReadDeadline(lease.until)
	lease.reading.Unlock()
	c.mu.Unlock()

	select {
	case <-recalled:
	case <-time.After(leaseTime):
	}
	lease.reading.Lock()
	l.conn.SetReadDeadline(time.Time{})

	c.mu.Lock()
	lease.until = time.Time{}
	return lease.failure
}

func (l *link) recallReader() {
	if lease := &l.lease; !lease.until.IsZero() {
		close(lease.recalled)
		lease.until = time.Time{}
	}
}

// readOwnAnswer follows the writing of a lone call. If the reading is lent, it reads until
// answered reports true, or the lease or the connection ends.
func (l *link) readOwnAnswer(ctx context.Context, answered func() bool) {
	lease, now := &l.lease, time.Now()
	lease.wanted, lease.lastCall = now.Sub(lease.lastCall) < quickCalls, now
	deadline, hasDeadline := ctx.Deadline()
	if !now.Before(lease.until) || hasDeadline && deadline.Before(lease.until) || !lease.reading.TryLock() {
		l.recallReader()
		return
	}
	defer lease.reading.Unlock()
	for !answered() {
		err := l.readFrame()
		if err == nil {
			continue
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			lease.failure = err
		}
		l.recallReader()
		return
	}
}
