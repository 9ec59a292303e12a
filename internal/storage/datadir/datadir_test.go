package datadir

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/storage/disk"
	"github.com/callsign-mq/callsign/internal/storage/state"
	"github.com/callsign-mq/callsign/internal/storage/txlog"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

const root = "/data"

var must = testkit.Must

func open(t *testing.T, fs vfs.FS) *Dir {
	t.Helper()
	d, err := Open(fs, root)
	must(t, err)
	return d
}

// fill gives a channel n messages, three to a segment, and a checkpoint before the last two.
func fill(t *testing.T, d *Dir, name string, n int) {
	t.Helper()
	logDir, stateDir := d.Channel(name)
	log, err := txlog.Open(d.fs, logDir, txlog.Options{SegmentBytes: 200})
	must(t, err)
	store, err := state.Open(d.fs, stateDir, nil)
	must(t, err)
	core, err := loadCheckpoint(store)
	must(t, err)
	for i := 1; i <= n; i++ {
		b := message.Batch{Index: uint64(i), Chunk: message.Chunk{First: message.Position(i), Count: 1, Time: int64(i)}}
		b.Messages = b.Messages.Append(fmt.Appendf(nil, `{"n":%d}`, i))
		must(t, errors.Join(log.Append(b), core.Apply(b)))
		if i == n-2 {
			must(t, store.Save(b.Index, func(w *state.Writer) {
				core.Checkpoint().Write(w)
				w.Set([]byte("m\x00\x01m\x00key"), []byte("value"))
			}))
		}
	}
	must(t, errors.Join(log.Close(), store.Close()))
}

// folderWith returns the files of a data folder whose channels have so many messages.
func folderWith(t *testing.T, channels map[string]int) disktest.Files {
	fs := vfs.NewMem()
	d := open(t, fs)
	for name, n := range channels {
		fill(t, d, name, n)
	}
	return disktest.ReadFiles(t, fs, root)
}

func backupOf(t *testing.T, channels map[string]int) []byte {
	d := open(t, folderWith(t, channels).InMemory(t))
	var snapshots []*Snapshot
	for _, name := range slices.Sorted(maps.Keys(channels)) {
		s, err := d.SnapshotClosed(name)
		must(t, err)
		defer s.Close()
		snapshots = append(snapshots, s)
	}
	var backup bytes.Buffer
	must(t, WriteBackup(&backup, snapshots...))
	return backup.Bytes()
}

