package budget

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A Grant is memory for one item, until Release. A nil Grant is empty.
type Grant struct {
	bytes int
	peer  Peer
	cause *fault.Error // of an eviction
	queue *queue
	aside *Pool // nil for output

	// The queue's mu guards these.
	given chan struct{}
	stall Stall
	used  int  // as told by Use
	loan  Loan // covers that, once it has lost its place
}

// Bytes returns the size that was asked for.
func (g *Grant) Bytes() int {
	if g == nil {
		return 0
	}
	return g.bytes
}

// Use says that the holder of a Grant for input needs only so many bytes until it calls
// again. If it stalls meanwhile, the rest may go to others, and then a call for more waits
// at the front of the queue. It fails only if ctx ends.
func (g *Grant) Use(ctx context.Context, bytes int) error {
	q := g.queue
	q.mu.Lock()
	if q.holders[g] || bytes <= int(g.loan) {
		g.used = bytes
		q.mu.Unlock()
		return nil
	}
	g.used, q.waiting = bytes, slices.Insert(q.waiting, 0, g)
	return q.await(ctx, g)
}

// Release gives the memory back. Calling it again does nothing.
func (g *Grant) Release() {
	if g == nil {
		return
	}
	q := g.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.holders[g] {
		delete(q.holders, g)
		q.used -= g.bytes
	} else {
		q.waiting = slices.DeleteFunc(q.waiting, func(other *Grant) bool { return other == g })
	}
	g.loan.Resize(g.aside, 0)
	q.serve()
}

// A queue gives out a part of the budget in the order of asking. While holders stall,
// those that have waited longest are likely to stall too, so every second place goes to
// the newest waiter. Then neither the oldest nor the newest waits behind all the others.
type queue struct {
	size         int
	losesPackets func() bool // may be nil
	lastLoss     time.Time   // belongs to check

	mu       sync.Mutex
	used     int
	holders  map[*Grant]bool
	waiting  []*Grant
	checking bool // a check is due or under way

	lastStall  time.Time // when a holder last lost its place or was evicted
	newestNext bool      // the last place went to the oldest waiter
}

func (q *queue) wait(ctx context.Context, g *Grant) (*Grant, error) {
	g.queue = q
	q.mu.Lock()
	q.waiting = append(q.waiting, g)
	if err := q.await(ctx, g); err != nil {
		return nil, err
	}
	return g, nil
}

// await follows the addition of g to those that wait, and unlocks mu.
func (q *queue) await(ctx context.Context, g *Grant) error {
	given := make(chan struct{})
	g.given = given
	q.serve()
	if len(q.waiting) > 0 && !q.checking {
		q.checking = true
		time.AfterFunc(checkEvery, q.check)
	}
	q.mu.Unlock()
	select {
	case <-given:
		return nil
	case <-ctx.Done():
		g.Release()
		return ctx.Err()
	}
}

// serve gives what fits to those whose turn it is. An item that is larger than the queue's
// whole part gets it alone. The caller holds mu.
func (q *queue) serve() {
	for len(q.waiting) > 0 {
		next := 0
		if q.newestNext && time.Since(q.lastStall) < Patience {
			next = len(q.waiting) - 1
		}
		g := q.waiting[next]
		if q.used > 0 && q.used+g.bytes > q.size {
			return
		}
		q.waiting, q.newestNext = slices.Delete(q.waiting, next, next+1), next == 0
		if q.holders == nil {
			q.holders = map[*Grant]bool{}
		}
		q.holders[g] = true
		q.used += g.bytes
		g.loan.Resize(g.aside, 0)
		g.stall = Stall{least: g.stall.least}
		close(g.given)
	}
}

// check deals with the holders that have stalled, for as long as anyone waits.
func (q *queue) check() {
	q.mu.Lock()
	holders := slices.Collect(maps.Keys(q.holders))
	needed := len(q.waiting) > 0
	q.checking = needed
	q.mu.Unlock()
	if !needed {
		return
	}
	if q.losesPackets != nil && q.losesPackets() {
		q.lastLoss = time.Now()
	}
	for _, g := range holders {
		if !q.review(g, g.peer.Flow()) {
			g.peer.Evict(g.cause)
		}
	}
	time.AfterFunc(checkEvery, q.check)
}

// review takes the place of a holder that has stalled, if it can, and reports whether
// the holder may keep its connection.
func (q *queue) review(g *Grant, flow Flow) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.holders[g] {
		return true
	}
	stalled := g.stall.Observe(flow)
	canWait := g.aside != nil && g.used < g.bytes && g.used <= mostAsideBytes
	if stalled < asideAfter || !canWait || !g.loan.Resize(g.aside, g.used) {
		mayBeLoss := !flow.NoRoom && time.Since(q.lastLoss) < lossPatience
		if stalled < Patience || mayBeLoss && stalled < lossPatience {
			return true
		}
		q.lastStall = time.Now()
		return false
	}
	q.lastStall = time.Now()
	delete(q.holders, g)
	q.used -= g.bytes
	q.serve()
	return true
}
