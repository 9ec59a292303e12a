package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/disk"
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
	levels, err := s.db.SSTables()
	if err != nil {
		return nil, err
	}
	for _, table := range slices.Concat(levels...) {
		path := fs.PathJoin(dir, table.FileNum.String()+tableSuffix)
		damage, err := withTable(fs, path, (*sstable.Reader).ValidateBlockChecksums)
		if err != nil {
			return nil, err
		}
		if damage != nil {
			found = append(found, damage)
		}
	}
	return found, nil
}

// withTable opens a table for read, and tells damage from I/O errors.
func withTable(fs vfs.FS, path string, read func(*sstable.Reader) error) (*disk.DamageError, error) {
	guarded := newFence(fs)
	file, err := guarded.Open(path)
	if err != nil {
		return nil, err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	options := (&Store{fence: guarded}).options(nil)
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
	g, err := glean(fs, from)
	if err != nil {
		return outcome, err
	}
	var found stamp
	newest, stamped := g.versions[string(stampKey)]
	if !stamped || stampNote.Decode(from, newest.value, found.code) != nil {
		outcome = Headless
	} else if noted, _ := readStamp(fs, from); g.damaged || found.saves < noted.saves || lacksTable(fs, from) {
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

// lacksTable reports whether the store fails to open because a table is gone.
func lacksTable(fs vfs.FS, dir string) bool {
	s, err := start(fs, dir, quiet, true)
	if err == nil {
		s.stop()
	}
	damage := new(disk.DamageError)
	return errors.As(err, &damage) && strings.HasSuffix(damage.File, tableSuffix)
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

// gleanings are the newest readable version of each key, and the deleted ranges.
type gleanings struct {
	versions map[string]version
	deleted  []deletion
	damaged  bool
}

type version struct {
	seq   pebble.SeqNum
	live  bool
	value []byte
}

type deletion struct {
	from, to []byte
	seq      pebble.SeqNum
}

func (g *gleanings) covers(key []byte, seq pebble.SeqNum) bool {
	return slices.ContainsFunc(g.deleted, func(d deletion) bool {
		return d.seq > seq && bytes.Compare(d.from, key) <= 0 && bytes.Compare(key, d.to) < 0
	})
}

func glean(fs vfs.FS, dir string) (*gleanings, error) {
	names, err := fs.List(dir)
	if err != nil && !disk.IsAbsent(err) {
		return nil, err
	}
	// Oldest first, since compaction may give two versions the same number.
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) })
	g := &gleanings{versions: map[string]version{}}
	for _, name := range names {
		if !strings.HasSuffix(name, tableSuffix) {
			continue
		}
		damage, err := withTable(fs, fs.PathJoin(dir, name), func(r *sstable.Reader) error {
			// A damaged block ends a scan, so the table is read from both ends.
			err := g.scan(r, true)
			if err != nil {
				_ = g.scan(r, false) // it ends at the same damage
			}
			return errors.Join(err, g.scanDeletions(r))
		})
		if err != nil {
			return nil, err
		}
		g.damaged = g.damaged || damage != nil
	}
	return g, nil
}

func (g *gleanings) scan(r *sstable.Reader, forwards bool) error {
	it, err := r.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return err
	}
	first, next := it.First, it.Next
	if !forwards {
		first, next = it.Last, it.Prev
	}
	for kv := first(); kv != nil; kv = next() {
		value, _, err := kv.Value(nil)
		if err != nil {
			return errors.Join(err, it.Close())
		}
		if key := string(kv.K.UserKey); kv.SeqNum() >= g.versions[key].seq {
			live := kv.Kind() == pebble.InternalKeyKindSet || kv.Kind() == pebble.InternalKeyKindSetWithDelete
			g.versions[key] = version{kv.SeqNum(), live, bytes.Clone(value)}
		}
	}
	return errors.Join(it.Error(), it.Close())
}

func (g *gleanings) scanDeletions(r *sstable.Reader) error {
	it, err := r.NewRawRangeDelIter(context.Background(), sstable.NoFragmentTransforms, sstable.NoReadEnv)
	if it == nil {
		return err
	}
	defer it.Close()
	span, err := it.First()
	for ; span != nil; span, err = it.Next() {
		g.deleted = append(g.deleted, deletion{bytes.Clone(span.Start), bytes.Clone(span.End), span.LargestSeqNum()})
	}
	return err
}
