package cluster

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// largeUploadBytes is the size from which the owner reads only a few bodies at a time.
	largeUploadBytes = 4 << 20
	maxLargeUploads  = 64
	// uploadStall is how long an upload waits for a turn while none ends.
	uploadStall = 5 * time.Second
)

// An uploadQueue has large uploads wait here rather than at the owner, where each would
// hold a link's buffers on both nodes.
type uploadQueue struct {
	turns chan struct{}
	stall time.Duration
	ended atomic.Uint64
}

func newUploadQueue(turns int, stall time.Duration) *uploadQueue {
	return &uploadQueue{turns: make(chan struct{}, turns), stall: stall}
}

// await waits for a turn for as long as other uploads end. If none does, their clients
// may have stopped sending. Only the owner can tell, so the upload goes on without a turn.
func (q *uploadQueue) await(ctx context.Context) (done func()) {
	for {
		before := q.ended.Load()
		select {
		case q.turns <- struct{}{}:
			return func() {
				q.ended.Add(1)
				<-q.turns
			}
		case <-ctx.Done():
			return func() {}
		case <-time.After(q.stall):
			if q.ended.Load() == before {
				return func() {}
			}
		}
	}
}
