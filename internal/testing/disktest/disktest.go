// Package disktest has the faults that the storage packages' tests share: power
// loss and I/O errors at each file operation, and flipped bits.
package disktest

import (
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/callsign-mq/callsign/internal/storage/disk"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// Rand returns a generator that depends on the seed alone.
func Rand(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

// LosingPower wraps mem. Before each operation that changes it, crashed gets what
// a power loss would leave: none, some and all of what has not been synced.
// Calls to crashed do not overlap.
func LosingPower(mem *vfs.MemFS, seed int, crashed func(*vfs.MemFS)) vfs.FS {
	var mu sync.Mutex
	rng := Rand(seed)
	return errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			mu.Lock()
			defer mu.Unlock()
			for _, percent := range []int{0, 50, 100} {
				crashed(mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rng}))
			}
		}
		return nil
	}))
}

// EachFailure calls run again and again, with a wrapper whose first, then second,
// then third operation fails, until a run ends before its failure.
func EachFailure(run func(failing func(vfs.FS) vfs.FS)) (runs int) {
	for ; ; runs++ {
		var operations atomic.Int64
		doomed := int64(runs + 1)
		run(func(fs vfs.FS) vfs.FS {
			return errorfs.Wrap(fs, errorfs.InjectorFunc(func(errorfs.Op) error {
				if operations.Add(1) == doomed {
					return errorfs.ErrInjected
				}
				return nil
			}))
		})
		if operations.Load() < doomed {
			return runs
		}
	}
}

// Files are the contents of files, by path.
type Files map[string]string

// ReadFiles reads every file below dir.
func ReadFiles(t testing.TB, fs vfs.FS, dir string) Files {
	t.Helper()
	files := Files{}
	names, err := fs.List(dir)
	testkit.Must(t, err)
	for _, name := range names {
		path := fs.PathJoin(dir, name)
		info, err := fs.Stat(path)
		testkit.Must(t, err)
		if info.IsDir() {
			maps.Copy(files, ReadFiles(t, fs, path))
			continue
		}
		file, err := fs.Open(path)
		testkit.Must(t, err)
		content, err := io.ReadAll(file)
		testkit.Must(t, err)
		testkit.Must(t, file.Close())
		files[path] = string(content)
	}
	return files
}

// Paths returns the sorted paths that have the given text in them.
func (f Files) Paths(text string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(path string) bool { return !strings.Contains(path, text) })
}

// With returns a copy in which one file has other content.
func (f Files) With(path, content string) Files {
	f = maps.Clone(f)
	f[path] = content
	return f
}

// Without returns a copy that lacks the files with the given text in their paths.
func (f Files) Without(text string) Files {
	f = maps.Clone(f)
	maps.DeleteFunc(f, func(path, _ string) bool { return strings.Contains(path, text) })
	return f
}

// Flipped returns a copy in which one bit of a file is inverted.
func (f Files) Flipped(path string, offset, bit int) Files {
	content := []byte(f[path])
	content[offset] ^= 1 << bit
	return f.With(path, string(content))
}

// WriteTo writes the files durably.
func (f Files) WriteTo(t testing.TB, fs vfs.FS) {
	t.Helper()
	for path, content := range f {
		testkit.Must(t, disk.MakeDir(fs, fs.PathDir(path)))
		testkit.Must(t, disk.WriteFile(fs, path, strings.NewReader(content)))
		testkit.Must(t, disk.SyncDir(fs, fs.PathDir(path)))
	}
}

// InMemory returns a new file system that has the files.
func (f Files) InMemory(t testing.TB) *vfs.MemFS {
	t.Helper()
	fs := vfs.NewCrashableMem()
	f.WriteTo(t, fs)
	return fs
}
