package datadir

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/disk"
	"github.com/callsign-mq/callsign/internal/storage/state"
	"github.com/callsign-mq/callsign/internal/storage/txlog"
)

// A Snapshot is one channel at one instant: a checkpoint, and the log that goes
// with it. Until it is written or closed, compaction frees none of its space.
type Snapshot struct {
	channel  string
	state    *state.Snapshot
	log      *txlog.Snapshot
	recovery []byte  // the note, if a recovery is pending
	own      *stores // if they were opened for the snapshot
}

// SnapshotOpen takes a snapshot of a running channel. No compaction may run
// during the call; afterwards anything may. Closing the log or the store never
// waits for the snapshot, which then fails.
func (d *Dir) SnapshotOpen(channel string, log *txlog.Log, store *state.Store) (*Snapshot, error) {
	s := &Snapshot{channel: channel}
	lost, pending, err := d.Recovery(channel)
	if pending {
		s.recovery = recoveryNote.Encode(lost.Code)
	}
	if err == nil {
		s.state, err = store.Snapshot()
	}
	if err == nil {
		s.log = log.Snapshot()
		if err = s.log.Continues(s.state.Index()); err != nil {
			s.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("back up channel %q: %w", channel, err)
	}
	return s, nil
}

// SnapshotClosed takes a snapshot of a channel that is not running.
func (d *Dir) SnapshotClosed(channel string) (*Snapshot, error) {
	own, err := openStores(d.fs, d.channelPath(channel))
	if err != nil {
		return nil, fmt.Errorf("back up channel %q: %w", channel, err)
	}
	s, err := d.SnapshotOpen(channel, own.log, own.state)
	if err != nil {
		return nil, errors.Join(err, own.close())
	}
	s.own = own
	return s, nil
}

// Channel returns the name of the snapshot's channel.
func (s *Snapshot) Channel() string { return s.channel }

// LastIndex returns the index of the snapshot's last batch.
func (s *Snapshot) LastIndex() uint64 { return s.log.LastIndex() }

// Bytes returns roughly the size of the snapshot's log.
func (s *Snapshot) Bytes() int64 { return s.log.Bytes() }

// Close releases the snapshot.
func (s *Snapshot) Close() {
	if s.state != nil {
		s.state.Close()
	}
	s.log.Close()
	if s.own != nil {
		_ = s.own.close() // they were only read
	}
}

// WriteBackup is Backup.Write for snapshots alone.
func WriteBackup(w io.Writer, snapshots ...*Snapshot) error {
	return (&Backup{Snapshots: snapshots}).Write(w)
}

func (s *Snapshot) write(a *archiveWriter) error {
	root, pieces := path.Join(channelsName, folderName(s.channel)), 0
	err := s.state.Export(func(piece []byte) error {
		pieces++
		return a.add(path.Join(root, stateName, strconv.Itoa(pieces)), piece)
	})
	s.state.Close()
	if err != nil {
		return err
	}
	err = s.log.Copy(func(name string, size int64) (io.Writer, error) {
		return a.create(path.Join(root, logName, name), size)
	})
	if err != nil || s.recovery == nil {
		return err
	}
	return a.add(path.Join(root, recoveryName), s.recovery)
}

// stores are a channel's log and state, open for reading.
type stores struct {
	log   *txlog.Log
	state *state.Store
}

func openStores(fs vfs.FS, folder string) (*stores, error) {
	store, err := state.OpenReadOnly(fs, fs.PathJoin(folder, stateName))
	if err != nil {
		return nil, err
	}
	logDir := fs.PathJoin(folder, logName)
	log, err := txlog.OpenReadOnly(fs, logDir)
	if disk.IsAbsent(err) { // a server would start an empty one
		log, err = txlog.Open(vfs.NewMem(), logDir, txlog.Options{})
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return &stores{log, store}, nil
}

func (s *stores) close() error { return errors.Join(s.log.Close(), s.state.Close()) }
