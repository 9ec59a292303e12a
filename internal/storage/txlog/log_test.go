package txlog

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/storage/disk"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
)

func segmentFile(id uint64) string { return dir + "/" + fileName(id, segmentSuffix) }

// threeBatches returns the files of a log that was killed, or else closed, and
// where its batches start.
func threeBatches(t *testing.T, killed bool) (*model, disktest.Files, []int) {
	fs, m := vfs.NewMem(), newModel(0, 0)
	l := m.open(t, fs)
	var starts []int
	for range 3 {
		starts = append(starts, int(l.active().end))
		must(t, m.append(l, 2, 50, 10))
	}
	if !killed {
		must(t, l.Close())
	}
	return m, disktest.ReadFiles(t, fs, dir), starts
}

// wantRefused checks that Open reports damage at the given place, and changes nothing.
func wantRefused(t *testing.T, files disktest.Files, file string, offset int) {
	t.Helper()
	fs := files.InMemory(t)
	_, err := Open(fs, dir, Options{})
	if damage := new(DamageError); !errors.As(err, &damage) || damage.File != file || damage.Offset != int64(offset) {
		t.Errorf("Open: %v; want damage in %s at %d", err, file, offset)
	}
	if found, err := Verify(fs, dir); err != nil || len(found.Damage) == 0 || found.Damage[0].File != file {
		t.Errorf("Verify: %v, %v; want damage in %s", found.Damage, err, file)
	}
	if !maps.Equal(files, disktest.ReadFiles(t, fs, dir)) {
		t.Error("the damaged log was changed")
	}
}

func TestATornTailIsSavedAndReported(t *testing.T) {
	m, files, starts := threeBatches(t, true)
	files = files.Flipped(segmentFile(1), starts[2]+100, 0)
	fs := files.InMemory(t)
	size := starts[2] - starts[1]
	if found := wantSound(t, fs, dir); found.TornBytes != int64(size) || found.Messages != 4 {
		t.Errorf("Verify found %+v, want 4 messages and %d torn bytes", found, size)
	}
	var logged bytes.Buffer
	m.options.Logger, m.acked = slog.New(slog.NewTextHandler(&logged, nil)), 2
	l := m.open(t, fs)
	m.settled(t, l).check(t, l)

	after := disktest.ReadFiles(t, fs, dir)
	saved := after.Paths(tornSuffix)
	if len(saved) != 1 || after[saved[0]] != files[segmentFile(1)][starts[2]:starts[2]+size] || !strings.Contains(logged.String(), saved[0]) {
		t.Errorf("saved %q and logged %q", saved, &logged)
	}
	if found := wantSound(t, fs, dir); found.TornBytes != 0 {
		t.Errorf("%d torn bytes are left", found.TornBytes)
	}
}

func TestDamageIsNeverTakenForATornTail(t *testing.T) {
	_, killed, starts := threeBatches(t, true)
	_, closed, _ := threeBatches(t, false)
	file := segmentFile(1)
	t.Run("a later batch follows", func(t *testing.T) { wantRefused(t, killed.Flipped(file, starts[1]+100, 0), file, starts[1]) })
	t.Run("its length is hit", func(t *testing.T) { wantRefused(t, killed.Flipped(file, starts[1]+22, 7), file, starts[1]) })
	t.Run("the log was sealed", func(t *testing.T) { wantRefused(t, closed.Flipped(file, starts[2]+100, 0), file, starts[2]) })
	t.Run("the header is hit", func(t *testing.T) { wantRefused(t, closed.Flipped(file, 17, 0), file, 0) })
	t.Run("the file is cut between batches", func(t *testing.T) {
		wantRefused(t, killed.With(file, killed[file][:starts[2]]), file, starts[2])
	})
	t.Run("a batch is wiped", func(t *testing.T) {
		wiped := killed[file][:starts[1]] + strings.Repeat("\x00", starts[2]-starts[1]) + killed[file][starts[2]:]
		wantRefused(t, killed.With(file, wiped), file, starts[1])
		result, err := Salvage(killed.With(file, wiped).InMemory(t), dir, "/new", 0, 1)
		if want := (message.Range{From: 3, To: 5}); err != nil || len(result.Losses) != 1 || result.Losses[0].Range != want || !result.RecordsLost {
			t.Errorf("Salvage: %+v, %v; want only %v lost", result, err, want)
		}
	})
}

