package broker

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// maxGrant bounds the room that a channel is given at once, so that it looks
	// at the disk again before others can have filled it.
	maxGrant = 32 << 20
	// squeezeEvery bounds how often a full channel tries to make room.
	squeezeEvery = 250 * time.Millisecond
)

// awaitRoom returns once the core may take a command that needs this many
// bytes, or has been told why there is no room for it. It returns with mu held,
// or reports false if the engine has stopped.
func (e *engine) awaitRoom(need int64) bool {
	if e.files != nil && e.core.UnsavedBytes() > 4*unsavedBytes {
		e.mu.Unlock()
		if _ = e.tidy(0); !e.lock() {
			return false
		}
	}
	for squeezed := false; ; squeezed = true {
		for e.core.OpenBytes() >= maxOpenBytes {
			e.kick()
			if e.cutMade.Wait(); e.failure.Load() != nil {
				e.mu.Unlock()
				return false
			}
		}
		if e.files == nil || need <= e.core.Room() {
			return true
		}
		lack, onDisk := e.grant(need)
		if lack <= 0 || squeezed {
			return true
		}
		e.mu.Unlock()
		e.squeeze(lack, onDisk)
		if !e.lock() {
			return false
		}
	}
}

// grant gives the core a share of the free space. It returns how many bytes are
// lacking, and whether it is the disk that lacks them. The caller holds mu.
func (e *engine) grant(need int64) (lack int64, onDisk bool) {
	b, config := e.channel.broker, e.channel.Config()
	pending := int64(e.core.OpenBytes()) + e.inFlight.Load()
	free, why := b.disk.free(), "the server's disk is full"
	onDisk = true
	if own := config.MaxBytes - e.log.Bytes(); config.MaxBytes > 0 && own < free {
		free, onDisk = own, false
		why = fmt.Sprintf("the channel has reached its max_size of %s", humanize.IBytes(uint64(config.MaxBytes)))
	}
	free = max(0, free-pending)
	// Small batches take more room than their messages, hence a fraction.
	share := min(maxGrant, free/int64(4*max(1, len(*b.channels.Load()))))
	e.core.SetRoom(min(free, max(need, share)), why)
	return need - free, onDisk
}

// squeeze gives up history that is kept only for replay: this channel's first
// and, if it is the disk that is full, then the others'.
func (e *engine) squeeze(lack int64, onDisk bool) {
	b := e.channel.broker
	// A margin spares the next batches the same wait.
	lack += 2 * b.disk.segmentBytes(e.channel.Config())
	engines := []*engine{e}
	for _, ch := range b.Channels() {
		if other := ch.engine.Load(); onDisk && other != e && other.files != nil {
			engines = append(engines, other)
		}
	}
	for _, victim := range engines {
		if lack -= victim.giveUp(lack); lack <= 0 {
			return
		}
	}
}

// giveUp frees up to about this many bytes of history, and returns how many it did.
func (e *engine) giveUp(bytes int64) int64 {
	f := e.files
	f.tidying.Lock()
	recent := time.Since(f.fruitless) < squeezeEvery
	f.tidying.Unlock()
	if recent {
		return 0
	}
	before := f.log.Bytes()
	_ = e.tidy(bytes) // it has stopped the engine or been logged
	freed := max(0, before-f.log.Bytes())
	if freed == 0 {
		f.tidying.Lock()
		f.fruitless = time.Now()
		f.tidying.Unlock()
	}
	return freed
}
