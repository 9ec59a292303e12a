package broker

import (
	"runtime"
	"sync/atomic"
)

const (
	// minConcurrentCommits is the number of requests for one commit from which sharing
	// an fsync is faster than each connection committing inline.
	minConcurrentCommits = 3
	// maxYields keeps a steady flow of requests from putting a commit off.
	maxYields = 4
)

// A commitCoalescer notices that many connections each commit a little. An fsync costs
// as much CPU time as several of them do, so they gain from sharing fewer.
type commitCoalescer struct {
	requests   atomic.Int32 // since the last gather
	concurrent atomic.Bool
}

// countRequest counts a request for a commit.
func (c *commitCoalescer) countRequest() { c.requests.Add(1) }

// expectsMore reports whether other requests are likely to follow at once.
func (c *commitCoalescer) expectsMore() bool { return c.concurrent.Load() }

// gather precedes a commit. While requests are concurrent, it lets the connections that
// can already run add to the batch. It never sleeps.
func (c *commitCoalescer) gather() {
	for range maxYields {
		before := c.requests.Load()
		if !c.expectsMore() {
			break
		}
		runtime.Gosched()
		if c.requests.Load() == before {
			break
		}
	}
	requests := c.requests.Swap(0)
	if requests > 0 {
		c.concurrent.Store(requests >= minConcurrentCommits)
	}
}