func TestLostAndStaleFilesAreNoticed(t *testing.T) {
	fs, m := vfs.NewMem(), newModel(0, 0)
	l := m.open(t, fs)
	oldManifest := disktest.ReadFiles(t, fs, dir)[dir+"/manifest"]
	for range 2 {
		must(t, m.append(l, 2, 50, 10))
		must(t, l.Roll())
	}
	must(t, m.append(l, 2, 50, 10))
	must(t, l.Close())
	files := disktest.ReadFiles(t, fs, dir)
	for _, file := range files.Paths("") {
		t.Run("without "+file, func(t *testing.T) { wantRefused(t, files.Without(file), file, disk.NoOffset) })
	}
	t.Run("an older manifest", func(t *testing.T) {
		wantRefused(t, files.With(dir+"/manifest", oldManifest), dir+"/manifest", disk.NoOffset)
	})
	t.Run("a short segment", func(t *testing.T) {
		wantRefused(t, files.With(segmentFile(2), files[segmentFile(2)][:100]), segmentFile(2), 100)
	})
	t.Run("swapped segments", func(t *testing.T) {
		l := m.open(t, files.With(segmentFile(2), files[segmentFile(1)]).InMemory(t))
		if _, err := m.read(t, l, everything); !errors.As(err, new(*DamageError)) {
			t.Errorf("Read: %v, want damage", err)
		}
	})
	t.Run("a state that is ahead", func(t *testing.T) {
		if err := m.open(t, fs).Replay(4, nil); !errors.As(err, new(*DamageError)) {
			t.Errorf("Replay: %v, want damage", err)
		}
	})
}

func TestANewerLogIsRefusedUntouched(t *testing.T) {
	_, files, _ := threeBatches(t, true)
	newer := disk.Note{Magic: manifestNote.Magic, Version: manifestNote.Version + 1}
	files = files.With(dir+"/manifest", string(newer.Encode(func(*codec.Coder) {})))
	fs := files.InMemory(t)
	_, openErr := Open(fs, dir, Options{})
	_, verifyErr := Verify(fs, dir)
	_, salvageErr := Salvage(fs, dir, "/new", 0, 1)
	for _, err := range []error{openErr, verifyErr, salvageErr} {
		if !errors.Is(err, disk.ErrNewerFormat) {
			t.Errorf("got %v, want a refusal of the format", err)
		}
	}
	if !maps.Equal(files, disktest.ReadFiles(t, fs, "/")) {
		t.Error("the log was changed")
	}
}

func TestBatchesThatDoNotFitAreRefused(t *testing.T) {
	m, files, _ := threeBatches(t, false)
	l := m.open(t, files.InMemory(t))
	one := message.Block{}.Append([]byte("{}"))
	for name, b := range map[string]message.Batch{
		"a repeated index": {Index: 3, Chunk: message.Chunk{First: 7}},
		"a skipped index":  {Index: 5, Chunk: message.Chunk{First: 7}},
		"a used position":  {Index: 4, Chunk: message.Chunk{First: 6, Count: 1, Messages: one}},
		"a wrong count":    {Index: 4, Chunk: message.Chunk{First: 7, Count: 2, Messages: one}},
		"half a message":   {Index: 4, Chunk: message.Chunk{First: 7, Count: 1, Messages: one[:2]}},
	} {
		if l.Append(b) == nil {
			t.Errorf("a batch with %s was stored", name)
		}
	}
	must(t, m.append(l, 1, 1, 1))
	m.check(t, l)
}

func keepNothing(message.Range) message.Ranges { return nil }

func TestOneOldMessageDoesNotHoldTheRest(t *testing.T) {
	m := newModel(0, 64<<10)
	l := m.open(t, vfs.NewMem())
	var owed message.Ranges
	for range 200 {
		owed = owed.AddOne(m.head())
		must(t, m.append(l, 100, 300, 0))
		must(t, l.Compact(l.Horizon(0, 128<<10), m.acked, func(message.Range) message.Ranges { return owed }))
	}
	must(t, l.DropSpares())
	held, err := m.read(t, l, everything)
	must(t, err)
	if len(minus(owed, held)) > 0 || held[len(held)-1].Len()*300 < 100<<10 {
		t.Errorf("the log has %v, which lacks what is owed or retained", held)
	}
	if l.Bytes() > 400<<10 || len(l.segments) > 25 {
		t.Errorf("after 6 MB, %d bytes in %d segments hold 128 KiB of history and 200 messages", l.Bytes(), len(l.segments))
	}
}

