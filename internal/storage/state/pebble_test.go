package state

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// These tests hold what the package assumes of Pebble beyond its documentation.

func TestMissingTableIsNamed(t *testing.T) {
	fs := vfs.NewMem()
	s, err := Open(fs, dir, nil)
	must(t, err)
	must(t, s.Save(1, func(w *Writer) { w.Set([]byte("key"), []byte("value")) }))
	tables, err := s.tables()
	must(t, errors.Join(err, s.Close()))
	path := fs.PathJoin(dir, tables[0])
	must(t, fs.Remove(path))

	_, err = Open(fs, dir, nil)
	var damage *disk.DamageError
	if !errors.As(err, &damage) || damage.File != path {
		t.Errorf("got %v, want damage of %s; has Pebble reworded what unknownTable matches?", err, path)
	}
}

func TestCompactionsThatWaitGetTheirTurn(t *testing.T) {
	s, err := Open(vfs.NewMem(), dir, nil)
	must(t, err)
	defer s.stop()
	must(t, s.enter(modeWriting))
	defer s.leave()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	const ranges = 6
	key := func(i int, suffix string) []byte { return fmt.Append(nil, "k", i, suffix) }
	for round := range 5 {
		for i := range ranges {
			must(t, s.db.Set(key(i, "a"), fmt.Append(nil, round), pebble.NoSync))
			must(t, s.db.Flush())
		}
		var compactions sync.WaitGroup
		for i := range ranges {
			compactions.Go(func() {
				if err := s.db.Compact(ctx, key(i, ""), key(i, "z"), false); err != nil {
					t.Error(err)
				}
			})
		}
		compactions.Wait()
	}
}
