package datadir

import (
	"errors"
	"fmt"
	"io"
)

// Snapshots are a folder's channels, for a backup.
type Snapshots []*Snapshot

// SnapshotAll has take make a snapshot of every channel that has files here,
// whether or not it is still configured. With nil, take leaves one out.
func (d *Dir) SnapshotAll(take func(channel string) (*Snapshot, error)) (Snapshots, error) {
	names, err := d.Channels()
	if err != nil {
		return nil, err
	}
	var all Snapshots
	for _, name := range names {
		s, err := take(name)
		if err != nil {
			all.Close()
			return nil, err
		}
		if s != nil {
			all = append(all, s)
		}
	}
	return all, nil
}

// Close releases them.
func (all Snapshots) Close() {
	for _, s := range all {
		s.Close()
	}
}

// A Backup is the channels that go into one. It can be written once, and must be closed.
type Backup struct {
	Snapshots
	Remote []Remote
}

// A Remote is a channel that another node holds.
type Remote struct {
	Channel string
	Bytes   int64 // roughly
	// Open returns a backup of that channel alone.
	Open func() (io.ReadCloser, error)
}

// Bytes returns roughly the backup's size.
func (b *Backup) Bytes() (size int64) {
	for _, s := range b.Snapshots {
		size += s.Bytes()
	}
	for _, r := range b.Remote {
		size += r.Bytes
	}
	return size
}

// Write writes the backup, and checks what it reads on the way. After an error the
// stream ends with the reason, and nothing will restore it.
func (b *Backup) Write(w io.Writer) error {
	a, err := startArchive(w)
	if err != nil {
		return err
	}
	for _, s := range b.Snapshots {
		if err := s.write(a); err != nil {
			return a.abandon(fmt.Errorf("back up channel %q: %w", s.channel, err))
		}
	}
	for _, r := range b.Remote {
		if err := r.write(a); err != nil {
			return a.abandon(fmt.Errorf("back up channel %q: %w", r.Channel, err))
		}
	}
	return a.finish()
}

func (r Remote) write(a *archiveWriter) error {
	backup, err := r.Open()
	if err != nil {
		return err
	}
	defer backup.Close()
	found, err := readBackup(backup, func(e entry, content io.Reader) error {
		if e.channel != r.Channel {
			return fmt.Errorf("the node sent channel %q", e.channel)
		}
		w, err := a.create(e.path, e.size)
		if err == nil {
			_, err = io.Copy(w, content)
		}
		return err
	})
	if err == nil && len(found) == 0 {
		return errors.New("the node sent no channel")
	}
	return err
}
