// Package disk holds the file operations that the log, the state store and the
// data folder share. Each one is durable when it returns.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// ErrNewerFormat reports a file that only a later release can read.
var ErrNewerFormat = errors.New("written by a newer release of Callsign")

// A DamageError reports stored data that fails its checksum or is missing.
// It matches fault.Damaged.
type DamageError struct {
	File   string
	Offset int64 // NoOffset if the fault is not at one place
	Reason string
}

// NoOffset is the Offset of damage that concerns a file as a whole.
const NoOffset = -1

func (e *DamageError) Error() string {
	if e.Offset == NoOffset {
		return fmt.Sprintf("%q is damaged: %s", e.File, e.Reason)
	}
	return fmt.Sprintf("%q is damaged at offset %d: %s", e.File, e.Offset, e.Reason)
}

// Unwrap returns fault.Damaged.
func (e *DamageError) Unwrap() error { return fault.Damaged }

// Missing returns the damage of a file that should be there and is not.
func Missing(path string) *DamageError {
	return &DamageError{File: path, Offset: NoOffset, Reason: "the file is missing"}
}

// IsAbsent reports whether err says that a file does not exist.
func IsAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// SyncDir makes the names in dir durable.
func SyncDir(fs vfs.FS, dir string) error {
	d, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// MakeDir creates dir and its missing parents, for the owner alone.
func MakeDir(fs vfs.FS, dir string) error {
	parent := fs.PathDir(dir)
	if parent == dir {
		return nil
	}
	_, err := fs.Stat(dir)
	if err == nil {
		// An earlier attempt may have died before its sync. The parent need not
		// be ours to read, though, if someone else made dir for us.
		if err := SyncDir(fs, parent); !isForbidden(err) {
			return err
		}
		return nil
	}
	if !IsAbsent(err) {
		return err
	}
	if err := MakeDir(fs, parent); err != nil {
		return err
	}
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return SyncDir(fs, parent)
}

func isForbidden(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL)
}

// WriteFile creates path with what r holds and syncs it, but not its name.
func WriteFile(fs vfs.FS, path string, r io.Reader) error {
	f, err := fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	// File.Write may scribble on its argument, so r must not lend its memory.
	_, err = io.Copy(struct{ io.Writer }{f}, struct{ io.Reader }{r})
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// Exists reports whether there is a file or folder at path.
func Exists(fs vfs.FS, path string) (bool, error) {
	_, err := fs.Stat(path)
	if IsAbsent(err) {
		return false, nil
	}
	return err == nil, err
}

// RemoveAll deletes a file or a folder, if it is there.
func RemoveAll(fs vfs.FS, path string) error {
	if found, err := Exists(fs, path); !found {
		return err
	}
	if err := fs.RemoveAll(path); err != nil {
		return err
	}
	return SyncDir(fs, fs.PathDir(path))
}

// Rename moves a file or folder.
func Rename(fs vfs.FS, from, to string) error {
	if err := fs.Rename(from, to); err != nil {
		return err
	}
	if source := fs.PathDir(from); source != fs.PathDir(to) {
		return errors.Join(SyncDir(fs, fs.PathDir(to)), SyncDir(fs, source))
	}
	return SyncDir(fs, fs.PathDir(to))
}
