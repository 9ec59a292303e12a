package broker

import (
	"errors"
	"log/slog"
	"math"
	"sync"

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

	mu       sync.Mutex
	ballasts bool
}

const ballastName = "reserve"

func newDisk(fs vfs.FS, dir string, logger *slog.Logger) *disk {
	d := &disk{fs: fs, dir: dir, logger: logger}
	if usage, err := fs.GetDiskUsage(dir); err == nil {
		d.total = int64(usage.TotalBytes)
		d.reserve = min(max(d.total/10, 4<<20), 256<<20)
	}
	_, err := fs.Stat(fs.PathJoin(dir, ballastName))
	d.ballasts = err == nil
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
	path, size := d.fs.PathJoin(d.dir, ballastName), min(d.reserve, 16<<20)
	switch free := d.free(); {
	case d.ballasts && free < -d.reserve*3/4:
		d.logger.Warn("the disk is full; using the reserve so that subscribers can drain their backlogs")
		d.ballasts = d.fs.Remove(path) != nil
	case !d.ballasts && free > size:
		d.ballasts = true
		file, err := d.fs.Create(path, vfs.WriteCategoryUnspecified)
		if err == nil {
			err = errors.Join(file.Preallocate(0, size), file.Close())
		}
		if err != nil {
			d.logger.Warn("cannot set disk space aside for when the disk is full", "error", err)
		}
	}
}
