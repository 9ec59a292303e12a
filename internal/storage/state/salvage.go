package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/disk"
)

const tableSuffix = ".sst"

// Verify checks every block of the store in dir, and changes nothing. The error
// is for a file that could not be read at all.
func Verify(fs vfs.FS, dir string) (found []*disk.DamageError, err error) {
	s, err := OpenReadOnly(fs, dir)
	if damage := new(disk.DamageError); errors.As(err, &damage) {
		return []*disk.DamageError{damage}, nil
	}
	if err != nil {
		return nil, err
	}
	defer s.stop()
	tables, err := s.tables()
	if err != nil {
		return nil, err
	}
	for _, name := range tables {
		damage, err := withTable(fs, fs.PathJoin(dir, name), (*sstable.Reader).ValidateBlockChecksums)
		if err != nil {
			return nil, err
		}
		if damage != nil {
			found = append(found, damage)
		}
	}
	return found, nil
}

// tables returns the names of the tables in use. A compaction that was cut short
// may have left others in the folder.
func (s *Store) tables() ([]string, error) {
	if err := s.enter(modeReading); err != nil {
		return nil, err
	}
	defer s.leave()
	return s.enteredTables()
}

// enteredTables is tables between enter and leave.
func (s *Store) enteredTables() (names []string, err error) {
	if s.db == nil {
		return nil, nil
	}
	levels, err := s.db.SSTables()
	for _, table := range slices.Concat(levels...) {
		names = append(names, table.FileNum.String()+tableSuffix)
	}
	return names, err
}

// withTable opens a table for read, and tells damage from I/O errors.
func withTable(fs vfs.FS, path string, read func(*sstable.Reader) error) (*disk.DamageError, error) {
	guarded := newFailStopFS(fs)
	file, err := guarded.Open(path)
	if err != nil {
		return nil, err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	options := (&Store{fs: guarded}).options()
	options.EnsureDefaults()
	r, err := sstable.NewReader(context.Background(), readable, options.MakeReaderOptions())
	if err == nil {
		err = errors.Join(read(r), r.Close())
	} else {
		_ = readable.Close() // it was only read
	}
	if err == nil || guarded.err() != nil {
		return nil, guarded.err()
	}
	return damageOf(path, err), nil
}

// Salvaged is the outcome of Salvage.
type Salvaged int

// The outcomes, from best to worst.
const (
	// Whole: the damage was in the files that list the tables, which are all sound.
	Whole Salvaged = iota
	// Patchy: some keys may be missing, have an older value, or be back though deleted.
	Patchy
	// Headless: no checkpoint's stamp is left, so the new store has index 0.
	Headless
)

// Salvage makes a store in the new folder to from what can be read of the tables
// in from, which it leaves alone. If it is Headless, it has only the keys that
// standsAlone accepts. Salvage holds all the entries in memory.
func Salvage(fs vfs.FS, from, to string, standsAlone func(key []byte) bool) (Salvaged, error) {
	outcome, err := salvage(fs, from, to, standsAlone)
	if err != nil {
		return outcome, fmt.Errorf("salvage the state: %w", err)
	}
	return outcome, nil
}

func salvage(fs vfs.FS, from, to string, standsAlone func(key []byte) bool) (Salvaged, error) {
	outcome := Whole
	noted, _ := readStamp(fs, from) // if it is damaged, it asks for nothing
	g, err := scanTables(fs, from, noted)
	if err != nil {
		return outcome, err
	}
	var found stamp
	newest, stamped := g.versions[string(stampKey)]
	if !stamped || stampNote.Decode(from, newest.value, found.code) != nil {
		outcome = Headless
	} else if g.damaged || g.overlaps && !g.listed || found.saves < noted.saves {
		outcome = Patchy
	}

	s, err := Open(fs, to, nil)
	if err != nil {
		return outcome, err
	}
	defer s.stop()
	return outcome, s.Save(found.index, func(w *Writer) {
		for _, key := range slices.Sorted(maps.Keys(g.versions)) {
			v, key := g.versions[key], []byte(key)
			// The stamp is the last entry of its checkpoint, so a later entry is
			// part of one that is not whole. The log will make it again.
			ahead := outcome == Headless || newest.seq > 0 && v.seq > newest.seq
			if v.live && !g.covers(key, v.seq) && (!ahead || standsAlone(key)) {
				w.Set(key, v.value)
			}
		}
	})
}

func isManifest(fs vfs.FS, path string) bool { return strings.HasPrefix(fs.PathBase(path), "MANIFEST") }

// firstBadRecord returns where Pebble's manifest stops being readable, if it does.
func firstBadRecord(fs vfs.FS, path string) int64 {
	file, err := fs.Open(path)
	if err != nil {
		return disk.NoOffset
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return disk.NoOffset
	}
	for records := record.NewReader(file, 0); ; {
		offset := records.Offset()
		content, err := records.Next()
		if offset >= info.Size() {
			return disk.NoOffset
		}
		if err == nil {
			_, err = io.Copy(io.Discard, content)
		}
		if err != nil {
			return offset
		}
	}
}
