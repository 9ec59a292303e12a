package broker

import (
	"runtime"
	"sync/atomic"
)

const (
	// minCrowd is how many requests for a commit make a batch a crowd's.
	minCrowd = 3
	// maxYields keeps a steady flow of requests from putting a commit off.
	maxYields = 4
)

// A crowd notices that many connections each commit a little. A sync costs as much
// CPU time as several of them do, so they gain from sharing fewer.
type crowd struct {
	arrived atomic.Int32 // requests since the last gather
	dense   atomic.Bool
}

// join counts a request for a commit, and reports whether others are likely to follow.
func (c *crowd) join() bool {
	c.arrived.Add(1)
	return c.dense.Load()
}

// gather precedes a commit. In a crowd it lets the readers that can already run add
// to the batch. It never sleeps.
func (c *crowd) gather() {
	for range maxYields {
		before := c.arrived.Load()
		if !c.dense.Load() {
			break
		}
		if runtime.Gosched(); c.arrived.Load() == before {
			break
		}
	}
	if n := c.arrived.Swap(0); n > 0 {
		c.dense.Store(n >= minCrowd)
	}
}
