package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// A stamp identifies a checkpoint. It is saved inside the checkpoint, under
// stampKey, and afterwards in a file of its own. Pebble takes damage in its
// manifest for the manifest's end and opens an older state without a word; the
// file is how that is noticed.
type stamp struct {
	saves uint64 // how many checkpoints there have been
	index uint64
}

const stampName = "checkpoint"

var (
	stampKey  = []byte("\x00stamp")
	stampNote = disk.Note{Magic: "CSGN-STATE", Version: 1}

	errReadOnly = errors.New("the state is open for reading only")
	quiet       = slog.New(slog.DiscardHandler)
)

func (s *stamp) code(c *codec.Coder) {
	codec.Uint(c, &s.saves)
	codec.Uint(c, &s.index)
}

// Open opens the store in dir, or creates it.
func Open(fs vfs.FS, dir string, logger *slog.Logger) (*Store, error) {
	return OpenWithin(fs, dir, logger, unlimitedRoom)
}

// OpenWithin is Open for a store whose compactions must leave room for others.
// They ask room how many more bytes they may write.
func OpenWithin(fs vfs.FS, dir string, logger *slog.Logger, room func() int64) (*Store, error) {
	s, err := openWritable(fs, dir, cmp.Or(logger, quiet), room)
	if err != nil {
		return nil, fmt.Errorf("open the state: %w", err)
	}
	return s, nil
}

func openWritable(fs vfs.FS, dir string, logger *slog.Logger, room func() int64) (*Store, error) {
	if err := disk.MakeDir(fs, dir); err != nil {
		return nil, err
	}
	noted, err := readStamp(fs, dir)
	if err != nil {
		return nil, err
	}
	names, err := fs.List(dir)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 { // a folder with a file shows that the channel has had a log
		if err := stampNote.Write(fs, fs.PathJoin(dir, stampName), noted.code); err != nil {
			return nil, err
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == stampName })
	s := newStore(fs, dir, logger, false)
	s.fs.limit.room = room
	switch {
	case noted.saves > 0:
		err = s.start(func() error { return s.openChecked(noted.saves) })
	case len(names) > 0: // the first Save has not ended
		err = s.start(func() error { return s.openPebble(modeWriting) })
	default: // the first Save creates it
		go s.supervise()
		return s, nil
	}
	if err != nil {
		return nil, err
	}
	s.suspectUpperLevels()
	// If the last Save was cut short, what is visible may not be durable. If a compaction
	// was, its tables take space until Pebble is opened for writing.
	if s.stamp != noted || s.hasUnusedTables(names) {
		if err := s.Save(s.stamp.index, func(*Writer) {}); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Store) hasUnusedTables(names []string) bool {
	tables := slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, tableSuffix) })
	return len(tables) > len(slices.Concat(s.levels()...))
}

// OpenReadOnly opens the store in dir and changes nothing there. A store that
// was never created reads as empty.
func OpenReadOnly(fs vfs.FS, dir string) (*Store, error) {
	noted, err := readStamp(fs, dir)
	var s *Store
	if err == nil {
		s, err = startChecked(fs, dir, noted)
	}
	if err != nil {
		return nil, fmt.Errorf("open the state: %w", err)
	}
	return s, nil
}

// readStamp reads the stamp file, which may be absent until the first Save ends.
func readStamp(fs vfs.FS, dir string) (noted stamp, err error) {
	err = stampNote.Read(fs, fs.PathJoin(dir, stampName), noted.code)
	if disk.IsAbsent(err) {
		return stamp{}, nil
	}
	return noted, err
}

// startChecked opens the store for reading only, and holds it against its stamp file.
func startChecked(fs vfs.FS, dir string, noted stamp) (*Store, error) {
	s := newStore(fs, dir, quiet, true)
	if noted.saves == 0 {
		found, err := pebble.Peek(dir, s.fs)
		if failure := s.fs.err(); failure != nil {
			return nil, failure
		}
		if disk.IsAbsent(err) || err == nil && !found.Exists {
			go s.supervise()
			return s, nil
		}
	}
	if err := s.start(func() error { return s.openChecked(noted.saves) }); err != nil {
		return nil, err
	}
	return s, nil
}

func newStore(fs vfs.FS, dir string, logger *slog.Logger, readOnly bool) *Store {
	s := &Store{
		dir: dir, logger: logger, fs: newFailStopFS(fs), readOnly: readOnly, snapshots: map[*Snapshot]bool{},
		unusedTimer: time.NewTimer(time.Hour), stopped: make(chan struct{}), tableDeleted: make(chan struct{}, 1),
	}
	s.unusedTimer.Stop()
	return s
}

