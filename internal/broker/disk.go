package broker

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/txlog"
)

// A disk is the file system under the data folder. Two things keep a full one
// usable. Its account stops publishes while a reserve is free. And since other programs
// may take that, a ballast file holds more, to be given up when they have.
type disk struct {
	fs      vfs.FS
	dir     string
	logger  *slog.Logger
	total   int64 // zero if the file system does not say
	reserve int64
	// tight says that the room which channels were given may no longer be there.
	tight atomic.Bool

	claimsMu sync.Mutex
	claims   map[string]claim // by channel
	sum      claim            // of claims, but only the largest compaction
	claimed  atomic.Int64     // what that comes to
	saving   atomic.Int64     // the size of the checkpoints that are being written
	// compactingState is held by the one channel that compacts its state to make room.
	compactingState sync.Mutex
	storeOpenings   turnQueue

	measuring    sync.Mutex   // keeps an older answer of the file system from replacing a newer
	written      atomic.Int64 // bytes of batches, ever
	writableUpTo atomic.Int64 // written plus what was available, at the last answer

	// One watch keeps the ballast and tight up to date for all channels, of which any may be idle.
	watchMu  sync.Mutex
	watchers int
	watch    worker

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
	d := &disk{fs: fs, dir: dir, logger: logger, claims: map[string]claim{}}
	if usage, err := fs.GetDiskUsage(dir); err == nil {
		d.total = int64(usage.TotalBytes)
		d.reserve = min(max(d.total/10, 4<<20), 256<<20)
	}
	return d
}

func (d *disk) ballastBytes() int64 { return min(d.reserve, maxBallastBytes) }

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

// adjustBallast gives the ballast up when the reserve is nearly gone, and takes it again
// once there is room.
func (d *disk) adjustBallast() {
	if d.total == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	size, free := d.ballastBytes(), d.free()
	// This comes first, so that no publisher gets the ballast's room.
	d.tight.Store(free < maxGrant)
	switch {
	case free < 0 && d.available() < d.reserve/4:
		d.removeBallast()
	case d.ballast != ballastHeld && free > size:
		d.ballast = ballastHeld
		file, err := d.fs.OpenReadWrite(d.fs.PathJoin(d.dir, ballastName), vfs.WriteCategoryUnspecified)
		if err == nil {
			err = errors.Join(file.Preallocate(0, size), file.Close())
		}
		if err != nil {
			d.logger.Warn("cannot set disk space aside for when the disk is full", "error", err)
		}
	}
}

// beginWatching has the ballast adjusted at each tick, until each caller has called endWatching.
func (d *disk) beginWatching() {
	d.watchMu.Lock()
	defer d.watchMu.Unlock()
	d.watchers++
	if d.watchers == 1 {
		d.watch.start(func() {
			d.adjustBallast()
			d.watch.wakeIn(tickEvery)
		})
		d.watch.wake()
	}
}

func (d *disk) endWatching() {
	d.watchMu.Lock()
	defer d.watchMu.Unlock()
	d.watchers--
	if d.watchers == 0 {
		d.watch.stop()
	}
}

// releaseBallast is for upkeep that cannot free space without it.
func (d *disk) releaseBallast() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tight.Store(true)
	d.removeBallast()
}

func (d *disk) removeBallast() {
	if d.ballast == ballastGone {
		return
	}
	d.logger.Warn("the disk is full; using the reserve so that backlogs can be drained and data deleted")
	err := d.fs.RemoveAll(d.fs.PathJoin(d.dir, ballastName))
	if err == nil {
		d.ballast = ballastGone
	}
}
