package state

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/storage/disk"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var scale = flag.Int("scale", 1, "multiplies the number of seeds and flips")

const dir = "/state"

var must = testkit.Must

type entries map[string]string

// A history is a seeded run of checkpoints: what each changes, and what the
// store must hold after it. Checkpoint i has index i.
type history struct {
	changes []func(*Writer)
	after   []entries
}

func newHistory(seed, saves, keys int) history {
	rng := disktest.Rand(seed)
	h := history{changes: []func(*Writer){nil}, after: []entries{{}}}
	for range saves {
		next := maps.Clone(h.after[len(h.after)-1])
		var steps []func(*Writer)
		for range 1 + keys/4 {
			steps = append(steps, randomChange(rng, keys, next))
		}
		h.after, h.changes = append(h.after, next), append(h.changes, func(w *Writer) {
			for _, step := range steps {
				step(w)
			}
		})
	}
	return h
}

func randomChange(rng *rand.Rand, keys int, e entries) func(*Writer) {
	n := rng.IntN(keys)
	key, end := fmt.Sprintf("k%05d", n), fmt.Sprintf("k%05d", n+5)
	switch rng.IntN(20) {
	case 0:
		maps.DeleteFunc(e, func(k, _ string) bool { return key <= k && k < end })
		return func(w *Writer) { w.DeleteRange([]byte(key), []byte(end)) }
	case 1, 2:
		delete(e, key)
		return func(w *Writer) { w.Delete([]byte(key)) }
	}
	value := fmt.Sprintf("%x%x%x", rng.Uint64(), rng.Uint64(), rng.Uint64())
	e[key] = value
	return func(w *Writer) { w.Set([]byte(key), []byte(value)) }
}

// save opens the store and saves the checkpoints, up to the first error.
func (h history) save(fs vfs.FS, acked *atomic.Uint64) error {
	s, err := Open(fs, dir, nil)
	if err != nil {
		return err
	}
	defer s.Close()
	for i := s.Index() + 1; i < uint64(len(h.changes)); i++ {
		if err := s.Save(i, h.changes[i]); err != nil {
			return err
		}
		acked.Store(i)
		if i == 2 {
			s.closeIfUnused()
			s.closeIfUnused()
		}
	}
	return nil
}

// files returns a store with a table for each of the last checkpoints, one for all
// the others, and none that a compaction left behind.
func (h history) files(t *testing.T) disktest.Files {
	fs := vfs.NewMem()
	if early := len(h.changes) - 5; early > 0 {
		must(t, history{h.changes[:early], h.after}.save(fs, new(atomic.Uint64)))
		s, err := Open(fs, dir, nil)
		must(t, err)
		must(t, errors.Join(s.compact([]byte{0}, []byte{0xFF}), s.Close()))
	}
	must(t, h.save(fs, new(atomic.Uint64)))
	s, err := OpenReadOnly(fs, dir)
	must(t, err)
	defer s.Close()
	inUse, err := s.tables()
	must(t, err)
	files := disktest.ReadFiles(t, fs, dir)
	maps.DeleteFunc(files, func(path, _ string) bool {
		return strings.HasSuffix(path, tableSuffix) && !slices.Contains(inUse, fs.PathBase(path))
	})
	return files
}

// readAll reads the store by scanning, and then key by key, which uses other blocks.
func readAll(s *Store) (entries, error) {
	all := entries{}
	err := s.Scan(nil, nil, func(key, value []byte) bool {
		all[string(key)] = string(value)
		return true
	})
	for key, want := range all {
		if value, _, getErr := s.Get([]byte(key)); err == nil && string(value) != want {
			return nil, errors.Join(getErr, fmt.Errorf("Get(%q) = %q, but the scan had %q", key, value, want))
		}
	}
	return all, err
}

// recovers checks that fs holds exactly one checkpoint, no older than acked.
func (h history) recovers(t *testing.T, fs vfs.FS, acked uint64) {
	t.Helper()
	if damage, err := Verify(fs, dir); damage != nil || err != nil {
		t.Fatalf("Verify: %v, %v", damage, err)
	}
	s, err := Open(fs, dir, nil)
	must(t, err)
	defer s.Close()
	got, err := readAll(s)
	must(t, err)
	if s.Index() < acked || !maps.Equal(got, h.after[s.Index()]) {
		t.Fatalf("after checkpoint %d, the store has index %d and %d entries", acked, s.Index(), len(got))
	}
}

