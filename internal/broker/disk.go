package broker

import (
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/txlog"
)

// A disk is the file system under the data folder. Two things keep a full one
// usable. Publishes stop while a reserve is still free. And since other programs
// may take that, a ballast file holds more, to be given up when they have.
type disk struct {
	fs      vfs.FS
	dir     string
	logger  *slog.Logger
	total   int64 // zero if the file system does not say
	reserve int64
	// tight says that the room which channels were given may no longer be there.
	tight atomic.Bool

	mu      sync.Mutex
	ballast ballastState
}

type ballastState uint8

const (
	// An earlier run may have left the file, with or without its blocks.
	ballastUnknown ballastState = iota
	ballastHeld
	ballastGone
)

const (
	ballastName     = "reserve"
	maxBallastBytes = 16 << 20
)

func newDisk(fs vfs.FS, dir string, logger *slog.Logger) *disk {
	d := &disk{fs: fs, dir: dir, logger: logger}
	if usage, err := fs.GetDiskUsage(dir); err == nil {
		d.total = int64(usage.TotalBytes)
		d.reserve = min(max(d.total/10, 4<<20), 256<<20)
	}
	return d
}

// free returns how much may still be used for messages; it may be negative.
func (d *disk) free() int64 {
	usage, err := d.fs.GetDiskUsage(d.dir)
	if err != nil || d.total == 0 {
		return math.MaxInt64 / 2
	}
	return int64(usage.AvailBytes) - d.reserve
}

// segmentBytes sizes a channel's segments so that trimming whole ones keeps close
// to its bounds, and so that the reserve has room to compact one.
func (d *disk) segmentBytes(config ChannelConfig) int64 {
	// With little or no retention a backlog still needs files of a useful size.
	size := min(max(config.RetainBytes/8, 1<<20), txlog.DefaultSegmentBytes)
	if config.MaxBytes > 0 {
		size = min(size, config.MaxBytes/16)
	}
	if d.total > 0 {
		size = min(size, d.reserve/4)
	}
	return max(size, 4<<10)
}

// tend gives the ballast up when the reserve is nearly gone, and takes it again
// once there is room.
func (d *disk) tend() {
	if d.total == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	path, size, free := d.fs.PathJoin(d.dir, ballastName), min(d.reserve, maxBallastBytes), d.free()
	// This comes first, so that no publisher gets the ballast's room.
	d.tight.Store(free < maxGrant)
	switch {
	case d.ballast != ballastGone && free < -d.reserve*3/4:
		d.logger.Warn("the disk is full; using the reserve so that subscribers can drain their backlogs")
		if d.fs.RemoveAll(path) == nil {
			d.ballast = ballastGone
		}
	case d.ballast != ballastHeld && free > size:
		d.ballast = ballastHeld
		file, err := d.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
		if err == nil {
			err = errors.Join(file.Preallocate(0, size), file.Close())
		}
		if err != nil {
			d.logger.Warn("cannot set disk space aside for when the disk is full", "error", err)
		}
	}
}

// FreeBytes returns how much this node can still take, after every reserve. It may be negative.
func (b *Broker) FreeBytes() int64 { return b.disk.free() }
