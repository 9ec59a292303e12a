package broker

import (
	"context"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

const (
	freezeCheckEvery = time.Second
	shortestFreeze   = 3 * time.Second
)

// A freezeClock finds freezes, to within a second, by how late it is woken.
type freezeClock struct {
	mu      sync.Mutex
	lastRun time.Time // zero unless WatchForFreezes runs
	last    channel.Freeze
}

// WatchForFreezes keeps LastFreeze up to date until ctx ends.
func (b *Broker) WatchForFreezes(ctx context.Context) {
	b.freezes.setLastRun(time.Now())
	defer b.freezes.setLastRun(time.Time{})
	ticker := time.NewTicker(freezeCheckEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			b.LastFreeze()
		case <-ctx.Done():
			return
		}
	}
}

func (c *freezeClock) setLastRun(t time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastRun = t
}

// LastFreeze returns the zero value if there has been none. It looks at the clock itself,
// since its caller may be the first to run after one.
func (b *Broker) LastFreeze() channel.Freeze {
	c := &b.freezes
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastRun.IsZero() {
		return c.last
	}
	now := time.Now()
	if gap := now.Sub(c.lastRun); gap >= shortestFreeze {
		c.last = channel.Freeze{End: now, Length: gap}
		b.logger.Warn("the server did not run for a while; clients may have timed out", "duration", gap.Round(time.Second))
	}
	c.lastRun = now
	return c.last
}