func TestPowerLossAtEveryOperationLeavesAWholeCheckpoint(t *testing.T) {
	for seed := range *scale {
		type crash struct {
			left  *vfs.MemFS
			acked uint64
		}
		var crashes []crash
		var acked atomic.Uint64
		h := newHistory(seed, 11, 40) // enough for a compaction
		fs := disktest.LosingPower(vfs.NewCrashableMem(), seed, func(left *vfs.MemFS) { crashes = append(crashes, crash{left, acked.Load()}) })
		must(t, history{h.changes[:4], h.after}.save(fs, &acked))
		must(t, h.save(fs, &acked))
		for _, c := range crashes {
			h.recovers(t, c.left, c.acked)
		}
	}
}

func TestAnIOErrorAtEveryOperationIsReportedAsSuch(t *testing.T) {
	h := newHistory(0, 10, 40)
	runs := disktest.EachFailure(func(failing func(vfs.FS) vfs.FS) {
		var acked atomic.Uint64
		mem := vfs.NewCrashableMem()
		fs := failing(mem)
		err := history{h.changes[:3], h.after}.save(fs, &acked)
		if err == nil {
			err = h.save(fs, &acked)
		}
		if err != nil && (errors.As(err, new(*disk.DamageError)) || !strings.Contains(err.Error(), "injected")) {
			t.Fatalf("an I/O error is reported as %v", err)
		}
		h.recovers(t, mem.CrashClone(vfs.CrashCloneCfg{}), acked.Load())
		h.recovers(t, mem, acked.Load())
	})
	if runs < 100 {
		t.Errorf("only %d operations were failed", runs)
	}
}

func salvaged(t *testing.T, fs vfs.FS) (Salvaged, uint64, entries) {
	t.Helper()
	outcome, err := Salvage(fs, dir, "/new", func([]byte) bool { return false })
	must(t, err)
	s, err := Open(fs, "/new", nil)
	must(t, err)
	defer s.Close()
	got, err := readAll(s)
	must(t, err)
	return outcome, s.Index(), got
}

// dropUnlistedTables removes what a compaction has left that Close cut short. Without the
// manifest, salvage could not tell that from damage.
func dropUnlistedTables(t *testing.T, files disktest.Files) {
	s, err := OpenReadOnly(files.InMemory(t), dir)
	must(t, err)
	defer s.stop()
	listed, err := s.tables()
	must(t, err)
	maps.DeleteFunc(files, func(path, _ string) bool {
		return strings.HasSuffix(path, tableSuffix) && !slices.Contains(listed, strings.TrimPrefix(path, dir+"/"))
	})
}

func TestAFlippedBitIsHarmlessOrFoundAndSalvaged(t *testing.T) {
	h, rng := newHistory(0, 12, 600), disktest.Rand(0)
	files, want := h.files(t), h.after[12]
	dropUnlistedTables(t, files)
	paths, outcomes := files.Paths(""), map[Salvaged]int{}
	for range 150 * *scale {
		path := paths[rng.IntN(len(paths))]
		if files[path] == "" {
			continue
		}
		offset := rng.IntN(len(files[path]))
		fs := files.Flipped(path, offset, rng.IntN(8)).InMemory(t)
		damage, err := Verify(fs, dir)
		must(t, err)
		if damage == nil {
			h.recovers(t, fs, 12)
			continue
		}
		if len(damage) != 1 || damage[0].File != path || damage[0].Offset > int64(offset) {
			t.Fatalf("a flip in %s at %d is reported as %v", path, offset, damage)
		}
		outcome, index, got := salvaged(t, fs)
		outcomes[outcome]++
		if outcome == Whole && (index != 12 || !maps.Equal(got, want)) || outcome != Whole && !strings.HasSuffix(path, tableSuffix) {
			t.Fatalf("after a flip in %s at %d, salvage has outcome %d, index %d and %d of %d entries", path, offset, outcome, index, len(got), len(want))
		}
		if s, err := Open(fs, dir, nil); err == nil {
			got, err := readAll(s)
			must(t, s.Close())
			if err == nil && !maps.Equal(got, want) || err != nil && !errors.As(err, new(*disk.DamageError)) {
				t.Fatalf("after a flip in %s at %d, the store has %d of %d entries (%v)", path, offset, len(got), len(want), err)
			}
		}
	}
	if outcomes[Whole] == 0 || outcomes[Patchy] == 0 {
		t.Errorf("the outcomes were %v", outcomes)
	}
}

