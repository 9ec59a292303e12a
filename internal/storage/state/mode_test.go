package state

import (
	"errors"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/disk"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
)

func (s *Store) modeAfter(wait time.Duration) mode {
	time.Sleep(wait)
	s.usersMu.Lock()
	defer s.usersMu.Unlock()
	return s.mode
}

func TestPebbleIsOpenOnlyAsFarAsItIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHistory(0, 2, 40)
		s, err := Open(vfs.NewMem(), dir, nil)
		must(t, err)
		defer s.Close()
		expect := func(wait time.Duration, want mode) {
			t.Helper()
			if got := s.modeAfter(wait); got != want {
				t.Fatalf("the mode is %d, want %d", got, want)
			}
		}
		expectEntries := func(s *Store, want entries) {
			t.Helper()
			if got, err := readAll(s); err != nil || !maps.Equal(got, want) {
				t.Fatalf("read %d of %d entries: %v", len(got), len(want), err)
			}
		}
		expectEntries(s, nil)
		expect(0, modeClosed)
		must(t, s.Save(1, h.changes[1]))
		expect(time.Second, modeWriting)
		expect(time.Minute, modeClosed)
		if s.Bytes() == 0 {
			t.Error("a store that is closed has no size")
		}
		expect(0, modeClosed)
		expectEntries(s, h.after[1])
		expect(0, modeReading)

		snapshot, err := s.Snapshot()
		must(t, err)
		expect(time.Minute, modeClosed)
		must(t, s.Save(2, h.changes[2]))
		expect(time.Minute, modeWriting)
		copied, err := Open(vfs.NewMem(), dir, nil)
		must(t, err)
		defer copied.Close()
		must(t, snapshot.Export(func(piece []byte) error { return copied.Import("piece", piece) }))
		expectEntries(copied, h.after[1])
		snapshot.Close()
		expect(time.Minute, modeClosed)
		expectEntries(s, h.after[2])
	})
}

func TestDamageWhilePebbleIsClosedIsNoticedBeforeAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, fs := newHistory(0, 3, 40), vfs.NewMem()
		s, err := Open(fs, dir, nil)
		must(t, err)
		defer s.Close()
		must(t, errors.Join(s.Save(1, h.changes[1]), s.Save(2, h.changes[2])))
		time.Sleep(time.Minute)
		files := disktest.ReadFiles(t, fs, dir)
		for _, path := range files.Paths("") {
			if isManifest(fs, path) {
				file, err := fs.Create(path, vfs.WriteCategoryUnspecified)
				must(t, err)
				_, err = file.Write([]byte(files[path][:len(files[path])-10]))
				must(t, errors.Join(err, file.Close()))
			}
		}
		files = disktest.ReadFiles(t, fs, dir)
		if err := s.Save(3, h.changes[3]); !errors.As(err, new(*disk.DamageError)) || !maps.Equal(files, disktest.ReadFiles(t, fs, dir)) {
			t.Errorf("got %v; want damage, and the files left alone", err)
		}
	})
}

func TestAnIOErrorInAStoreThatWasNeverSavedIsNoDamage(t *testing.T) {
	disktest.EachFailure(func(failing func(vfs.FS) vfs.FS) {
		fs := vfs.NewMem()
		must(t, fs.MkdirAll(dir, 0o700))
		s, err := OpenReadOnly(failing(fs), dir)
		if err == nil {
			err = s.Close()
		}
		if errors.As(err, new(*disk.DamageError)) {
			t.Fatal(err)
		}
	})
}
