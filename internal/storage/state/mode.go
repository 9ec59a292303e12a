package state

import (
	"fmt"
	"time"
)

// A mode is how far Pebble is open. Open for writing, it takes a third of a megabyte, several
// goroutines and several syncs to get there. So a store opens it only as far as a call needs, and
// closes it once it is unused.
type mode uint8

const (
	modeClosed mode = iota
	modeReading
	modeWriting
)

// unusedFor is how long Pebble stays open without a call, at least. It follows what opening costs.
var unusedFor = [...]time.Duration{modeReading: time.Second, modeWriting: 10 * time.Second}

// enter opens Pebble as far as needed, and keeps it so until leave. For reading, db is nil if
// nothing has ever been saved. A user must not enter again before it leaves.
func (s *Store) enter(needed mode) error {
	s.usersMu.Lock()
	defer s.usersMu.Unlock()
	if err := s.require(needed); err != nil {
		return err
	}
	s.users.Add(1)
	s.userCount.Add(1)
	return nil
}

func (s *Store) leave() {
	s.userCount.Add(-1)
	s.users.Done()
}

// require is the first half of enter. The caller holds usersMu.
func (s *Store) require(needed mode) error {
	s.used = true
	if s.mode < needed && s.fs.err() == nil && (s.exists || needed == modeWriting) {
		s.users.Wait()
		if err := s.raiseMode(needed); err != nil {
			s.fs.fail(err)
		}
	}
	return s.fs.err()
}

func (s *Store) raiseMode(needed mode) error {
	// Look before writing: Pebble deletes the files that its manifest does not list, which
	// after damage are the newest.
	if s.mode == modeClosed && s.exists {
		if err := s.openChecked(s.savedCount.Load()); err != nil {
			return err
		}
	}
	if needed == modeReading {
		return nil
	}
	s.closePebble()
	if err := s.openPebble(modeWriting); err != nil {
		return err
	}
	for snapshot := range s.snapshots { // until now nothing could change beneath them
		snapshot.pin()
	}
	return nil
}

// openChecked opens Pebble for reading, and makes sure that it has a number of checkpoints.
func (s *Store) openChecked(saves uint64) error {
	if err := s.openPebble(modeReading); err != nil {
		return err
	}
	found, err := s.readOwnStamp()
	if err == nil && found.saves < saves {
		err = s.explain(fmt.Errorf("it ends at checkpoint %d of %d", found.saves, saves))
	}
	return err
}

// closePebble may be called while there are no users.
func (s *Store) closePebble() {
	if s.db != nil {
		s.interrupt()
		_ = s.db.Close() // it objects to open snapshots, and failStopFS has any I/O error
	}
	s.db, s.scheduler, s.mode = nil, nil, modeClosed // the scheduler would keep all of Pebble in memory
}

// closeIfUnused closes Pebble unless it has been used since the last call, or is still needed.
func (s *Store) closeIfUnused() {
	s.usersMu.Lock()
	defer s.usersMu.Unlock()
	if s.mode == modeClosed || s.fs.err() != nil {
		return
	}
	needed := s.used || s.userCount.Load() > 0 || s.scheduler.busy() || s.mode == modeWriting && len(s.snapshots) > 0
	s.used = false
	if needed {
		s.unusedTimer.Reset(unusedFor[s.mode])
		return
	}
	levels, _ := s.db.SSTables() // as in levels
	s.closePebble()
	s.usage.Store(sizesOf(levels))
	s.resized.Store(false)
}

// IsOpenForWriting reports whether a Save would be spared opening Pebble.
func (s *Store) IsOpenForWriting() bool {
	s.usersMu.Lock()
	defer s.usersMu.Unlock()
	return s.mode == modeWriting
}
