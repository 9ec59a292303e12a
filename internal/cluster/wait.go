package cluster

import (
	"context"
	"sync"
	"time"
)

// A signal wakes all who wait for it.
type signal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// next returns a channel that the next raise closes. Call it before looking at what may change.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// await returns at the news, after a time, or when ctx ends.
func await(ctx context.Context, news <-chan struct{}, longest time.Duration) {
	select {
	case <-ctx.Done():
	case <-news:
	case <-time.After(longest):
	}
}

func awaitNews(ctx context.Context, news <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-news:
	}
}

func pause(ctx context.Context, d time.Duration) { await(ctx, nil, d) }

// A conditionTimer measures for how long something has been so.
type conditionTimer struct{ since time.Time }

func (s *conditionTimer) heldFor(so bool) time.Duration {
	if !so {
		s.since = time.Time{}
		return 0
	}
	if s.since.IsZero() {
		s.since = time.Now()
	}
	return time.Since(s.since)
}
