package broker

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

// Snapshots captures the stored channels for a backup, and lets them run on. Each has all
// that was acknowledged before the call or, in a cluster, what this node has of that.
// Of those that are configured with persistence, it takes the ones that are wanted.
func (b *Broker) Snapshots(wanted func(*Channel) bool) (datadir.Snapshots, error) {
	b.changing.Lock()
	defer b.changing.Unlock()
	if b.closed.Load() {
		return nil, errors.New("the server is stopping")
	}
	return b.dir.SnapshotAll(func(name string) (*datadir.Snapshot, error) {
		switch ch := b.Channel(name); {
		case ch == nil || !ch.Config().Persistent():
			return b.dir.SnapshotClosed(name)
		case wanted(ch):
			return ch.engine.Load().snapshot()
		}
		return nil, nil
	})
}

// WriteBackup writes a backup of this channel alone, for another node to pass on.
func (ch *Channel) WriteBackup(w io.Writer) error {
	e := ch.engine.Load()
	snapshot, err := e.snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return ch.noteReadDamage(e.core, datadir.WriteBackup(w, snapshot))
}

// snapshot takes one of a persistent channel, whether it leads or follows.
func (e *engine) snapshot() (*datadir.Snapshot, error) {
	snapshot, err := e.storage.snapshot()
	if err != nil {
		return nil, fmt.Errorf("back up channel %q: %w", e.channel.name, cmp.Or(e.core.err(), err))
	}
	return snapshot, nil
}

// DiskBytes returns the size of the file system under the data folder, and how
// much of it is free. Both are zero if it does not say.
func (b *Broker) DiskBytes() (total, free uint64) {
	usage, _ := b.fs.GetDiskUsage(b.disk.dir)
	return usage.TotalBytes, usage.AvailBytes
}
