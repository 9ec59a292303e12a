//go:build linux

package main

import "sync/atomic"

// confirms counts acknowledgements, so that one publisher can keep a window.
type confirms struct {
	n    atomic.Int64
	wake chan struct{}
}

func newConfirms() *confirms { return &confirms{wake: make(chan struct{}, 1)} }

func (c *confirms) count() int { return int(c.n.Load()) }

func (c *confirms) add(n int) {
	c.n.Add(int64(n))
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *confirms) wait(n int) {
	for c.count() < n {
		<-c.wake
	}
}
