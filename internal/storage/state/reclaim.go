package state

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/storage/disk"
)

const (
	// reclaimBytes of the bottom level are compacted by one Reclaim.
	reclaimBytes = 64 << 20
	// Replaced values are worth a compaction once 1/replacedShare of the store's size,
	// and at least minReplacedBytes, have been written since the last.
	replacedShare    = 8
	minReplacedBytes = 256 << 10
	// retryEvery is how often a compaction that had no room is tried with nothing changed.
	retryEvery = time.Minute
)

// staleness says where tables may hold values that have been deleted or replaced.
type staleness struct {
	span          // has yet to be compacted
	written int64 // since span last covered every key
	failed  attempt
}

// An attempt is a compaction that had no room. A deletion clears it.
type attempt struct {
	at   time.Time
	room int64
}

func (s *staleness) noteDeletion(first, last []byte) {
	s.include(first, last)
	s.failed = attempt{}
}

// A span is the keys from first to last. The zero span has none.
type span struct{ first, last []byte }

func (s *span) include(first, last []byte) {
	if s.first == nil || bytes.Compare(first, s.first) < 0 {
		s.first = bytes.Clone(first)
	}
	if bytes.Compare(last, s.last) > 0 {
		s.last = bytes.Clone(last)
	}
}

// suspectUpperLevels stands in for what the last run knew: any table above the
// bottom level may delete or replace what is below it.
func (s *Store) suspectUpperLevels() {
	if levels := s.levels(); levels != nil {
		for _, table := range slices.Concat(levels[:len(levels)-1]...) {
			s.stale.include(table.Smallest.UserKey, table.Largest.UserKey)
		}
	}
}

// Reclaim frees space that deleted values take and, if asked, replaced ones. Pebble
// does that by itself only as more is written, which a full disk prevents. A large
// store takes several calls; each reports whether it found something to do.
func (s *Store) Reclaim(replaced bool) (worked bool, err error) {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	if replaced && s.stale.written >= max(s.Bytes()/replacedShare, minReplacedBytes) {
		s.suspectUpperLevels()
		s.stale.written = 0
	}
	if s.stale.first == nil {
		return false, nil
	}
	this, last := attempt{time.Now(), s.fs.limit.room()}, s.stale.failed
	if this.at.Sub(last.at) < retryEvery && this.room <= last.room+limitStepBytes {
		return false, nil
	}
	end, rest := s.nextPiece()
	err = s.compact(s.stale.first, end)
	if errors.Is(err, context.Canceled) {
		// One of Pebble's own compactions had no room. This one may need less.
		err = s.compact(s.stale.first, end)
	}
	if s.fs.err() == nil && (errors.Is(err, ErrNoRoom) || errors.Is(err, context.Canceled)) {
		s.stale.failed = this
		return true, ErrNoRoom
	}
	err = s.explain(err)
	if err == nil {
		s.stale.span, s.stale.failed = rest, attempt{}
	}
	return true, err
}

// compact moves the keys from first to last to the bottom level.
func (s *Store) compact(first, last []byte) error {
	if err := s.enter(modeWriting); err != nil {
		return err
	}
	defer s.leave()
	before, _ := s.enteredTables()
	if err := s.db.Compact(s.running, first, last, false); err != nil {
		return err
	}
	return s.awaitDeletion(before)
}

// awaitDeletion waits until Pebble, which does so in the background, has deleted
// those of some tables that it no longer uses.
func (s *Store) awaitDeletion(tables []string) error {
	used, _ := s.enteredTables()
	slices.Sort(used)
	for _, name := range tables {
		for _, inUse := slices.BinarySearch(used, name); !inUse; {
			found, err := disk.Exists(s.fs, s.fs.PathJoin(s.dir, name))
			if err != nil {
				return err
			}
			if !found {
				break
			}
			select {
			case <-s.tableDeleted:
			case <-s.running.Done():
				return s.running.Err()
			}
		}
	}
	return nil
}

// nextPiece returns a key above the start of the stale span to compact up to, and
// what is left of the span after that.
func (s *Store) nextPiece() (end []byte, rest span) {
	after := func(key []byte) []byte { return append(bytes.Clone(key), 0) }
	levels := s.levels()
	if levels == nil {
		return after(s.stale.last), span{}
	}
	var size uint64
	for _, table := range levels[len(levels)-1] {
		last := table.Largest.UserKey
		if bytes.Compare(last, s.stale.first) <= 0 {
			continue
		}
		size += table.Size
		if size >= reclaimBytes && bytes.Compare(last, s.stale.last) < 0 {
			return last, span{after(last), s.stale.last}
		}
	}
	return after(s.stale.last), span{}
}
