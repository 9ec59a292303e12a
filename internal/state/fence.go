package state

import (
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/disk"
)

// A fence stands between Pebble and the disk. Pebble answers a failed write by
// retrying for ever or by ending the process, so it must never see one. The
// first failure trips the fence, and from then on every change is reported as
// done and is thrown away. The disk stays as a crash at that instant would have
// left it, and Pebble winds down in good order.
type fence struct {
	vfs.FS
	tripped chan struct{}
	once    sync.Once
	cause   error // set before tripped is closed

	// limit is the one exception: it fails a compaction that has no room.
	limit compactionLimit

	// The files that Pebble last read, to name in errors that do not.
	lastOpened, lastManifest atomic.Value
}

func newFence(fs vfs.FS) *fence {
	return &fence{FS: fs, tripped: make(chan struct{}), limit: compactionLimit{room: unlimitedRoom, reached: make(chan struct{}, 1)}}
}

func (f *fence) trip(cause error) {
	f.once.Do(func() {
		f.cause = cause
		close(f.tripped)
	})
}

// err returns what tripped the fence, or nil.
func (f *fence) err() error {
	select {
	case <-f.tripped:
		return f.cause
	default:
		return nil
	}
}

// change runs op unless the fence has tripped, and reports whether it was done.
func (f *fence) change(op func() error) bool {
	if f.err() != nil {
		return false
	}
	err := op()
	if err != nil {
		f.trip(err)
	}
	return err == nil
}

// swallow is change for callers that must report success.
func (f *fence) swallow(op func() error) error {
	f.change(op)
	return nil
}

func (f *fence) writable(open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	if !f.change(func() (err error) { file, err = open(); return err }) {
		file = vfs.NewMemFile(nil)
	}
	return &fencedFile{file, f}, nil
}

// orderMarker makes the folder's names durable before one of Pebble's markers
// comes or goes. Pebble syncs only afterwards, so a power loss could keep a
// marker without its manifest, or neither the old marker nor the new.
func (f *fence) orderMarker(name string) {
	if strings.HasPrefix(f.PathBase(name), "marker.") {
		f.change(func() error { return disk.SyncDir(f.FS, f.PathDir(name)) })
	}
}

func (f *fence) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	f.orderMarker(name)
	file, err := f.writable(func() (vfs.File, error) { return f.FS.Create(name, c) })
	if c == compactionCategory {
		file = limitedFile{file, &f.limit}
	}
	return file, err
}

func (f *fence) OpenReadWrite(name string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return f.writable(func() (vfs.File, error) { return f.FS.OpenReadWrite(name, c, opts...) })
}

func (f *fence) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return f.writable(func() (vfs.File, error) { return f.FS.ReuseForWrite(from, to, c) })
}

func (f *fence) OpenDir(name string) (vfs.File, error) {
	return f.writable(func() (vfs.File, error) { return f.FS.OpenDir(name) })
}

func (f *fence) Link(from, to string) error {
	return f.swallow(func() error { return f.FS.Link(from, to) })
}

func (f *fence) Rename(from, to string) error {
	return f.swallow(func() error { return f.FS.Rename(from, to) })
}

func (f *fence) MkdirAll(dir string, perm os.FileMode) error {
	return f.swallow(func() error { return f.FS.MkdirAll(dir, perm) })
}

func (f *fence) RemoveAll(name string) error {
	return f.swallow(func() error { return f.FS.RemoveAll(name) })
}

func (f *fence) Remove(name string) error {
	f.orderMarker(name)
	return f.swallow(func() error {
		if err := f.FS.Remove(name); !disk.IsAbsent(err) {
			return err
		}
		return nil
	})
}

// Lock takes no lock, since the data folder has one.
func (f *fence) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// GetDiskUsage keeps an error from Pebble, which only paces its work by the answer.
func (f *fence) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	usage, err := f.FS.GetDiskUsage(path)
	if err != nil {
		return usage, vfs.ErrUnsupported
	}
	return usage, nil
}

func (f *fence) Unwrap() vfs.FS { return f.FS }

// readFailed trips the fence for an I/O error, which Pebble could otherwise
// take for the end of its manifest, and which is not damage.
func (f *fence) readFailed(err error) error {
	if err != nil && err != io.EOF && !disk.IsAbsent(err) { //nolint:errorlint // Readers return io.EOF itself.
		f.trip(err)
	}
	return err
}

func (f *fence) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if f.lastOpened.Store(name); isManifest(f, name) {
		f.lastManifest.Store(name)
	}
	file, err := f.FS.Open(name, opts...)
	if err != nil {
		return nil, f.readFailed(err)
	}
	return &fencedFile{file, f}, nil
}

// List reports a failure as an empty folder, which the tripped fence makes
// harmless. Pebble lists it as the last step of opening, and after an error would
// leave a compaction running on a store that it has closed.
func (f *fence) List(dir string) ([]string, error) {
	names, err := f.FS.List(dir)
	if err = f.readFailed(err); f.err() != nil {
		return names, nil //nolint:nilerr // The fence holds the error, and the store reports it.
	}
	return names, err
}

func (f *fence) Stat(name string) (vfs.FileInfo, error) {
	info, err := f.FS.Stat(name)
	return info, f.readFailed(err)
}

type fencedFile struct {
	vfs.File
	fence *fence
}

func (f *fencedFile) Read(p []byte) (int, error) {
	n, err := f.File.Read(p)
	return n, f.fence.readFailed(err)
}

func (f *fencedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	return n, f.fence.readFailed(err)
}

func (f *fencedFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	return info, f.fence.readFailed(err)
}

func (f *fencedFile) Write(p []byte) (int, error) {
	return len(p), f.fence.swallow(func() error { _, err := f.File.Write(p); return err })
}

func (f *fencedFile) WriteAt(p []byte, offset int64) (int, error) {
	return len(p), f.fence.swallow(func() error { _, err := f.File.WriteAt(p, offset); return err })
}

func (f *fencedFile) Sync() error                    { return f.fence.swallow(f.File.Sync) }
func (f *fencedFile) SyncData() error                { return f.fence.swallow(f.File.SyncData) }
func (f *fencedFile) Preallocate(int64, int64) error { return nil }

func (f *fencedFile) SyncTo(length int64) (full bool, _ error) {
	f.fence.change(func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, nil
}

func (f *fencedFile) Close() error {
	if err := f.File.Close(); err != nil {
		f.fence.trip(err)
	}
	return nil
}