func TestRetentionByAge(t *testing.T) {
	m := newModel(0, 0)
	l := m.open(t, vfs.NewMem())
	for range 6 { // at the times 1000, 1001, 1001, 1002, 1002, 1003
		must(t, m.append(l, 10, 1, 0))
		must(t, l.Roll())
	}
	for oldest, want := range map[int64]message.Position{1000: 1, 1001: 11, 1002: 31, 2000: 61} {
		if got := l.Horizon(oldest, 1<<30); got != want {
			t.Errorf("Horizon(%d) = %d, want %d", oldest, got, want)
		}
	}
	must(t, l.Compact(61, 2, keepNothing))
	if floor, _ := l.Floor(); floor != 21 {
		t.Errorf("compaction reached position %d, but the checkpoint ends before 21", floor)
	}
}

func copyTo(t testing.TB, s *Snapshot) (disktest.Files, error) {
	contents, sizes := map[string]*strings.Builder{}, map[string]int64{}
	err := s.Copy(func(name string, size int64) (io.Writer, error) {
		contents[name], sizes[name] = new(strings.Builder), size
		return contents[name], nil
	})
	files := disktest.Files{}
	for name, content := range contents {
		files[dir+"/"+name] = content.String()
		if err == nil && (int64(content.Len()) != sizes[name] || !IsCopied(name)) {
			t.Errorf("%s has %d bytes, not %d", name, content.Len(), sizes[name])
		}
	}
	return files, err
}

func TestASnapshotOutlivesAppendsAndCompaction(t *testing.T) {
	eachSeed(t, 10, func(t *testing.T, seed int) {
		fs, m := vfs.NewMem(), newModel(seed, 4<<10)
		l := m.run(t, fs, 80)
		then, snapshot := m.settled(t, l), l.Snapshot()
		for range 20 {
			must(t, m.append(l, 10, 200, 0))
			must(t, l.Compact(m.head(), m.acked, keepNothing))
		}
		pinned := l.Bytes()
		files, err := copyTo(t, snapshot)
		must(t, errors.Join(err, l.DropSpares()))
		if l.Bytes() >= pinned {
			t.Error("the snapshot's segments were never freed")
		}
		wantSound(t, files.InMemory(t), dir)
		copied := then.open(t, files.InMemory(t))
		then.check(t, copied)
	})
}

func TestASnapshotRefusesDamageAndAClosedLog(t *testing.T) {
	m, files, starts := threeBatches(t, false)
	fs := files.InMemory(t)
	l := m.open(t, fs)
	first, second := l.Snapshot(), l.Snapshot()
	files.Flipped(segmentFile(1), starts[1]+60, 0).WriteTo(t, fs)
	if _, err := copyTo(t, first); !errors.As(err, new(*DamageError)) {
		t.Errorf("got %v, want damage", err)
	}
	must(t, l.Close())
	if _, err := copyTo(t, second); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}

// Files are recycled, so a reader that lost its hold would see other frames.
func TestReadersOnRealFilesWhileTheLogTurnsOver(t *testing.T) {
	l, err := Open(vfs.Default, t.TempDir(), Options{SegmentBytes: 32 << 10})
	must(t, err)
	defer l.Close()
	var done atomic.Bool
	var others sync.WaitGroup
	repeat := func(work func() error) {
		others.Go(func() {
			for !done.Load() {
				if err := work(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	repeat(func() error { return l.Compact(l.Horizon(0, 64<<10), l.LastIndex(), keepNothing) })
	repeat(func() error {
		_, err := copyTo(t, l.Snapshot())
		return err
	})
	repeat(func() error {
		return l.Read(everything, func(c message.Chunk) bool {
			if e, _, _ := c.Messages.Next(); le.Uint64(e.Body) != uint64(c.First) {
				t.Errorf("position %d has the message of %d", c.First, le.Uint64(e.Body))
			}
			return true
		})
	})
	for i := uint64(1); i <= 300 && err == nil; i++ {
		body := append(le.AppendUint64(nil, i), make([]byte, 4000)...)
		err = l.Append(message.Batch{Index: i, Chunk: message.Chunk{First: message.Position(i), Count: 1, Messages: message.Block{}.Append(body)}})
	}
	done.Store(true)
	others.Wait()
	must(t, err)
}
