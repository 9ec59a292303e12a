package budget

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/fault"
)

// A Grant is memory for one item, until Release. A nil Grant is empty.
type Grant struct {
	bytes int
	peer  Peer
	cause *fault.Error // of an eviction
	queue *queue
	given chan struct{}
	stall Stall // belongs to the queue's check
}

// Bytes returns the size that was asked for.
func (g *Grant) Bytes() int {
	if g == nil {
		return 0
	}
	return g.bytes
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
	q.serve()
}

// A queue gives out a part of the budget in the order of asking.
type queue struct {
	size int

	mu       sync.Mutex
	used     int
	holders  map[*Grant]bool
	waiting  []*Grant
	checking bool // a check is due or under way
}

func (q *queue) wait(ctx context.Context, g *Grant) (*Grant, error) {
	g.queue, g.given = q, make(chan struct{})
	q.mu.Lock()
	q.waiting = append(q.waiting, g)
	q.serve()
	if len(q.waiting) > 0 && !q.checking {
		q.checking = true
		time.AfterFunc(checkEvery, q.check)
	}
	q.mu.Unlock()
	select {
	case <-g.given:
		return g, nil
	case <-ctx.Done():
		g.Release()
		return nil, ctx.Err()
	}
}

// serve gives what fits to those at the front. An item that is larger than the queue's
// whole part gets it alone. The caller holds mu.
func (q *queue) serve() {
	for len(q.waiting) > 0 && (q.used == 0 || q.used+q.waiting[0].bytes <= q.size) {
		g := q.waiting[0]
		q.waiting[0], q.waiting = nil, q.waiting[1:]
		if q.holders == nil {
			q.holders = map[*Grant]bool{}
		}
		q.holders[g] = true
		q.used += g.bytes
		close(g.given)
	}
}

// check evicts the holders that have stalled, for as long as anyone waits.
func (q *queue) check() {
	q.mu.Lock()
	holders := slices.Collect(maps.Keys(q.holders))
	needed := len(q.waiting) > 0
	q.checking = needed
	q.mu.Unlock()
	if !needed {
		return
	}
	for _, g := range holders {
		if g.stall.Observe(g.peer.Flow()) >= Patience {
			g.peer.Evict(g.cause)
		}
	}
	time.AfterFunc(checkEvery, q.check)
}
