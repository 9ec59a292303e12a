package state

import (
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// A failStopFS stands between Pebble and the disk. Pebble answers a failed write by
// retrying for ever or by ending the process, so it must never see one. After the
// first failure, every change is reported as done and is thrown away. The disk stays
// as a crash at that instant would have left it, and Pebble shuts down in good order.
type failStopFS struct {
	vfs.FS
	failed chan struct{}
	once   sync.Once
	cause  error // set before failed is closed

	// limit is the one exception: it fails a compaction that has no room.
	limit compactionLimit

	// The files that Pebble last read, to name in errors that do not.
	lastOpened, lastManifest atomic.Value
}

func newFailStopFS(fs vfs.FS) *failStopFS {
	return &failStopFS{FS: fs, failed: make(chan struct{}), limit: compactionLimit{room: unlimitedRoom, reached: make(chan struct{}, 1)}}
}

func (f *failStopFS) fail(cause error) {
	f.once.Do(func() {
		f.cause = cause
		close(f.failed)
	})
}

// err returns the first failure, or nil.
func (f *failStopFS) err() error {
	select {
	case <-f.failed:
		return f.cause
	default:
		return nil
	}
}

// change runs op unless there has been a failure, and reports whether it was done.
func (f *failStopFS) change(op func() error) bool {
	if f.err() != nil {
		return false
	}
	err := op()
	if err != nil {
		f.fail(err)
	}
	return err == nil
}

// hideError is change for callers that must report success.
func (f *failStopFS) hideError(op func() error) error {
	f.change(op)
	return nil
}

func (f *failStopFS) writable(open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	if !f.change(func() (err error) { file, err = open(); return err }) {
		file = vfs.NewMemFile(nil)
	}
	return &failStopFile{file, f}, nil
}

// orderMarker makes the folder's names durable before one of Pebble's markers
// comes or goes. Pebble syncs only afterwards, so a power loss could keep a
// marker without its manifest, or neither the old marker nor the new.
func (f *failStopFS) orderMarker(name string) {
	if strings.HasPrefix(f.PathBase(name), "marker.") {
		f.change(func() error { return disk.SyncDir(f.FS, f.PathDir(name)) })
	}
}

func (f *failStopFS) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	f.orderMarker(name)
	file, err := f.writable(func() (vfs.File, error) { return f.FS.Create(name, c) })
	if c == compactionCategory {
		file = limitedFile{file, &f.limit}
	}
	return file, err
}

func (f *failStopFS) OpenReadWrite(name string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return f.writable(func() (vfs.File, error) { return f.FS.OpenReadWrite(name, c, opts...) })
}

func (f *failStopFS) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return f.writable(func() (vfs.File, error) { return f.FS.ReuseForWrite(from, to, c) })
}

func (f *failStopFS) OpenDir(name string) (vfs.File, error) {
	return f.writable(func() (vfs.File, error) { return f.FS.OpenDir(name) })
}

func (f *failStopFS) Link(from, to string) error {
	return f.hideError(func() error { return f.FS.Link(from, to) })
}

func (f *failStopFS) Rename(from, to string) error {
	return f.hideError(func() error { return f.FS.Rename(from, to) })
}

func (f *failStopFS) MkdirAll(dir string, perm os.FileMode) error {
	return f.hideError(func() error { return f.FS.MkdirAll(dir, perm) })
}

func (f *failStopFS) RemoveAll(name string) error {
	return f.hideError(func() error { return f.FS.RemoveAll(name) })
}

func (f *failStopFS) Remove(name string) error {
	f.orderMarker(name)
	return f.hideError(func() error {
		if err := f.FS.Remove(name); !disk.IsAbsent(err) {
			return err
		}
		return nil
	})
}

// Lock takes no lock, since the data folder has one.
func (f *failStopFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// GetDiskUsage keeps an error from Pebble, which only paces its work by the answer.
func (f *failStopFS) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	usage, err := f.FS.GetDiskUsage(path)
	if err != nil {
		return usage, vfs.ErrUnsupported
	}
	return usage, nil
}

func (f *failStopFS) Unwrap() vfs.FS { return f.FS }

// readFailed stops all changes after an I/O error, which Pebble could otherwise
// take for the end of its manifest, and which is not damage.
func (f *failStopFS) readFailed(err error) error {
	if err != nil && err != io.EOF && !disk.IsAbsent(err) { //nolint:errorlint // Readers return io.EOF itself.
		f.fail(err)
	}
	return err
}

func (f *failStopFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f.lastOpened.Store(name)
	if isManifest(f, name) {
		f.lastManifest.Store(name)
	}
	file, err := f.FS.Open(name, opts...)
	if err != nil {
		return nil, f.readFailed(err)
	}
	return &failStopFile{file, f}, nil
}

// List reports a failure as an empty folder, which is harmless once changes
// have stopped. Pebble lists it as the last step of opening, and after an error would
// leave a compaction running on a store that it has closed.
func (f *failStopFS) List(dir string) ([]string, error) {
	names, err := f.FS.List(dir)
	err = f.readFailed(err)
	if f.err() != nil {
		return names, nil //nolint:nilerr // f keeps the error, and the store reports it.
	}
	return names, err
}

func (f *failStopFS) Stat(name string) (vfs.FileInfo, error) {
	info, err := f.FS.Stat(name)
	return info, f.readFailed(err)
}

type failStopFile struct {
	vfs.File
	fs *failStopFS
}

func (f *failStopFile) Read(p []byte) (int, error) {
	n, err := f.File.Read(p)
	return n, f.fs.readFailed(err)
}

func (f *failStopFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	return n, f.fs.readFailed(err)
}

func (f *failStopFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	return info, f.fs.readFailed(err)
}

func (f *failStopFile) Write(p []byte) (int, error) {
	return len(p), f.fs.hideError(func() error { _, err := f.File.Write(p); return err })
}

func (f *failStopFile) WriteAt(p []byte, offset int64) (int, error) {
	return len(p), f.fs.hideError(func() error { _, err := f.File.WriteAt(p, offset); return err })
}

func (f *failStopFile) Sync() error                    { return f.fs.hideError(f.File.Sync) }
func (f *failStopFile) SyncData() error                { return f.fs.hideError(f.File.SyncData) }
func (f *failStopFile) Preallocate(int64, int64) error { return nil }

func (f *failStopFile) SyncTo(length int64) (full bool, _ error) {
	f.fs.change(func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, nil
}

func (f *failStopFile) Close() error {
	if err := f.File.Close(); err != nil {
		f.fs.fail(err)
	}
	return nil
}
