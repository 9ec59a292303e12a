package sim

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// get is do for an operation that has a result.
func get[T any](m *Mount, op Op, path string, whole func() (T, error)) (result T, err error) {
	err = m.do(op, path, func() (err error) { result, err = whole(); return err }, nil)
	return result, err
}

// open wraps a file that is being opened.
func (m *Mount) open(op Op, path string, open func() (vfs.File, error)) (vfs.File, error) {
	return get(m, op, path, func() (vfs.File, error) {
		f, err := open()
		if err != nil {
			return nil, err
		}
		if op == Create {
			m.disk.files[path] = newInode(0)
		}
		return &file{File: f, mount: m, path: path, inode: m.disk.files[path]}, nil
	})
}

// Create implements vfs.FS.
func (m *Mount) Create(path string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return m.open(Create, path, func() (vfs.File, error) { return m.FS.Create(path, c) })
}

// Open implements vfs.FS.
func (m *Mount) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	return m.open(Open, path, func() (vfs.File, error) { return m.FS.Open(path, opts...) })
}

// OpenReadWrite implements vfs.FS.
func (m *Mount) OpenReadWrite(path string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return m.open(Open, path, func() (vfs.File, error) {
		if m.disk.files[path] == nil {
			m.disk.files[path] = newInode(0)
		}
		return m.FS.OpenReadWrite(path, c, opts...)
	})
}

// OpenDir implements vfs.FS.
func (m *Mount) OpenDir(path string) (vfs.File, error) {
	return m.open(Open, path, func() (vfs.File, error) { return m.FS.OpenDir(path) })
}

// Remove implements vfs.FS.
func (m *Mount) Remove(path string) error { return m.remove(path, m.FS.Remove) }

// RemoveAll implements vfs.FS.
func (m *Mount) RemoveAll(path string) error { return m.remove(path, m.FS.RemoveAll) }

func (m *Mount) remove(path string, remove func(string) error) error {
	return m.do(Remove, path, func() error {
		err := remove(path)
		maps.DeleteFunc(m.disk.files, func(name string, _ *inode) bool {
			return err == nil && (name == path || strings.HasPrefix(name, path+"/"))
		})
		return err
	}, nil)
}

// Rename implements vfs.FS, for files.
func (m *Mount) Rename(from, to string) error {
	return m.do(Rename, to, func() error {
		if err := m.FS.Rename(from, to); err != nil {
			return err
		}
		// After a power loss the new name may still lead to the old file.
		m.disk.files[to] = newInode(m.disk.files[from].size)
		delete(m.disk.files, from)
		return nil
	}, nil)
}

// Link is not supported, as on some real file systems.
func (m *Mount) Link(string, string) error { return errors.ErrUnsupported }

// ReuseForWrite is not supported: only Pebble's write-ahead log uses it.
func (m *Mount) ReuseForWrite(string, string, vfs.DiskWriteCategory) (vfs.File, error) {
	return nil, errors.ErrUnsupported
}

// MkdirAll implements vfs.FS.
func (m *Mount) MkdirAll(path string, perm os.FileMode) error {
	return m.do(MakeDir, path, func() error { return m.FS.MkdirAll(path, perm) }, nil)
}

// List implements vfs.FS.
func (m *Mount) List(path string) ([]string, error) {
	names, err := get(m, List, path, func() ([]string, error) { return m.FS.List(path) })
	slices.Sort(names)
	return names, err
}

// Stat implements vfs.FS.
func (m *Mount) Stat(path string) (vfs.FileInfo, error) {
	return get(m, Stat, path, func() (vfs.FileInfo, error) { return m.FS.Stat(path) })
}

// GetDiskUsage implements vfs.FS.
func (m *Mount) GetDiskUsage(string) (vfs.DiskUsage, error) {
	d := m.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	return vfs.DiskUsage{TotalBytes: uint64(d.total), AvailBytes: uint64(d.free()), UsedBytes: uint64(d.total - d.free())}, nil
}

// Unwrap implements vfs.FS.
func (m *Mount) Unwrap() vfs.FS { return m.FS }

type file struct {
	vfs.File
	mount  *Mount
	path   string
	inode  *inode // nil for a folder
	offset int64  // of the next Write
}

func (f *file) Close() error {
	return errors.Join(f.mount.do(Close, f.path, nothing, nil), f.File.Close())
}

func nothing() error { return nil }

func (f *file) Read(p []byte) (int, error) {
	return get(f.mount, Read, f.path, func() (int, error) { return f.File.Read(p) })
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	return get(f.mount, Read, f.path, func() (int, error) { return f.File.ReadAt(p, offset) })
}

func (f *file) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.mount.do(Write, f.path, func() error {
		n = f.write(p, offset)
		if n < len(p) {
			f.mount.disk.shortWrites++
			return syscall.ENOSPC
		}
		return nil
	}, func(Fault) { n = f.write(upToSector(p, offset, f.mount.disk.rand.Int64N(int64(len(p))+1)), offset) })
	return n, err
}

// upToSector returns the start of p: at most n bytes, ending where a sector does.
func upToSector(p []byte, offset, n int64) []byte {
	return p[:max(0, (offset+n)/sectorBytes*sectorBytes-offset)]
}

// write writes as much as there is room for.
func (f *file) write(p []byte, offset int64) int {
	n := f.inode
	if room := n.size + f.mount.disk.free() - offset; room < int64(len(p)) {
		p = upToSector(p, offset, room)
	}
	if len(p) == 0 {
		return 0
	}
	end := offset + int64(len(p))
	for page := offset / pageBytes * pageBytes; page < end; page += pageBytes {
		if old := n.forgotten[page]; old != nil {
			n.dirty[page] = old
			delete(n.forgotten, page)
		} else if n.dirty[page] == nil {
			n.dirty[page] = make([]byte, pageBytes)
			_, _ = f.File.ReadAt(n.dirty[page], page) // beyond the end it holds zeros
		}
	}
	n.size = max(n.size, (end+sectorBytes-1)/sectorBytes*sectorBytes)
	written, _ := f.File.WriteAt(p, offset)
	return written
}

func (f *file) Preallocate(offset, length int64) error {
	return f.mount.do(Write, f.path, func() error {
		if offset+length > f.inode.size+f.mount.disk.free() {
			return syscall.ENOSPC
		}
		f.inode.size = max(f.inode.size, offset+length)
		return nil
	}, nil)
}

func (f *file) SyncData() error { return f.Sync() }

func (f *file) Sync() error {
	if f.inode == nil {
		return f.mount.do(SyncDir, f.path, f.File.Sync, nil)
	}
	return f.mount.do(Sync, f.path, func() error {
		clear(f.inode.dirty)
		return f.File.Sync()
	}, func(fault Fault) {
		if fault == IOError {
			maps.Copy(f.inode.forgotten, f.inode.dirty)
			clear(f.inode.dirty)
		}
	})
}
