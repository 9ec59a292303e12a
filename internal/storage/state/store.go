// Package state keeps a channel's checkpoints: the keys and values derived from
// its log, with the index of the last batch that they reflect.
package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// ErrClosed reports a call on a closed Store.
var ErrClosed = errors.New("the state is closed")

// firstKey is the lowest key that is not the store's own.
var firstKey = []byte{1}

// A Store is safe for concurrent use. Keys that start with byte 0 are its own.
//
// After an I/O error, its own or a background compaction's, every call returns
// that error and the files are left alone. Close it and open it again.
// Corruption is a *disk.DamageError.
type Store struct {
	dir      string
	logger   *slog.Logger
	fs       *failStopFS
	readOnly bool
	// These are the stamp's, for those who do not hold saveMu.
	index, savedCount atomic.Uint64

	saveMu sync.Mutex
	stamp  stamp
	stale  staleness

	usageMu sync.Mutex // held while usage is brought up to date
	usage   atomic.Pointer[tableSizes]
	resized atomic.Bool // usage is out of date
	paused  atomic.Bool // Pebble starts no compaction by itself

	tableDeleted chan struct{}

	// These change under usersMu, while there are no users.
	mode      mode
	exists    bool       // Pebble has files
	db        *pebble.DB // nil while it is closed
	scheduler *serialScheduler
	running   context.Context // ends when db is about to be closed
	interrupt context.CancelFunc

	usersMu     sync.Mutex
	users       sync.WaitGroup // calls that are using db
	userCount   atomic.Int32
	used        bool // since unusedTimer last fired
	unusedTimer *time.Timer
	snapshots   map[*Snapshot]bool // those that are open
	stopped     chan struct{}      // closed once db is, for good
}

// supervise keeps Pebble from trying a failed compaction again for ever. It pauses
// compactions that have no room, and closes Pebble when it is unused or has failed.
func (s *Store) supervise() {
	defer close(s.stopped)
	for s.fs.err() == nil {
		select {
		case <-s.fs.limit.reached:
			s.pauseCompactions(true)
		case <-s.unusedTimer.C:
			s.closeIfUnused()
		case <-s.fs.failed:
		}
	}
	s.usersMu.Lock() // waits out an enter that saw no failure
	db := s.db
	if db != nil {
		s.interrupt()
	}
	s.unusedTimer.Stop()
	s.usersMu.Unlock()
	s.users.Wait()
	if db != nil {
		_ = db.Close() // nothing that it does reaches the disk
	}
}

// Close waits for calls under way, and fails a Save among them. Afterwards the
// store never touches its files again.
func (s *Store) Close() error {
	s.stop()
	return nil
}

func (s *Store) stop() {
	s.fs.fail(ErrClosed)
	<-s.stopped
}

// Index returns the index of the batch that the last checkpoint reflects, or 0.
func (s *Store) Index() uint64 { return s.index.Load() }

// Get returns a copy of key's value.
func (s *Store) Get(key []byte) (value []byte, found bool, err error) {
	if err := s.enter(modeReading); err != nil {
		return nil, false, err
	}
	defer s.leave()
	return s.get(key)
}

func (s *Store) get(key []byte) (value []byte, found bool, err error) {
	if s.db == nil {
		return nil, false, nil
	}
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, s.explain(err)
	}
	defer closer.Close()
	return bytes.Clone(value), true, nil
}

// Scan calls fn for each key from from up to, but not including, to, in order,
// until fn returns false. A nil bound is open. It sees one checkpoint
// throughout, and fn's arguments are valid only during the call. It must not use the store.
func (s *Store) Scan(from, to []byte, fn func(key, value []byte) bool) error {
	if err := s.enter(modeReading); err != nil {
		return err
	}
	defer s.leave()
	return s.scan(s.db, from, to, fn)
}

func (s *Store) scan(r pebble.Reader, from, to []byte, fn func(key, value []byte) bool) error {
	from = clamp(from)
	if s.db == nil || to != nil && bytes.Compare(from, to) >= 0 {
		return nil
	}
	it, err := r.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return s.explain(err)
	}
	for ok := it.First(); ok; ok = it.Next() {
		if value, err := it.ValueAndErr(); err != nil || !fn(it.Key(), value) {
			break
		}
	}
	if err := it.Close(); err != nil {
		return s.explain(err)
	}
	return nil
}

// clamp moves a lower bound past the store's own keys.
func clamp(from []byte) []byte {
	if bytes.Compare(from, firstKey) < 0 {
		return firstKey
	}
	return from
}

// Save writes a checkpoint that reflects the log up to the batch with the given
// index. It is atomic, and durable on return. Readers may see it sooner.
func (s *Store) Save(index uint64, changes func(w *Writer)) error {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	s.resumeCompactions()
	if err := s.save(stamp{s.stamp.saves + 1, index}, changes); err != nil {
		return fmt.Errorf("save the state in %q: %w", s.dir, err)
	}
	return nil
}

func (s *Store) save(next stamp, changes func(w *Writer)) error {
	if s.readOnly {
		return errReadOnly
	}
	if err := s.enter(modeWriting); err != nil {
		return err
	}
	defer s.leave()
	w := Writer{db: s.db, part: s.db.NewBatch(), partLimit: partBytes, yieldAt: partBytes, stale: &s.stale}
	changes(&w)
	w.Set(stampKey, stampNote.Encode(next.code))
	batch := w.join()
	defer batch.Close()
	if w.err != nil {
		return w.err
	}
	s.stale.written += int64(batch.Len())
	s.fs.change(func() error { return batch.Commit(pebble.NoSync) })
	s.fs.change(s.db.Flush)
	if !s.fs.change(func() error { return stampNote.Write(s.fs.FS, s.fs.PathJoin(s.dir, stampName), next.code) }) {
		return s.fs.err()
	}
	s.stamp = next
	s.index.Store(next.index)
	s.savedCount.Store(next.saves)
	return nil
}