// survey opens a folder and sums each channel up, as "messages" or "messages, new epoch".
func survey(t *testing.T, fs vfs.FS) string {
	t.Helper()
	d := open(t, fs)
	defer d.Close()
	channels, err := d.Channels()
	must(t, err)
	var parts []string
	for _, name := range channels {
		found, err := d.Verify(name)
		must(t, err)
		part := fmt.Sprintf("%s: %d", name, found.Messages)
		if found.Damage != nil {
			part += ", damaged"
		}
		if _, pending, _ := d.Recovery(name); pending {
			part += ", new epoch"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

func TestAFolderHasOneHolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	first, err := Open(vfs.Default, path)
	must(t, err)
	alias := filepath.Join(t.TempDir(), "alias")
	must(t, os.Symlink(path, alias))
	for _, spelling := range []string{path, path + "/", alias} {
		if _, err := Open(vfs.Default, spelling); !errors.Is(err, ErrInUse) {
			t.Errorf("%s: got %v, want ErrInUse", spelling, err)
		}
	}
	must(t, first.Close())
	second, err := OpenExisting(vfs.Default, alias)
	must(t, err)
	must(t, second.Close())
}

func TestFoldersThatAreRefusedStayUntouched(t *testing.T) {
	ours := folderWith(t, map[string]int{"a": 3})
	newer := disk.Note{Magic: formatNote.Magic, Version: formatNote.Version + 1}
	for name, c := range map[string]struct {
		files disktest.Files
		want  error
	}{
		"newer":     {ours.Without(lockName).With(root+"/format", string(newer.Encode(noFields))), disk.ErrNewerFormat},
		"foreign":   {disktest.Files{root + "/thesis.tex": "text"}, ErrForeign},
		"flipped":   {ours.Flipped(root+"/format", len(formatNote.Magic), 1), fault.Damaged},
		"no format": {ours.Without("/format"), fault.Damaged},
	} {
		fs := c.files.InMemory(t)
		if _, err := Open(fs, root); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		if _, err := Restore(fs, root, bytes.NewReader(backupOf(t, nil))); err == nil || !maps.Equal(c.files, disktest.ReadFiles(t, fs, root)) {
			t.Errorf("%s: the folder was changed (%v)", name, err)
		}
		damage, err := SalvageFormat(fs, root)
		must(t, err)
		if (damage != nil) != errors.Is(c.want, fault.Damaged) || damage != nil && survey(t, fs) != "a: 3" {
			t.Errorf("%s: SalvageFormat found %v", name, damage)
		}
	}
	fs := vfs.NewMem()
	if _, err := OpenExisting(fs, root); err == nil || len(disktest.ReadFiles(t, fs, "/")) > 0 {
		t.Errorf("OpenExisting made a folder (%v)", err)
	}
}

func TestWhatAFileSystemPutsInAFolderLeavesItEmptyEnough(t *testing.T) {
	files := disktest.Files{root + "/.snapshot/hourly.0": "text"}
	open(t, files.InMemory(t))
	if _, err := Open(files.With(root+"/thesis.tex", "text").InMemory(t), root); err == nil || !strings.Contains(err.Error(), "thesis.tex") {
		t.Errorf("the file that is in the way is not named: %v", err)
	}
}

func TestAChannelsNameStaysInsideItsFolder(t *testing.T) {
	names := []string{"..", "../up", "a b", "a+b", "a@ready", "orders", "é"}
	fs := vfs.NewMem()
	d := open(t, fs)
	for _, name := range names {
		fill(t, d, name, 1)
	}
	must(t, d.Close())
	if got, err := open(t, fs).Channels(); err != nil || !slices.Equal(got, names) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestABackupThatIsCutOrChangedIsRefused(t *testing.T) {
	backup := backupOf(t, map[string]int{"a": 5})
	const trailer = 1024 + 512 // tar's end, and the padding of our own
	for i := range len(backup) - trailer {
		if _, err := CheckBackup(bytes.NewReader(backup[:i])); !errors.Is(err, ErrBadBackup) {
			t.Fatalf("cut at %d of %d: %v", i, len(backup), err)
		}
		if backup[i] == 0 || backup[i] == ' ' {
			continue // perhaps padding
		}
		changed := bytes.Clone(backup)
		changed[i] ^= 1
		if _, err := CheckBackup(bytes.NewReader(changed)); !errors.Is(err, ErrBadBackup) {
			t.Fatalf("flipped at %d: %v", i, err)
		}
	}

	fs := vfs.NewMem()
	if _, err := Restore(fs, root, bytes.NewReader(backup[:len(backup)-trailer])); !errors.Is(err, ErrBadBackup) {
		t.Errorf("Restore: %v", err)
	}
	if _, err := Open(fs, root); !errors.Is(err, errUnfinishedRestore) {
		t.Errorf("after a failed restore, Open: %v", err)
	}
}

func TestABackupCannotWriteOutsideAChannel(t *testing.T) {
	for _, name := range []string{"../x", "/x", "format", "channels/../log/manifest", "channels/a/log/../../../x", "channels/a/x", "channels/a@ready/log/manifest", "channels/a/recovery/x"} {
		var backup bytes.Buffer
		a, err := startArchive(&backup)
		must(t, errors.Join(err, a.add(name, []byte("x")), a.finish()))
		fs := vfs.NewMem()
		_, err = Restore(fs, root, &backup)
		if files := disktest.ReadFiles(t, fs, "/").Without(lockName).Without(restoringName); !errors.Is(err, ErrBadBackup) || len(files) > 0 {
			t.Errorf("%q: %v, and wrote %q", name, err, files.Paths(""))
		}
	}
}

func FuzzBackup(f *testing.F) {
	var backup bytes.Buffer
	archive := tar.NewWriter(&backup)
	must(f, errors.Join(archive.WriteHeader(&tar.Header{Name: firstEntry}), archive.Close()))
	f.Add("channels/a/log/manifest", []byte("x"), backup.Bytes())
	f.Add("channels/a/state/1", []byte("CSGN-ENTRIES"), []byte{})
	f.Fuzz(func(t *testing.T, name string, content, raw []byte) {
		if _, err := CheckBackup(bytes.NewReader(raw)); err == nil {
			t.Error("bytes without a valid checksum passed")
		}
		var backup bytes.Buffer
		if a, _ := startArchive(&backup); a.add(name, content) != nil || a.finish() != nil {
			return
		}
		fs := vfs.NewMem()
		_, _ = Restore(fs, root, &backup) // it may refuse
		for path := range disktest.ReadFiles(t, fs, "/") {
			if strings.Count(path, "/") < 4 && !slices.Contains([]string{lockName, formatName, restoringName}, strings.TrimPrefix(path, root+"/")) {
				t.Errorf("%q wrote %s", name, path)
			}
		}
	})
}

// atomically runs a change under power loss and under an I/O error at each of its
// operations. Each must leave the folder as it was or as it should be, and the
// change must then work.
func atomically(t *testing.T, files disktest.Files, after string, change func(vfs.FS) error) {
	t.Helper()
	before := survey(t, files.InMemory(t))
	check := func(fs *vfs.MemFS) {
		t.Helper()
		got := before
		if d, err := Open(fs, root); !errors.Is(err, errUnfinishedRestore) {
			must(t, err)
			must(t, errors.Join(d.DiscardIncoming(func(string) bool { return false }), d.Close()))
			got = survey(t, fs)
		}
		if got != before && got != after {
			t.Fatalf("got %q, want %q or %q:\n%s", got, before, after, fs)
		}
		if litter := disktest.ReadFiles(t, fs, root).Without(asideSuffix).Paths("@"); len(litter) > 0 {
			t.Fatalf("%q are left over", litter)
		}
	}
	mem := files.InMemory(t)
	var crashes []*vfs.MemFS
	must(t, change(disktest.LosingPower(mem, 0, func(left *vfs.MemFS) { crashes = append(crashes, left) })))
	if got := survey(t, mem.CrashClone(vfs.CrashCloneCfg{})); got != after {
		t.Fatalf("got %q, want %q", got, after)
	}
	for _, left := range crashes {
		check(left)
	}
	disktest.EachFailure(func(failing func(vfs.FS) vfs.FS) {
		mem := files.InMemory(t)
		if change(failing(mem)) == nil && survey(t, mem) != after {
			t.Fatalf("success was reported, but the folder has %q", survey(t, mem))
		}
		check(mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: disktest.Rand(0)}))
	})
}

func inFolder(change func(*Dir) error) func(vfs.FS) error {
	return func(fs vfs.FS) error {
		d, err := Open(fs, root)
		if err != nil {
			return err
		}
		return errors.Join(change(d), d.Close())
	}
}

func TestChangesToAFolderAreAtomic(t *testing.T) {
	files, backup := folderWith(t, map[string]int{"a": 5, "b": 1}), backupOf(t, map[string]int{"a": 4})
	source := open(t, folderWith(t, map[string]int{"a": 4}).InMemory(t))
	t.Run("restore", func(t *testing.T) {
		atomically(t, nil, "a: 4, new epoch", func(fs vfs.FS) error {
			_, err := Restore(fs, root, bytes.NewReader(backup))
			return err
		})
	})
	t.Run("replace", func(t *testing.T) {
		atomically(t, files, "a: 4; b: 1", inFolder(func(d *Dir) error { return fetch(t, source, d, Deleted) }))
	})
	t.Run("remove", func(t *testing.T) {
		atomically(t, files, "b: 1", inFolder(func(d *Dir) error { return d.Remove("a", Deleted) }))
	})
	t.Run("set aside", func(t *testing.T) {
		atomically(t, files.With(root+"/channels/a@aside/old", ""), "a: 4; b: 1", inFolder(func(d *Dir) error {
			return fetch(t, source, d, Aside)
		}))
	})
	t.Run("salvage", func(t *testing.T) {
		atomically(t, files.Without("/b/").Flipped(files.Paths("/a/log/")[0], 100, 0), "a: 4, new epoch", inFolder(func(d *Dir) error {
			_, err := d.Salvage("a", false)
			return err
		}))
	})
}

func TestDataFromOutsideIsKeptEachTime(t *testing.T) {
	const folder = root + "/channels/a"
	fs := folderWith(t, map[string]int{"a": 1}).With(folder+"@foreign/first", "").With(folder+"@foreign-1/second", "").InMemory(t)
	must(t, inFolder(func(d *Dir) error { return d.Remove("a", Foreign) })(fs))
	files := disktest.ReadFiles(t, fs, root)
	for _, kept := range []string{"/first", "/second", "a@foreign/log/manifest"} {
		if len(files.Paths(kept)) != 1 {
			t.Errorf("%s is not among %q", kept, files.Paths("@"))
		}
	}
}

func TestSalvageSaysWhatBecameOfTheState(t *testing.T) {
	whole := folderWith(t, map[string]int{"a": 8})
	fs := whole.InMemory(t)
	log, err := txlog.Open(fs, root+"/channels/a/log", txlog.Options{})
	must(t, err)
	must(t, errors.Join(log.Compact(4, 6, func(message.Range) message.Ranges { return nil }), log.Close()))
	trimmed, table := disktest.ReadFiles(t, fs, root), whole.Paths(".sst")[0]

	for name, c := range map[string]struct {
		files    disktest.Files
		fate     StateFate
		messages int
		lost     string
	}{
		"a table, with the whole log": {whole.Flipped(table, 10, 0), StateRebuilt, 8, "[]"},
		"the only table":              {trimmed.Flipped(table, 10, 0), StateLost, 5, "[]"},
		"the list of tables":          {trimmed.Flipped(whole.Paths("/MANIFEST")[0], 60, 0), StateRebuilt, 5, "[]"},
		"the stamp":                   {trimmed.Flipped(whole.Paths("/checkpoint")[0], 12, 0), StateRebuilt, 5, "[]"},
		"the whole state":             {trimmed.Without("/state/"), StateLost, 5, "[]"},
		"the whole log":               {trimmed.Without("/log/"), StateSound, 0, "[{{1 7} 0 0}]"},
		"a segment":                   {whole.Without(whole.Paths(".seg")[1]), StateSound, 5, "[{{4 7} 3 6}]"},
		"the recovery note":           {whole.With(root+"/channels/a/recovery", "x"), StateSound, 8, "[]"},
	} {
		t.Run(name, func(t *testing.T) {
			fs := c.files.InMemory(t)
			d := open(t, fs)
			dry, err := d.Salvage("a", true)
			must(t, err)
			if dry.Damage == nil || !maps.Equal(c.files, disktest.ReadFiles(t, fs, root)) {
				t.Fatalf("the dry run found %v, or changed files", dry.Damage)
			}
			result, err := d.Salvage("a", false)
			must(t, errors.Join(err, d.Close()))
			if result.State != c.fate || dry.State != c.fate || fmt.Sprint(result.Losses) != c.lost {
				t.Errorf("got %+v", result)
			}
			if got, want := survey(t, fs), fmt.Sprintf("a: %d, new epoch", c.messages); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			file := result.Damage[0].File
			if kept := disktest.ReadFiles(t, fs, root)[result.Kept+strings.TrimPrefix(file, root+"/channels/a")]; kept != c.files[file] {
				t.Errorf("%s was not kept", file)
			}
		})
	}
}
