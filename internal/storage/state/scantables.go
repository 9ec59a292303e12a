package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// A tableScan has the newest readable version of each key, and the deleted ranges.
type tableScan struct {
	versions map[string]version
	deleted  []deletion
	listed   bool // the manifest said which tables to read
	damaged  bool // a table is missing or unsound
	overlaps bool // both the input and the output of a compaction seem to be there
}

type version struct {
	table int
	seq   pebble.SeqNum
	live  bool
	value []byte
}

type deletion struct {
	from, to []byte
	seq      pebble.SeqNum
}

func (g *tableScan) covers(key []byte, seq pebble.SeqNum) bool {
	return slices.ContainsFunc(g.deleted, func(d deletion) bool {
		return d.seq > seq && bytes.Compare(d.from, key) <= 0 && bytes.Compare(key, d.to) < 0
	})
}

// candidates returns the tables in use or, if the manifest cannot say, all files.
func (g *tableScan) candidates(fs vfs.FS, dir string, noted stamp) ([]string, error) {
	s, err := startChecked(fs, dir, noted)
	g.listed = err == nil
	if g.listed {
		defer s.stop()
		return s.tables()
	}
	var damage *disk.DamageError
	if !errors.As(err, &damage) {
		return nil, err
	}
	g.damaged = strings.HasSuffix(damage.File, tableSuffix)
	names, err := fs.List(dir)
	if disk.IsAbsent(err) {
		return nil, nil
	}
	return names, err
}

func scanTables(fs vfs.FS, dir string, noted stamp) (*tableScan, error) {
	g := &tableScan{versions: map[string]version{}}
	names, err := g.candidates(fs, dir, noted)
	if err != nil {
		return nil, err
	}
	// Oldest first, since compaction may give two versions the same number.
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) })
	for table, name := range names {
		if !strings.HasSuffix(name, tableSuffix) {
			continue
		}
		damage, err := withTable(fs, fs.PathJoin(dir, name), func(r *sstable.Reader) error {
			// A damaged block ends a scan, so the table is read from both ends.
			err := g.scan(r, table, true)
			if err != nil {
				_ = g.scan(r, table, false) // it ends at the same damage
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

func (g *tableScan) scan(r *sstable.Reader, table int, forwards bool) error {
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
		key := string(kv.K.UserKey)
		old, seen := g.versions[key]
		g.overlaps = g.overlaps || seen && old.table != table && kv.SeqNum() <= old.seq
		if kv.SeqNum() >= old.seq {
			live := kv.Kind() == pebble.InternalKeyKindSet || kv.Kind() == pebble.InternalKeyKindSetWithDelete
			g.versions[key] = version{table, kv.SeqNum(), live, bytes.Clone(value)}
		}
	}
	return errors.Join(it.Error(), it.Close())
}

func (g *tableScan) scanDeletions(r *sstable.Reader) error {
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
