package state

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// ErrNoRoom reports a compaction that was given up. The store stays usable.
var ErrNoRoom = errors.New("the disk has no room to compact the state")

const (
	// compactionCategory is what Pebble passes to Create for a compaction's output.
	compactionCategory vfs.DiskWriteCategory = "pebble-compaction"
	// A compaction asks for room each time it has written limitStepBytes. So one
	// whose input has nearly all been deleted runs however little room there is.
	limitStepBytes = 128 << 10
	// lowerLevelBytes is what one compaction is expected to take, at most, from the
	// levels below 0. Pebble aims for 64 MiB in the first of them.
	lowerLevelBytes = 512 << 20
)

// A compactionLimit fails a compaction before it has filled the disk. Pebble then
// deletes its output and keeps its input.
type compactionLimit struct {
	room    func() int64
	written atomic.Int64 // by the compaction under way
	reached chan struct{}
}

func unlimitedRoom() int64 { return math.MaxInt64 / 2 }

type limitedFile struct {
	vfs.File
	limit *compactionLimit
}

func (f limitedFile) Write(p []byte) (int, error) {
	l, size := f.limit, int64(len(p))
	written := l.written.Add(size)
	if written/limitStepBytes == (written-size)/limitStepBytes || l.room() >= size+limitStepBytes {
		return f.File.Write(p)
	}
	signal(l.reached)
	return 0, ErrNoRoom
}

// signal wakes the reader of a channel that has a buffer of one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// pauseCompactions stops or restarts the compactions that Pebble picks by itself,
// which it takes opening Pebble again to do. Open snapshots fail afterwards.
func (s *Store) pauseCompactions(paused bool) {
	s.usersMu.Lock()
	defer s.usersMu.Unlock()
	if s.paused.Load() == paused || s.fs.err() != nil {
		return
	}
	if paused {
		s.logger.Warn("compactions of the state are paused until the disk has room for them")
	}
	s.paused.Store(paused)
	if s.mode != modeWriting {
		return
	}
	s.interrupt()
	s.users.Wait()
	s.closePebble()
	if err := s.openPebble(modeWriting); err != nil {
		s.fs.fail(err)
	}
}

// resumeCompactions ends a pause once there is room, and no snapshot to spoil.
// The caller holds saveMu.
func (s *Store) resumeCompactions() {
	if s.paused.Load() && !s.hasSnapshots() && s.fs.limit.room() > s.CompactionBytes(0)+2*limitStepBytes {
		s.pauseCompactions(false)
	}
}

type tableSizes struct{ all, levelZero int64 }

func sizeOf(tables []pebble.SSTableInfo) (size int64) {
	for _, table := range tables {
		size += int64(table.Size)
	}
	return size
}

func sizesOf(levels [][]pebble.SSTableInfo) *tableSizes {
	return &tableSizes{sizeOf(slices.Concat(levels...)), sizeOf(levels[0])}
}

// levels returns the tables in use, from level 0 down, or nil if the store is empty or has stopped.
func (s *Store) levels() [][]pebble.SSTableInfo {
	if s.enter(modeReading) != nil {
		return nil
	}
	defer s.leave()
	if s.db == nil {
		return nil
	}
	levels, _ := s.db.SSTables() // without options it reads no file, and cannot fail
	return levels
}

func (s *Store) sizes() tableSizes {
	if s.resized.Load() {
		s.usageMu.Lock()
		defer s.usageMu.Unlock()
		s.resized.Store(false)
		if levels := s.levels(); levels != nil {
			s.usage.Store(sizesOf(levels))
		}
	}
	if sizes := s.usage.Load(); sizes != nil {
		return *sizes
	}
	return tableSizes{}
}

// Bytes returns the size of the tables in use.
func (s *Store) Bytes() int64 { return s.sizes().all }

// CompactionBytes returns how much free space compactions need, once the store
// has grown by some bytes: their output lies beside their input until they end.
func (s *Store) CompactionBytes(growth int64) int64 {
	sizes := s.sizes()
	return max(0, growth+min(sizes.all, sizes.levelZero+lowerLevelBytes)-s.fs.limit.written.Load())
}

// BytesBetween returns about how much of the tables lies between two keys, or 0
// if it cannot tell.
func (s *Store) BytesBetween(from, to []byte) int64 {
	if s.enter(modeReading) != nil {
		return 0
	}
	defer s.leave()
	if s.db == nil {
		return 0
	}
	size, _ := s.db.EstimateDiskUsage(from, to)
	return int64(size)
}

// RemoveUnusedTables deletes what an unfinished flush or compaction left in a store
// that is not open. Open does that too, but must write before it can.
func RemoveUnusedTables(fs vfs.FS, dir string) error {
	noted, err := readStamp(fs, dir)
	if err != nil || noted.saves == 0 {
		return err
	}
	s, err := startChecked(fs, dir, noted)
	if err != nil {
		return err
	}
	used, err := s.tables()
	manifest, _ := s.fs.lastManifest.Load().(string)
	s.stop()
	if err != nil {
		return err
	}
	// What says that a table is unused must be durable before the table goes.
	file, err := fs.OpenReadWrite(manifest, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close(), disk.SyncDir(fs, dir)); err != nil {
		return err
	}
	names, err := fs.List(dir)
	for _, name := range names {
		if strings.HasSuffix(name, tableSuffix) && !slices.Contains(used, name) {
			err = errors.Join(err, fs.Remove(fs.PathJoin(dir, name)))
		}
	}
	return err
}
