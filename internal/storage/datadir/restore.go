package datadir

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/disk"
	"github.com/callsign-mq/callsign/internal/storage/state"
	"github.com/callsign-mq/callsign/internal/storage/txlog"
)

// ErrNotEmpty reports a restore into a folder that is in use or has other files.
var ErrNotEmpty = errors.New("it is not empty; restore into a new folder, or move this one away first")

// An entry is a file of a backup that belongs to a channel.
type entry struct {
	path    string
	size    int64
	channel string
	part    string // logName, stateName or recoveryName
	file    string // its name in the log's folder
}

// readBackup calls visit with each channel's files, and returns the channels.
// No name in the stream can lead visit outside a channel's folder.
func readBackup(r io.Reader, visit func(entry, io.Reader) error) (channels []string, err error) {
	err = readArchive(r, func(path string, size int64, content io.Reader) error {
		rest, inChannels := strings.CutPrefix(path, channelsName+"/")
		folder, rest, _ := strings.Cut(rest, "/")
		channel, named := channelOf(folder)
		part, file, _ := strings.Cut(rest, "/")
		if !inChannels || !named || part != stateName && rest != recoveryName && (part != logName || !txlog.IsCopied(file)) {
			return badBackup("it has the foreign file %.200q", path)
		}
		if !slices.Contains(channels, channel) {
			channels = append(channels, channel)
		}
		return visit(entry{path, size, channel, part, file}, content)
	})
	return channels, err
}

// CheckBackup reads a backup to its end, and returns the channels in it.
func CheckBackup(r io.Reader) (channels []string, err error) {
	return readBackup(r, func(entry, io.Reader) error { return nil })
}

// unpack writes each channel of a backup to the folder that place names for it,
// and makes all of it durable.
func unpack(fs vfs.FS, r io.Reader, place func(channel string) (string, error)) ([]string, error) {
	var store *state.Store
	var storeDir string
	closeStore := func() {
		if store != nil {
			_ = store.Close() // each Import was durable
		}
	}
	defer closeStore()
	return readBackup(r, func(e entry, content io.Reader) error {
		folder, err := place(e.channel)
		if err != nil {
			return err
		}
		target := fs.PathJoin(folder, e.part)
		if e.part != stateName {
			return writeDurably(fs, fs.PathJoin(target, e.file), content)
		}
		if target != storeDir {
			closeStore()
			if store, err = state.Open(fs, target, nil); err != nil {
				return err
			}
			storeDir = target
		}
		piece, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		return store.Import(e.path, piece)
	})
}

func writeDurably(fs vfs.FS, path string, content io.Reader) error {
	if err := disk.MakeDir(fs, fs.PathDir(path)); err != nil {
		return err
	}
	if err := disk.WriteFile(fs, path, content); err != nil {
		return err
	}
	return disk.SyncDir(fs, fs.PathDir(path))
}

// Restore makes a data folder from a backup, in a place that is absent or empty,
// and returns its channels. Each will start a new epoch. Until Restore has
// succeeded, no server opens the folder as one that has data.
func Restore(fs vfs.FS, path string, r io.Reader) (channels []string, err error) {
	d := &Dir{fs: fs, path: fs.PathJoin(path)}
	channels, err = d.restore(r)
	if err = errors.Join(err, d.Close()); err != nil {
		return nil, fmt.Errorf("restore into %q: %w", d.path, err)
	}
	return channels, nil
}

func (d *Dir) restore(r io.Reader) ([]string, error) {
	err := d.lockIf(func() error {
		switch fresh, err := d.checkFormat(); {
		case fresh || errors.Is(err, errUnfinishedRestore):
			return nil
		case err == nil || errors.Is(err, ErrForeign):
			return ErrNotEmpty
		default:
			return err
		}
	})
	if err != nil {
		return nil, err
	}
	if err := writeDurably(d.fs, d.join(restoringName), strings.NewReader("")); err != nil {
		return nil, err
	}
	channels, err := d.fill(r)
	if err != nil {
		// The marker stays, lest a server start empty where data is expected.
		return nil, errors.Join(err, d.fs.RemoveAll(d.join(channelsName)))
	}
	if err := formatNote.Write(d.fs, d.join(formatName), noFields); err != nil {
		return nil, err
	}
	return channels, disk.RemoveAll(d.fs, d.join(restoringName))
}

func (d *Dir) fill(r io.Reader) ([]string, error) {
	if err := disk.RemoveAll(d.fs, d.join(channelsName)); err != nil {
		return nil, err
	}
	channels, err := unpack(d.fs, r, func(channel string) (string, error) { return d.channelPath(channel), nil })
	for i := 0; i < len(channels) && err == nil; i++ {
		err = d.addRecovery(channels[i], d.channelPath(channels[i]), nil)
	}
	return channels, err
}
