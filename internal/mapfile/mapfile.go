// Package mapfile keeps a client's own state in a locked, memory-mapped file.
// A store to the mapping is in the operating system's hands at once, so it
// survives the death of the process without a system call. It survives the loss
// of power only after Sync.
package mapfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/edsrzf/mmap-go"
	"github.com/gofrs/flock"
)

// Errors that refuse a file and leave it untouched.
var (
	ErrLocked  = errors.New("the file is in use by another client")
	ErrForeign = errors.New("the file is not this client's")
)

// A File is a locked path, and after Replace the mapping of what is there.
type File struct {
	path string
	lock *flock.Flock
	file *os.File
	data mmap.MMap
}

// Lock takes path for this File alone, and returns what it holds: nothing if it
// does not exist. The lock is on a file beside it, since Replace swaps path itself.
func Lock(path string) (*File, []byte, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, nil, err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	f := &File{path: path, lock: flock.New(path + ".lock")}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, nil, err
	} else if !locked {
		return nil, nil, ErrLocked
	}
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, content, nil
}

// Replace swaps content in atomically and durably, and returns its mapping.
// Earlier mappings become invalid, also if it fails. Every byte is really
// written, because a store to a hole on a full disk would kill the process.
func (f *File) Replace(content []byte) ([]byte, error) {
	if err := f.unmap(); err != nil {
		return nil, err
	}
	next := f.path + ".new"
	if err := writeSynced(next, content); err != nil {
		_ = os.Remove(next)
		return nil, err
	}
	if err := os.Rename(next, f.path); err != nil {
		return nil, err
	}
	if err := syncDir(filepath.Dir(f.path)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(f.path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	data, err := mmap.Map(file, mmap.RDWR, 0)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("map into memory: %w", err), file.Close())
	}
	f.file, f.data = file, data
	return data, nil
}

// Sync blocks until the mapping is on disk.
func (f *File) Sync() error {
	if f.data == nil {
		return nil
	}
	return f.data.Flush()
}

// Close syncs the file, ends the mapping and gives up the lock.
func (f *File) Close() error { return errors.Join(f.Sync(), f.unmap(), f.lock.Unlock()) }

func (f *File) unmap() error {
	if f.data == nil {
		return nil
	}
	err := errors.Join(f.data.Unmap(), f.file.Close())
	f.file, f.data = nil, nil
	return err
}

// Store writes v, little-endian, to the 8-byte aligned start of b. A kill leaves
// the old value or the new one, and never the new one without earlier stores.
func Store(b []byte, v uint64) {
	var little [8]byte
	binary.LittleEndian.PutUint64(little[:], v)
	atomic.StoreUint64((*uint64)(unsafe.Pointer(&b[:8][0])), binary.NativeEndian.Uint64(little[:]))
}

func writeSynced(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(content); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // a folder cannot be synced there
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
