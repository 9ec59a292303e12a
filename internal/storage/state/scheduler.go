package state

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// A serialScheduler lets Pebble run one compaction at a time, which compactionLimit
// relies on. Pebble's own scheduler wakes ten times a second for limits that never change
// here, in a goroutine that outlives a failed Open.
type serialScheduler struct {
	db pebble.DBForCompaction

	mu           sync.Mutex // taken after Pebble's own
	taken        bool       // a compaction has the turn, or Done is passing it on
	refused      bool       // TrySchedule has said no since Done last asked Pebble
	unregistered bool
	calls        sync.WaitGroup // into db
}

func (s *serialScheduler) Register(_ int, db pebble.DBForCompaction) { s.db = db }

func (s *serialScheduler) Unregister() {
	s.mu.Lock()
	s.unregistered = true
	s.mu.Unlock()
	s.calls.Wait()
}

// busy reports whether a compaction is running.
func (s *serialScheduler) busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken
}

// TrySchedule gives out the turn if it is free. Pebble does not ask again after a refusal.
func (s *serialScheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken || s.unregistered {
		s.refused = true
		return false, nil
	}
	s.taken = true
	return true, s
}

// Done passes the turn to a compaction that waits, or else frees it.
func (s *serialScheduler) Done() {
	for first := true; s.beginOffer(first); first = false {
		accepted := s.db.Schedule(s)
		s.calls.Done()
		if accepted {
			return
		}
	}
}

// beginOffer reports whether Done should offer Pebble the turn. If not, it frees it.
func (s *serialScheduler) beginOffer(first bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unregistered || !first && !s.refused {
		s.taken = false
		return false
	}
	s.refused = false
	s.calls.Add(1)
	return true
}

func (*serialScheduler) UpdateGetAllowedWithoutPermission()                {}
func (*serialScheduler) Started()                                          {}
func (*serialScheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*serialScheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
