package monitor

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	pauseCheckEvery = time.Second
	shortestPause   = 3 * time.Second
	pausesKept      = 16
)

// A Pause is a time in which the process did not run, as when it was stopped by a signal
// or its machine was frozen. Its start and length are good to a second.
type Pause struct {
	Start  time.Time
	Length time.Duration
}

// End returns when the process ran again.
func (p Pause) End() time.Time { return p.Start.Add(p.Length) }

// pauseClock finds pauses by how late it is woken.
type pauseClock struct {
	mu      sync.Mutex
	lastRun time.Time // zero until it runs
	pauses  []Pause
}

func (c *pauseClock) run(ctx context.Context) {
	ticker := time.NewTicker(pauseCheckEvery)
	defer ticker.Stop()
	for {
		c.check()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (c *pauseClock) check() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if gap := now.Sub(c.lastRun); !c.lastRun.IsZero() && gap >= shortestPause {
		c.pauses = append(c.pauses[max(0, len(c.pauses)+1-pausesKept):], Pause{c.lastRun, gap})
	}
	c.lastRun = now
}

// Pauses returns the last few, oldest first.
func (m *Monitor) Pauses() []Pause {
	m.clock.check() // the caller may be the first to run after one
	m.clock.mu.Lock()
	defer m.clock.mu.Unlock()
	return slices.Clone(m.clock.pauses)
}
