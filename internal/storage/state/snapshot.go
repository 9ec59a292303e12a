package state

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// pieceBytes of keys and values make a piece full.
const pieceBytes = 4 << 20

// pieceNote holds a checkpoint's index, and then keys and values to its end.
var pieceNote = disk.Note{Magic: "CSGN-ENTRIES", Version: 1}

// A Snapshot is one checkpoint, which later ones leave alone. It does not keep
// the store from closing, and fails once it has. It is for one goroutine.
type Snapshot struct {
	store *Store
	index uint64
	// These are nil until Pebble is open for writing, and change under the store's usersMu.
	db     *pebble.DB // the store's, unless that has been opened again
	view   *pebble.Snapshot
	closed bool
}

// Snapshot returns the last checkpoint. It waits for a Save under way.
func (s *Store) Snapshot() (*Snapshot, error) {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	s.usersMu.Lock()
	defer s.usersMu.Unlock()
	if err := s.fs.err(); err != nil {
		return nil, err
	}
	snapshot := &Snapshot{store: s, index: s.stamp.index}
	if s.mode == modeWriting {
		snapshot.pin()
	}
	s.snapshots[snapshot] = true
	return snapshot, nil
}

// pin keeps later checkpoints out of the snapshot. The caller holds usersMu.
func (s *Snapshot) pin() { s.db, s.view = s.store.db, s.store.db.NewSnapshot() }

func (s *Store) hasSnapshots() bool {
	s.usersMu.Lock()
	defer s.usersMu.Unlock()
	return len(s.snapshots) > 0
}

// Index returns the index of the batch that the snapshot reflects.
func (s *Snapshot) Index() uint64 { return s.index }

// Close releases the snapshot.
func (s *Snapshot) Close() {
	store := s.store
	store.usersMu.Lock()
	defer store.usersMu.Unlock()
	if !s.closed && s.view != nil && s.db == store.db && store.fs.err() == nil {
		_ = s.view.Close() // it cannot fail
	}
	s.closed = true
	delete(store.snapshots, s)
}

// enter is the store's, for as long as the snapshot is valid. It returns what to read.
func (s *Snapshot) enter() (pebble.Reader, error) {
	if err := s.store.enter(modeReading); err != nil {
		return nil, err
	}
	switch {
	case s.view == nil:
		return s.store.db, nil
	case s.db != s.store.db:
		s.store.leave()
		return nil, ErrNoRoom
	}
	return s.view, nil
}

// Export yields the checkpoint in one or more pieces, for Import. Their format
// is ours, so a backup does not depend on Pebble's.
func (s *Snapshot) Export(yield func(piece []byte) error) error {
	for from := firstKey; from != nil; {
		piece, next, err := s.piece(from)
		if err == nil {
			err = yield(piece)
		}
		if err != nil {
			return err
		}
		from = next
	}
	return nil
}

// piece encodes entries from a key on, and returns the first key left, if any.
func (s *Snapshot) piece(from []byte) (piece, next []byte, err error) {
	if s.closed {
		return nil, nil, ErrClosed
	}
	reader, err := s.enter()
	if err != nil {
		return nil, nil, err
	}
	defer s.store.leave()
	piece = pieceNote.Encode(func(c *codec.Coder) {
		codec.Uint(c, &s.index)
		err = s.store.scan(reader, from, nil, func(key, value []byte) bool {
			if len(c.Buffer()) >= pieceBytes {
				next = append(next, key...)
				return false
			}
			codec.Bytes(c, &key)
			codec.Bytes(c, &value)
			return true
		})
	})
	return piece, next, err
}

// Import adds a piece from Export, which came from the named file, to the store.
func (s *Store) Import(file string, piece []byte) error {
	var index uint64
	var entries [][2][]byte
	err := pieceNote.Decode(file, piece, func(c *codec.Coder) {
		for codec.Uint(c, &index); len(c.Buffer()) > 0; {
			var entry [2][]byte
			codec.Bytes(c, &entry[0])
			codec.Bytes(c, &entry[1])
			entries = append(entries, entry)
		}
	})
	if err != nil {
		return err
	}
	return s.Save(index, func(w *Writer) {
		for _, entry := range entries {
			w.Set(entry[0], entry[1])
		}
	})
}
