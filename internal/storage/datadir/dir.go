// Package datadir owns a server's data folder: its lock, its format and its
// layout, and the care of it as a whole: verify, salvage, backup and restore.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

const (
	formatName    = "format"
	lockName      = "lock"
	channelsName  = "channels"
	logName       = "log"
	stateName     = "state"
	restoringName = "restoring"
)

// FormatVersion rises whenever any file in a data folder, or in a backup, changes
// in a way that an older release would misread.
const FormatVersion = 2

// formatNote marks a folder as ours.
var formatNote = disk.Note{Magic: "Callsign data folder\n", Version: FormatVersion}

func noFields(*codec.Coder) {}

// Errors for a folder that cannot be opened.
var (
	ErrInUse   = errors.New("another Callsign server or command is using it")
	ErrForeign = errors.New("it is not empty and is not a Callsign data folder")

	errUnused            = errors.New("no Callsign server has stored anything there")
	errUnfinishedRestore = errors.New("a restore into it has not finished; run it again")
)

// A Dir is a locked data folder.
type Dir struct {
	fs   vfs.FS
	path string
	lock io.Closer
}

// Open locks the data folder at path, and creates it if it is absent or empty.
// A folder that is foreign or of a newer format is refused untouched.
func Open(fs vfs.FS, path string) (*Dir, error) {
	d := &Dir{fs: fs, path: fs.PathJoin(path)}
	if err := d.open(); err != nil {
		return nil, d.abandon(err)
	}
	return d, nil
}

// Upgrade marks a folder of an older format as current, so that older releases refuse
// it. It must precede any write to a channel. No other file needs changing: old
// batches and checkpoint entries are read as they are, beside new ones.
func (d *Dir) Upgrade() error {
	previous := disk.Note{Magic: formatNote.Magic, Version: FormatVersion - 1}
	err := previous.Read(d.fs, d.join(formatName), noFields)
	if errors.Is(err, disk.ErrNewerFormat) {
		return disk.SyncDir(d.fs, d.path) // an earlier run may have died before it did
	}
	if err == nil {
		err = formatNote.Write(d.fs, d.join(formatName), noFields)
	}
	if err != nil {
		return fmt.Errorf("upgrade the data folder %q to format %d: %w", d.path, FormatVersion, err)
	}
	return nil
}

// OpenExisting is Open for a folder that a server has used. It creates none.
func OpenExisting(fs vfs.FS, path string) (*Dir, error) {
	d := &Dir{fs: fs, path: fs.PathJoin(path)}
	if fresh, err := d.checkFormat(); err != nil || fresh {
		return nil, d.abandon(cmp.Or(err, errUnused))
	}
	return Open(fs, path)
}

func (d *Dir) abandon(err error) error {
	return fmt.Errorf("open the data folder %q: %w", d.path, errors.Join(err, d.Close()))
}

func (d *Dir) open() error {
	var fresh bool
	err := d.lockIf(func() (err error) {
		fresh, err = d.checkFormat()
		return err
	})
	if err == nil && fresh {
		err = formatNote.Write(d.fs, d.join(formatName), noFields)
	}
	if err != nil {
		return err
	}
	if err := disk.MakeDir(d.fs, d.join(channelsName)); err != nil {
		return err
	}
	return d.finishSwaps()
}

// lockIf makes and locks the folder if check allows it. It asks again once it
// has the lock, since only then is the answer sure to last.
func (d *Dir) lockIf(check func() error) error {
	if err := check(); err != nil {
		return err
	}
	if err := disk.MakeDir(d.fs, d.path); err != nil {
		return err
	}
	if err := d.takeLock(); err != nil {
		return err
	}
	return check()
}

// checkFormat reports whether the folder is yet to be made, or why it cannot be
// used.
func (d *Dir) checkFormat() (fresh bool, err error) {
	if err := formatNote.Read(d.fs, d.join(formatName), noFields); !disk.IsAbsent(err) {
		return false, err
	}
	names, err := d.fs.List(d.path)
	if err != nil && !disk.IsAbsent(err) {
		return false, err
	}
	// A file system's root, or a folder that was looked at, is empty enough.
	harmless := []string{lockName, formatName + disk.TempSuffix, "lost+found", ".DS_Store", ".gitkeep", ".keep",
		".snapshot", ".snapshots", ".zfs", "#recycle", "@eaDir", "System Volume Information", "$RECYCLE.BIN", "desktop.ini", "Thumbs.db",
		".fseventsd", ".Spotlight-V100", ".Trashes"}
	if i := slices.IndexFunc(names, func(name string) bool { return !slices.Contains(harmless, name) }); i >= 0 {
		switch {
		case slices.Contains(names, restoringName):
			return false, errUnfinishedRestore
		case slices.Contains(names, channelsName) && slices.Contains(names, lockName):
			return false, disk.Missing(d.join(formatName))
		}
		return false, fmt.Errorf("%w: it has %q", ErrForeign, names[i])
	}
	return true, nil
}

func (d *Dir) takeLock() error {
	if vfs.Root(d.fs) != vfs.Default {
		lock, err := d.fs.Lock(d.join(lockName))
		if errors.Is(err, syscall.EAGAIN) {
			return ErrInUse
		}
		d.lock = lock
		return err
	}
	// Pebble's lock belongs to the process, so it would let in a second server
	// of the same process that spells the path differently.
	lock := flock.New(d.join(lockName))
	locked, err := lock.TryLock()
	if locked {
		d.lock = lock
	} else if err == nil {
		err = ErrInUse
	}
	return err
}

// Close releases the folder.
func (d *Dir) Close() error {
	lock := d.lock
	d.lock = nil
	if lock == nil {
		return nil
	}
	return lock.Close()
}

func (d *Dir) join(names ...string) string {
	return d.fs.PathJoin(append([]string{d.path}, names...)...)
}

// folderName returns a channel's name as one harmless path element.
func folderName(channel string) string {
	name := url.QueryEscape(channel)
	if rest, ok := strings.CutPrefix(name, "."); ok {
		return "%2E" + rest
	}
	return name
}

// channelOf is the inverse of folderName.
func channelOf(folder string) (channel string, ok bool) {
	channel, err := url.QueryUnescape(folder)
	return channel, err == nil && channel != "" && folderName(channel) == folder
}

func (d *Dir) channelPath(channel string, names ...string) string {
	return d.join(append([]string{channelsName, folderName(channel)}, names...)...)
}

// Channel returns the folders of a channel's log and state.
func (d *Dir) Channel(name string) (logDir, stateDir string) {
	return d.channelPath(name, logName), d.channelPath(name, stateName)
}

// Channels returns the sorted names of the channels that have files here,
// whether or not they are still configured.
func (d *Dir) Channels() ([]string, error) {
	entries, err := d.fs.List(d.join(channelsName))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if name, ok := channelOf(entry); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}
