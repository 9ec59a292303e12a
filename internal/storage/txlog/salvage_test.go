package txlog

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
)

// A specimen is a closed log to do harm to.
type specimen struct {
	*model
	files disktest.Files
	held  message.Ranges
}

func newSpecimen(t testing.TB, seed, steps int) specimen {
	fs, m := vfs.NewMem(), newModel(seed, 4<<10<<(seed%3))
	l := m.run(t, fs, steps)
	must(t, m.append(l, 3, 10, 5))
	held, err := m.read(t, l, everything)
	must(t, errors.Join(err, l.Close()))
	return specimen{m, disktest.ReadFiles(t, fs, dir), held}
}

// survives checks that harmed files give either all of the data or damage, which
// Verify finds too, and that Salvage accounts for every message. It returns the
// damage and the outcome of the salvage.
func (s specimen) survives(t testing.TB, files disktest.Files) ([]*DamageError, Salvaged) {
	t.Helper()
	fs := files.InMemory(t)
	found, err := Verify(fs, dir)
	must(t, err)

	var got message.Ranges
	l, err := OpenReadOnly(fs, dir)
	if err == nil {
		got, err = s.read(t, l, everything)
		err = errors.Join(err, l.Replay(s.checkpoint, func(message.Batch) error { return nil }), l.Close())
	}
	if err == nil && !slices.Equal(got, s.held) {
		t.Fatalf("in silence, the log has %v instead of %v", got, s.held)
	}
	if err != nil && (!errors.As(err, new(*DamageError)) || found.Damage == nil) {
		t.Fatalf("reading fails with %v, and Verify finds %v", err, found.Damage)
	}

	head := message.Position(1)
	if s.checkpoint > 0 {
		head = s.batches[s.checkpoint-1].Range().To
	}
	result, err := Salvage(fs, dir, "/new", s.checkpoint, head)
	must(t, err)
	fs = fs.CrashClone(vfs.CrashCloneCfg{})
	wantSound(t, fs, "/new")
	l, err = Open(fs, "/new", s.options)
	must(t, err)
	defer l.Close()
	s.checkSalvaged(t, l, head, result)
	return found.Damage, result
}

func (s specimen) checkSalvaged(t testing.TB, l *Log, head message.Position, result Salvaged) {
	t.Helper()
	got, err := s.read(t, l, everything)
	must(t, err)
	var listed message.Ranges
	for _, loss := range result.Losses {
		listed = listed.Add(loss.Range)
	}
	if !slices.Equal(minus(got, listed), got) {
		t.Fatalf("%v is listed as lost, but the log has %v", listed, got)
	}
	if result.EndLost {
		listed = listed.Add(message.Range{From: l.Head(), To: s.head()})
	}
	if unlisted := minus(minus(s.held, got), listed); len(unlisted) > 0 {
		t.Fatalf("%v is lost but not listed in %+v", unlisted, result)
	}
	if absent := minus(message.Ranges{}.Add(message.Range{From: 1, To: l.Head()}), got); !slices.Equal(absent, result.Absent) {
		t.Fatalf("the log lacks %v, not %v", absent, result.Absent)
	}

	index, records := s.checkpoint, 0
	must(t, l.Replay(index, func(b message.Batch) error {
		index++
		if b.Index != index || b.First < head {
			return fmt.Errorf("batch %d at %d does not follow batch %d, which ends before %d", b.Index, b.First, index-1, head)
		}
		for i, e := range b.Messages.All() {
			if string(e.Body) != s.messages[int(b.First)+i-1].body {
				return fmt.Errorf("batch %d has a message at the wrong position", b.Index)
			}
		}
		head, records = b.Range().To, records+len(b.Records)
		return nil
	}))
	for _, b := range s.batches[s.checkpoint:] {
		records -= len(b.Records)
	}
	if records != 0 && !result.RecordsLost && !result.EndLost {
		t.Fatalf("%d bytes of records are lost in silence", -records)
	}
	must(t, l.Append(message.Batch{Index: index + 1, Chunk: message.Chunk{First: max(head, l.Head())}}))
}

func TestAFlippedBitIsHarmlessOrFoundAndSalvaged(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, seed int) {
		s, rng, reported := newSpecimen(t, seed, 100), disktest.Rand(seed), 0
		paths := s.files.Paths("")
		for range 100 {
			path := paths[rng.IntN(len(paths))]
			offset := rng.IntN(min(len(s.files[path]), []int{100, 1 << 30, 1 << 30}[rng.IntN(3)]))
			damage, result := s.survives(t, s.files.Flipped(path, offset, rng.IntN(8)))
			if damage == nil {
				continue
			}
			reported++
			if len(damage) != 1 || damage[0].File != path || damage[0].Offset > int64(offset) {
				t.Fatalf("a flip in %s at %d is reported as %v", path, offset, damage)
			}
			if len(result.Losses) > 1 || result.Losses != nil && (path == dir+"/manifest" || offset < headerBytes) {
				t.Fatalf("a flip in %s at %d costs %v", path, offset, result.Losses)
			}
		}
		if reported < 50 {
			t.Errorf("only %d of 100 flips hit data", reported)
		}
	})
}

func TestLostAndShortenedFilesAreSalvaged(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, seed int) {
		s := newSpecimen(t, seed, 100)
		for _, path := range s.files.Paths("") {
			for _, files := range []disktest.Files{s.files.Without(path), s.files.With(path, ""), s.files.With(path, s.files[path][:len(s.files[path])/2])} {
				s.survives(t, files)
			}
		}
	})
}

// A crash leaves strays, such as both the input and the output of a compaction.
func TestALostManifestIsRebuiltAfterAnyCrash(t *testing.T) {
	eachSeed(t, 1, func(t *testing.T, seed int) {
		m := newModel(seed, 4<<10)
		fs := disktest.LosingPower(vfs.NewCrashableMem(), seed, func(left *vfs.MemFS) {
			l, err := OpenReadOnly(left, dir)
			if err != nil {
				return
			}
			then := m.settled(t, l)
			must(t, left.Remove(dir+"/manifest"))
			head := message.Position(1)
			if m.checkpoint > 0 {
				head = m.batches[m.checkpoint-1].Range().To
			}
			_, err = Salvage(left, dir, "/new", m.checkpoint, head)
			must(t, err)
			l, err = Open(left, "/new", m.options)
			must(t, err)
			then.check(t, l)
		})
		must(t, m.run(t, fs, 80).Close())
	})
}