func TestADamagedBlockCostsOnlyItsOwnEntries(t *testing.T) {
	h := newHistory(0, 1, 8000)
	files := h.files(t)
	table := files.Paths(tableSuffix)[0]
	outcome, index, got := salvaged(t, files.Flipped(table, len(files[table])/2, 0).InMemory(t))
	if lost := len(h.after[1]) - len(got); outcome != Patchy || index != 1 || lost < 1 || lost > 100 {
		t.Errorf("outcome %d and index %d, with %d of %d entries lost", outcome, index, lost, len(h.after[1]))
	}
}

// An old table has keys whose deletion compaction has since forgotten.
func TestALeftoverTableNeverPassesForCurrent(t *testing.T) {
	h := newHistory(0, 12, 600)
	old := history{h.changes[:2], h.after}.files(t)
	leftover := old.Paths(tableSuffix)[0]
	files := h.files(t).With(leftover, old[leftover])
	if outcome, _, got := salvaged(t, files.Flipped(dir+"/"+stampName, 12, 0).InMemory(t)); outcome != Whole || !maps.Equal(got, h.after[12]) {
		t.Errorf("with the manifest: outcome %d, and %d of %d entries", outcome, len(got), len(h.after[12]))
	}
	if outcome, _, _ := salvaged(t, files.Without("MANIFEST").InMemory(t)); outcome != Patchy {
		t.Errorf("without the manifest: outcome %d", outcome)
	}
}

func TestALostFileIsNoticedAndNothingIsDeleted(t *testing.T) {
	h := newHistory(0, 3, 40)
	files := h.files(t)
	for _, path := range files.Paths("") {
		left := files.Without(path)
		fs := left.InMemory(t)
		s, err := Open(fs, dir, nil)
		if err == nil {
			must(t, s.Close())
			h.recovers(t, fs, 3)
			continue
		}
		if !errors.As(err, new(*disk.DamageError)) || !maps.Equal(left, disktest.ReadFiles(t, fs, dir)) {
			t.Errorf("without %s: %v; want damage, and the files left alone", path, err)
		}
		if !strings.Contains(path, "marker") && !strings.Contains(err.Error(), path) {
			t.Errorf("without %s: %v", path, err)
		}
		if outcome, _, got := salvaged(t, fs); (outcome == Whole) == strings.HasSuffix(path, tableSuffix) || outcome == Whole && !maps.Equal(got, h.after[3]) {
			t.Errorf("without %s, salvage has outcome %d and %d entries", path, outcome, len(got))
		}
	}
}

func TestANewerStateIsRefusedUntouched(t *testing.T) {
	newer := disk.Note{Magic: stampNote.Magic, Version: stampNote.Version + 1}
	files := newHistory(0, 1, 4).files(t).With(dir+"/"+stampName, string(newer.Encode(func(*codec.Coder) {})))
	fs := files.InMemory(t)
	if _, err := Open(fs, dir, nil); !errors.Is(err, disk.ErrNewerFormat) || !maps.Equal(files, disktest.ReadFiles(t, fs, dir)) {
		t.Errorf("got %v; want a refusal, and the files left alone", err)
	}
}

func TestASnapshotIsExportedAsItWas(t *testing.T) {
	from, err := Open(vfs.NewMem(), dir, nil)
	must(t, err)
	defer from.Close()
	want := entries{"empty": ""}
	for i := range 9 {
		want[fmt.Sprint("big", i)] = strings.Repeat(fmt.Sprint(i), 1<<20)
	}
	must(t, from.Save(7, func(w *Writer) {
		for key, value := range want {
			w.Set([]byte(key), []byte(value))
		}
	}))
	snapshot, err := from.Snapshot()
	must(t, err)
	defer snapshot.Close()

	to, err := Open(vfs.NewMem(), dir, nil)
	must(t, err)
	defer to.Close()
	pieces := 0
	must(t, snapshot.Export(func(piece []byte) error {
		pieces++
		return errors.Join(to.Import("piece", piece), from.Save(8, func(w *Writer) { w.DeleteRange(nil, []byte("z")) }))
	}))
	if got, err := readAll(to); err != nil || pieces != 3 || to.Index() != 7 || !maps.Equal(got, want) {
		t.Errorf("%d pieces gave index %d and %d entries (%v)", pieces, to.Index(), len(got), err)
	}

	// A reader that stalls must not keep the store from closing.
	if err := snapshot.Export(func([]byte) error { return from.Close() }); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}
