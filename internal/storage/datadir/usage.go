package datadir

import "strings"

// Usage is the size of the files in a data folder, but for running channels' logs.
type Usage struct {
	States       int64 // of the running channels, with the output of compactions
	Unconfigured int64 // channels that are not running
	Incoming     int64 // copies that are being received
	SetAside     int64 // copies that were replaced, and what salvage kept
	Other        int64 // the cluster's streams, mostly
}

// Usage adds up the folder, but for the files at its top.
// A file that it cannot read counts as empty.
func (d *Dir) Usage(running func(channel string) bool) (u Usage) {
	folders, _ := d.fs.List(d.join(channelsName))
	for _, folder := range folders {
		path := d.join(channelsName, folder)
		switch name, isChannel := channelOf(folder); {
		case isChannel && running(name):
			u.States += d.folderBytes(d.channelPath(name, stateName))
		case isChannel:
			u.Unconfigured += d.folderBytes(path)
		case strings.HasSuffix(folder, incomingSuffix):
			u.Incoming += d.folderBytes(path)
		default:
			u.SetAside += d.folderBytes(path)
		}
	}
	names, _ := d.fs.List(d.path)
	for _, name := range names {
		switch name {
		case channelsName:
		case damagedName:
			u.SetAside += d.folderBytes(d.join(name))
		default:
			u.Other += d.folderBytes(d.join(name))
		}
	}
	return u
}

// folderBytes returns the size of the files under path, or 0 if it is no folder.
func (d *Dir) folderBytes(path string) (size int64) {
	if info, err := d.fs.Stat(path); err != nil || !info.IsDir() {
		return 0
	}
	names, _ := d.fs.List(path)
	for _, name := range names {
		child := d.fs.PathJoin(path, name)
		if info, err := d.fs.Stat(child); err == nil && !info.IsDir() {
			size += info.Size()
		} else {
			size += d.folderBytes(child)
		}
	}
	return size
}
