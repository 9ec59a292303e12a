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
	db    *pebble.DB // the store's, unless that has been opened again
	view  *pebble.Snapshot
	index uint64
}

// Snapshot returns the last checkpoint. It waits for a Save under way.
func (s *Store) Snapshot() (*Snapshot, error) {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.users.Done()
	s.snapshots.Add(1)
	return &Snapshot{s, s.db, s.db.NewSnapshot(), s.stamp.index}, nil
}

// Index returns the index of the batch that the snapshot reflects.
func (s *Snapshot) Index() uint64 { return s.index }

// Close releases the snapshot.
func (s *Snapshot) Close() {
	if s.view == nil {
		return
	}
	if s.enter() == nil {
		defer s.store.users.Done()
		_ = s.view.Close() // it cannot fail
	}
	s.store.snapshots.Add(-1)
	s.view = nil
}

// enter is the store's, for as long as the snapshot is valid.
func (s *Snapshot) enter() error {
	if err := s.store.enter(); err != nil {
		return err
	}
	if s.db != s.store.db {
		s.store.users.Done()
		return ErrNoRoom
	}
	return nil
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
	if s.view == nil {
		return nil, nil, ErrClosed
	}
	if err := s.enter(); err != nil {
		return nil, nil, err
	}
	defer s.store.users.Done()
	piece = pieceNote.Encode(func(c *codec.Coder) {
		codec.Uint(c, &s.index)
		err = s.store.scan(s.view, from, nil, func(key, value []byte) bool {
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
