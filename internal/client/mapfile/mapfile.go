// Package mapfile keeps a client's own state in a locked, memory-mapped file.
// A store to the mapping is in the operating system's hands at once, so it
// survives the death of the process without a system call. It survives the loss
// of power only after Sync.
package mapfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/edsrzf/mmap-go"
	"github.com/gofrs/flock"
)

// Errors that refuse a file and leave it untouched.
var (
	ErrLocked  = errors.New("the file is in use by another client")
	ErrForeign = errors.New("the file is not this client's")
)

// A File is a locked path, and after Map or Replace the mapping of what is there.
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
	content, err := ReadFile(path)
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, content, nil
}

// Path returns where the file is, with links resolved.
func (f *File) Path() string { return f.path }

// Replace swaps content in as WriteFile does, and returns its mapping. Earlier
// mappings become invalid, also if it fails. Every byte is really written, so that
// on most file systems no store to the mapping needs room.
func (f *File) Replace(content []byte) ([]byte, error) {
	if err := f.unmap(); err != nil {
		return nil, err
	}
	if err := WriteFile(f.path, content); err != nil {
		return nil, err
	}
	return f.Map()
}

// Map returns the mapping of a file that has none yet. Use it only through Write.
func (f *File) Map() ([]byte, error) {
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
	if err := f.data.Flush(); err != nil {
		return err
	}
	return f.file.Sync() // on macOS, only this empties the drive's cache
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
