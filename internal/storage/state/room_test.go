package state_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/state"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

func TestCompactionWithoutRoomLeavesTheStoreUsable(t *testing.T) {
	const saves, keys, valueBytes = 20, 16, 8 << 10
	var room atomic.Int64
	s, err := state.OpenWithin(vfs.NewMem(), "state", nil, room.Load)
	testkit.Must(t, err)
	defer s.Close()
	key := func(i, save int) []byte { return fmt.Appendf(nil, "k%02d-%02d", i, save) }
	// Each table spans the others, so Pebble sets out to compact them by itself.
	for save := range saves {
		testkit.Must(t, s.Save(1, func(w *state.Writer) {
			for i := range keys {
				value := make([]byte, valueBytes)
				rand.Read(value)
				w.Set(key(i, save), value)
			}
		}))
	}
	testkit.Must(t, s.Save(2, func(w *state.Writer) { w.DeleteRange(key(0, 0), key(keys/2, 0)) }))
	if _, err := s.Reclaim(false); !errors.Is(err, state.ErrNoRoom) {
		t.Fatalf("compacting without room ended with %v", err)
	}
	if value, _, err := s.Get(key(keys-1, 0)); err != nil || len(value) != valueBytes {
		t.Fatalf("read %d bytes: %v", len(value), err)
	}

	room.Store(1 << 30)
	testkit.Must(t, s.Save(3, func(*state.Writer) {}))
	_, err = s.Reclaim(false)
	testkit.Must(t, err)
	if size, live := s.Bytes(), int64(saves*keys*valueBytes/2); size < live || size > live*5/4 {
		t.Fatalf("the store has %d bytes for values of %d", size, live)
	}

	// Deleting all takes no room.
	room.Store(0)
	testkit.Must(t, s.Save(4, func(w *state.Writer) { w.DeleteRange(key(0, 0), key(keys, 0)) }))
	_, err = s.Reclaim(false)
	testkit.Must(t, err)
	if size := s.Bytes(); size > 64<<10 {
		t.Fatalf("the empty store has %d bytes", size)
	}
}