// start opens Pebble in the given way, and reads the stamp in it.
func (s *Store) start(open func() error) error {
	err := open()
	if err == nil {
		s.stamp, err = s.readOwnStamp()
	}
	go s.supervise()
	if err != nil {
		s.stop()
		return err
	}
	s.index.Store(s.stamp.index)
	s.savedCount.Store(s.stamp.saves)
	return nil
}

// readOwnStamp reads the stamp in Pebble, which must be open.
func (s *Store) readOwnStamp() (found stamp, err error) {
	value, present, err := s.get(stampKey)
	if present {
		err = stampNote.Decode(s.dir, value, found.code)
	}
	return found, err
}

func (s *Store) openPebble(to mode) error {
	options, scheduler := s.options(), new(serialScheduler)
	options.ReadOnly, options.DisableTableStats, options.Experimental.CompactionScheduler = to == modeReading, to == modeReading, scheduler
	db, err := pebble.Open(s.dir, options)
	if err != nil {
		return s.explain(err)
	}
	s.db, s.mode, s.exists, s.scheduler = db, to, true, scheduler
	s.running, s.interrupt = context.WithCancel(context.Background())
	s.resized.Store(true)
	if !s.readOnly {
		s.unusedTimer.Reset(unusedFor[to])
	}
	return nil
}

func (s *Store) options() *pebble.Options {
	o := &pebble.Options{
		FS:     s.fs,
		Logger: pebbleLogger{s.logger},
		// The first format in which a table's footer has a checksum too.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		// The channel's log is the write-ahead log, and each Save is flushed.
		DisableWAL:   true,
		MemTableSize: 256 << 10,
		CacheSize:    8 << 20,
		MaxOpenFiles: 128,
		// A Save must not wait for compactions, which may be failing.
		L0StopWritesThreshold: 1 << 20,
		L0CompactionThreshold: 8,
		MaxManifestFileSize:   1 << 20,

		DisableAutomaticCompactions: s.paused.Load(),
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				if !errors.Is(err, ErrNoRoom) {
					s.fs.fail(s.explain(err))
				}
			},
			TableDeleted: func(pebble.TableDeleteInfo) { signal(s.tableDeleted) },
			FlushEnd:     func(pebble.FlushInfo) { s.resized.Store(true) },
			CompactionEnd: func(pebble.CompactionInfo) {
				s.resized.Store(true)
				s.fs.limit.written.Store(0)
			},
			DataCorruption: func(pebble.DataCorruptionInfo) {}, // the failed call reports it
		},
	}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	for i := range o.Levels {
		o.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	return o
}

// explain turns an error of Pebble's into the I/O error behind it or, as there
// is no other way for Pebble to fail, into damage.
func (s *Store) explain(err error) error {
	if cause := s.fs.err(); cause != nil || err == nil {
		return cause
	}
	file, _ := s.fs.lastManifest.Load().(string)
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		file = info.Path
	} else if last, _ := s.fs.lastOpened.Load().(string); strings.HasPrefix(s.fs.PathBase(last), "OPTIONS") {
		file = last
	}
	damage := damageOf(cmp.Or(file, s.dir), err)
	if isManifest(s.fs, file) {
		// A manifest that ends early lists tables that were rightly deleted.
		damage.Offset = firstBadRecord(s.fs.FS, file)
		if table := unknownTable.FindStringSubmatch(err.Error()); table != nil && damage.Offset == disk.NoOffset {
			return disk.Missing(s.fs.PathJoin(s.dir, table[1]+tableSuffix))
		}
	}
	return damage
}

// unknownTable finds a missing table's number in the error of pebble.Open. Nothing else
// has it: the error has no field for it, Pebble compares the manifest with a listing of
// the folder and so never opens the file, and its reader of manifests is not exported.
// TestMissingTableIsNamed fails if the wording changes.
var unknownTable = regexp.MustCompile(`file (\d+) \(type sstable\) unknown`)

func damageOf(file string, err error) *disk.DamageError {
	return &disk.DamageError{File: file, Offset: disk.NoOffset, Reason: fmt.Sprintf("%.300q", err)}
}

type pebbleLogger struct{ logger *slog.Logger }

func (pebbleLogger) Infof(string, ...any) {}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Debug("state store", "detail", fmt.Sprintf(format, args...))
}

// Fatalf is left with broken invariants alone, as failStopFS hides I/O errors.
func (pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
