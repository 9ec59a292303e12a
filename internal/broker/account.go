package broker

import (
	"io"
	"maps"
	"math"
	"syscall"
)

// The account of disk space. The file system says what is available, so all that
// has been written counts by itself, whoever wrote it: logs, checkpoints, the
// cluster's streams, copies, what is set aside and other programs' files. The
// account subtracts what has been accepted and is yet to be written, and a reserve:
//
//	free = available - every channel's pending bytes - the largest compaction - reserve
//
// Each kind of write stops at a level of its own, so that those which free space
// go on after those which take it:
//
//	messages and map values      free is 0
//	new names and durables       a quarter of the reserve is used
//	a copy from another node     half of the reserve is used
//	checkpoints and compactions  only the floor is available
//	acknowledgements, deletions  nothing is available

// unlimited stands for the room on a file system that does not give its size.
const unlimited = math.MaxInt64 / 2

// A claim is the space that a channel needs besides its files.
type claim struct {
	pending    int64 // batches and checkpoints that are not yet written
	compaction int64 // for the output of a compaction of its state
}

// setClaim replaces a channel's claim.
func (d *disk) setClaim(channel string, c claim) {
	d.claimsMu.Lock()
	defer d.claimsMu.Unlock()
	old := d.claims[channel]
	d.claims[channel] = c
	if c.compaction < old.compaction && old.compaction == d.sum.compaction { // another may be the largest now
		d.sumClaims()
		return
	}
	d.sum = claim{d.sum.pending + c.pending - old.pending, max(d.sum.compaction, c.compaction)}
	d.claimed.Store(d.sum.pending + d.sum.compaction)
}

// keepClaims drops the claims of channels that no longer have files open.
func (d *disk) keepClaims(configs map[string]ChannelConfig) {
	d.claimsMu.Lock()
	defer d.claimsMu.Unlock()
	maps.DeleteFunc(d.claims, func(name string, _ claim) bool {
		config, ok := configs[name]
		return !ok || !config.Persistent()
	})
	d.sumClaims()
}

// sumClaims counts one compaction only, since on a full disk they take turns.
func (d *disk) sumClaims() {
	var sum claim
	for _, c := range d.claims {
		sum = claim{sum.pending + c.pending, max(sum.compaction, c.compaction)}
	}
	d.sum = sum
	d.claimed.Store(sum.pending + sum.compaction)
}

// available asks the file system what it has left.
func (d *disk) available() int64 {
	d.measuring.Lock()
	defer d.measuring.Unlock()
	written, available := d.written.Load(), int64(unlimited)
	if usage, err := d.fs.GetDiskUsage(d.dir); err == nil && d.total > 0 {
		available = int64(usage.AvailBytes)
	}
	d.writableUpTo.Store(written + available)
	return available
}

// lastAvailable returns the last answer of available, less the batches written since.
// Unlike that, it may be called under a core's lock.
func (d *disk) lastAvailable() int64 { return d.writableUpTo.Load() - d.written.Load() }

// free returns how much may still be used for messages; it may be negative.
func (d *disk) free() int64 {
	d.available()
	return d.lastFree()
}

// lastFree is free by lastAvailable.
func (d *disk) lastFree() int64 { return d.lastAvailable() - d.claimed.Load() - d.reserve }

// isFull reports whether messages are being refused for lack of disk space.
func (d *disk) isFull() bool { return d.lastFree() < 0 }

// FreeBytes returns how much this node can still take, after every reserve. It may be negative.
func (b *Broker) FreeBytes() int64 { return b.disk.free() }

// floor is what upkeep leaves for the commits beside it.
func (d *disk) floor() int64 { return d.ballastBytes() / 4 }

// upkeepRoom returns how much a compaction may write.
func (d *disk) upkeepRoom() int64 { return d.available() - d.saving.Load() - d.floor() }

// fitsCheckpoint reports whether a checkpoint can be written. A small one may go
// below the floor, since nothing can be freed without one.
func (d *disk) fitsCheckpoint(bytes int64) bool {
	available := d.available() - d.saving.Load()
	return bytes <= available-min(d.floor(), available/2)
}

// limitCopy makes a copy from another node fail before it takes the reserve.
func (d *disk) limitCopy(r io.Reader) io.Reader { return &limitedCopy{from: r, disk: d} }

const copyStepBytes = 1 << 20

type limitedCopy struct {
	from io.Reader
	disk *disk
	left int64 // until the next look at the disk
}

func (c *limitedCopy) Read(p []byte) (int, error) {
	if c.left <= 0 {
		c.left = min(c.disk.free()+c.disk.reserve/2, copyStepBytes)
	}
	if c.left <= 0 {
		return 0, syscall.ENOSPC
	}
	n, err := c.from.Read(p[:min(int64(len(p)), c.left)])
	c.left -= int64(n)
	return n, err
}
