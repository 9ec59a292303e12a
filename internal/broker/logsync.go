package broker

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/storage/txlog"
)

// syncDelay is how long a cluster's batch may be in a log before that is synced.
const syncDelay = 50 * time.Millisecond

// A logSyncer syncs the log of a cluster's node, which no commit waits for: a batch
// reaches the log only once a majority has synced it in the stream. The stream keeps it
// until a majority's logs have it, and they count only as far as they are synced.
type logSyncer struct {
	log     *txlog.Log
	commits *committer

	scheduled atomic.Bool
	mu        sync.Mutex // keeps synced from going back
	synced    atomic.Pointer[Tip]
}

// schedule has the log synced soon.
func (s *logSyncer) schedule() {
	if !s.scheduled.CompareAndSwap(false, true) {
		return
	}
	time.AfterFunc(syncDelay, func() {
		s.scheduled.Store(false)
		// A batch is in the log a moment before the committer notes it.
		if err := s.sync(); err == nil && s.synced.Load().Index < s.log.LastIndex() {
			s.schedule()
		}
	})
}

// sync returns once every batch that has been committed is durable. A failure stops the engine.
func (s *logSyncer) sync() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	tip := s.commits.tip.Load()
	if tip == nil || *tip == *s.synced.Load() {
		return nil
	}
	err := s.log.Sync()
	if err == nil {
		s.synced.Store(tip)
	} else if !errors.Is(err, txlog.ErrClosed) {
		s.commits.fail(err)
	}
	return err
}
