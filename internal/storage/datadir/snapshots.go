package datadir

// Snapshots are what goes into a backup of the whole folder.
type Snapshots []*Snapshot

// SnapshotAll has take make a snapshot of every channel that has files here,
// whether or not it is still configured.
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
		all = append(all, s)
	}
	return all, nil
}

// Bytes returns roughly the size of their backup.
func (all Snapshots) Bytes() (size int64) {
	for _, s := range all {
		size += s.Bytes()
	}
	return size
}

// Close releases them.
func (all Snapshots) Close() {
	for _, s := range all {
		s.Close()
	}
}
