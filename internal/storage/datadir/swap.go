package datadir

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// A channel's folder is replaced by renames among its siblings, whose names
// end in these suffixes. No channel's folder has an "@" in its name.
//
//	name@building -> name@ready      the new files are complete; or from name@incoming
//	name          -> name@removed    the point of no return; or to another Fate
//	name@ready    -> name
const (
	buildingSuffix = "@building"
	incomingSuffix = "@incoming"
	readySuffix    = "@ready"
	removedSuffix  = "@removed"
	asideSuffix    = "@aside"
)

// A Fate is what becomes of the files that Incoming.Install replaces. They take the place
// of any that had that fate before, but foreign ones then get a number.
type Fate string

// The fates.
const (
	Deleted Fate = removedSuffix
	Aside   Fate = asideSuffix // kept while there is room
	Foreign Fate = "@foreign"  // kept for good: they come from outside the cluster
)

// FormerPath returns where a channel's files are kept once they have met a fate.
func (d *Dir) FormerPath(channel string, fate Fate) string {
	return d.channelPath(channel) + string(fate)
}

// swap replaces a channel's folder by one that fill makes durable.
func (d *Dir) swap(channel string, fill func(folder string) error) error {
	folder := d.channelPath(channel)
	if err := d.finishSwap(folder); err != nil {
		return err
	}
	if err := fill(folder + buildingSuffix); err != nil {
		return errors.Join(err, d.finishSwap(folder))
	}
	return d.swapIn(folder, folder+buildingSuffix, Deleted)
}

// swapIn replaces a channel's folder by one that is complete and durable.
func (d *Dir) swapIn(folder, complete string, old Fate) error {
	err := disk.Rename(d.fs, complete, folder+readySuffix)
	if err == nil {
		err = d.move(folder, string(old))
	}
	return errors.Join(err, d.finishSwap(folder))
}

// Lacks reports whether it is certain that a channel has no files.
func (d *Dir) Lacks(channel string) bool {
	found, err := disk.Exists(d.fs, d.channelPath(channel))
	return !found && err == nil
}

// Create makes a channel's folder, unless it has one.
func (d *Dir) Create(channel string) error {
	if err := d.finishSwap(d.channelPath(channel)); err != nil {
		return err
	}
	return disk.MakeDir(d.fs, d.channelPath(channel))
}

// RemoveAside deletes the files of a channel that were set aside.
func (d *Dir) RemoveAside(channel string) error {
	return disk.RemoveAll(d.fs, d.FormerPath(channel, Aside))
}

// StoredBytes returns the size of a channel's files, and of those that were set aside.
func (d *Dir) StoredBytes(channel string) (inUse, aside int64) {
	return d.folderBytes(d.channelPath(channel)), d.folderBytes(d.FormerPath(channel, Aside))
}

// StateBytes returns the size of a channel's checkpoints.
func (d *Dir) StateBytes(channel string) int64 {
	return d.folderBytes(d.channelPath(channel, stateName))
}

// Remove takes away the files of a channel that is not running, all or none.
func (d *Dir) Remove(channel string, fate Fate) error {
	folder := d.channelPath(channel)
	err := d.finishSwap(folder)
	if err == nil {
		err = d.move(folder, string(fate))
	}
	if err = errors.Join(err, d.finishSwap(folder)); err != nil {
		return fmt.Errorf("remove the files of channel %q: %w", channel, err)
	}
	return nil
}

// move adds a suffix to a folder's name, if the folder exists.
func (d *Dir) move(folder, suffix string) error {
	if found, err := disk.Exists(d.fs, folder); !found {
		return err
	}
	makeWay := disk.RemoveAll
	if Fate(suffix) == Foreign {
		makeWay = renumber
	}
	if err := makeWay(d.fs, folder+suffix); err != nil {
		return err
	}
	return disk.Rename(d.fs, folder, folder+suffix)
}

// renumber adds the first number that is free to a folder's name, if the folder exists.
func renumber(fs vfs.FS, folder string) error {
	taken, err := disk.Exists(fs, folder)
	for n := 1; taken; n++ {
		numbered := fmt.Sprintf("%s-%d", folder, n)
		if taken, err = disk.Exists(fs, numbered); !taken && err == nil {
			return disk.Rename(fs, folder, numbered)
		}
	}
	return err
}

// finishSwap completes a swap that is past its point of no return, undoes any
// other, and deletes what is left over.
func (d *Dir) finishSwap(folder string) error {
	present, err := disk.Exists(d.fs, folder)
	if err != nil {
		return err
	}
	ready, err := disk.Exists(d.fs, folder+readySuffix)
	switch {
	case ready && present:
		// Half deleted, it must not look ready.
		err = d.move(folder+readySuffix, removedSuffix)
	case ready:
		err = disk.Rename(d.fs, folder+readySuffix, folder)
	}
	leftOver := []string{buildingSuffix, removedSuffix, readySuffix + removedSuffix}
	if planned, statErr := disk.Exists(d.fs, d.fs.PathJoin(folder+incomingSuffix, planName)); !planned && statErr == nil {
		leftOver = append(leftOver, incomingSuffix)
	}
	for _, suffix := range leftOver {
		if err == nil {
			err = disk.RemoveAll(d.fs, folder+suffix)
		}
	}
	return err
}

func (d *Dir) finishSwaps() error {
	entries, err := d.fs.List(d.join(channelsName))
	for i := 0; i < len(entries) && err == nil; i++ {
		folder, _, suffixed := strings.Cut(entries[i], "@")
		if _, ours := channelOf(folder); ours && suffixed {
			err = d.finishSwap(d.join(channelsName, folder))
		}
	}
	return err
}
