package broker

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// maxGrant bounds the room that a channel is given at once, so that it looks
	// at the disk again before others can have filled it.
	maxGrant = 32 << 20
	// After a squeeze that made too little room, publishes are refused without
	// another for squeezeRest times its duration. So refusals stay cheap, and end
	// soon after subscribers have made room.
	squeezeRest = 4
)

// pressure is the state of a channel that is short of room. The engine's mu guards it.
type pressure struct {
	squeezing bool // publishers wait, so that none takes the room that is being made
	restUntil time.Time
}

// awaitRoom returns once the core may take a command that needs this many
// bytes, or has been told why there is no room for it. It returns with mu held,
// or reports false if the engine has stopped.
func (e *engine) awaitRoom(need int64) bool {
	f := e.files
	if f != nil && e.core.UnsavedBytes() > 4*unsavedBytes {
		e.mu.Unlock()
		if _ = e.tidy(); !e.lock() {
			return false
		}
	}
	for e.core.OpenBytes() >= maxOpenBytes || f != nil && f.squeezing {
		if e.core.OpenBytes() >= maxOpenBytes {
			e.kick()
		}
		if e.cutMade.Wait(); e.failure.Load() != nil {
			e.mu.Unlock()
			return false
		}
	}
	if f == nil || need <= e.core.Room() && !e.channel.broker.disk.tight.Load() || e.grant(need) {
		return true
	}
	if !e.makeRoom(need) {
		return false
	}
	e.grant(need)
	return true
}

// room returns how many more bytes the disk has for the channel, and how many
// its max_size allows. Either may be negative. The caller holds mu.
func (e *engine) room() (onDisk, own int64) {
	pending := int64(e.core.OpenBytes()) + e.inFlight.Load()
	own = math.MaxInt64 / 2
	if most := e.channel.Config().MaxBytes; most > 0 {
		own = most - e.log.Bytes() - e.segmentBytes() // a segment's file grows ahead of its contents
	}
	return e.channel.broker.disk.free() - pending, own - pending
}

// grant gives the core a share of the free space, and reports whether that covers
// need. The caller holds mu.
func (e *engine) grant(need int64) bool {
	onDisk, own := e.room()
	free, why := max(0, min(onDisk, own)), "the server's disk is full"
	if own < onDisk {
		why = fmt.Sprintf("the channel has reached its max_size of %s", humanize.IBytes(uint64(e.channel.Config().MaxBytes)))
	}
	// Small batches take more room than their messages, hence a fraction.
	share := min(maxGrant, free/int64(4*max(1, len(*e.channel.broker.channels.Load()))))
	e.core.SetRoom(min(free, max(need, share)), why)
	return need <= free
}

// keepWithinBounds makes room that no publisher is asking for: another program
// has filled the disk, max_size has been lowered, or the channel follows another node.
func (e *engine) keepWithinBounds() {
	most := e.channel.Config().MaxBytes
	if !e.channel.broker.disk.tight.Load() && (most == 0 || e.log.Bytes() <= most) || !e.lock() {
		return
	}
	// If the last try made too little room, it is backlogs that fill it, and they drain slowly.
	if time.Since(e.files.restUntil) < checkpointEvery || e.makeRoom(0) {
		e.mu.Unlock()
	}
}

// makeRoom gives up history that is kept only for replay, until need bytes fit:
// this channel's first and, if it is the disk that is full, then the others'.
// It is called with mu held, and returns like awaitRoom.
func (e *engine) makeRoom(need int64) bool {
	f, b, config, began := e.files, e.channel.broker, e.channel.Config(), time.Now()
	onDisk, own := e.room()
	hopeless := config.MaxBytes > 0 && need > config.MaxBytes
	if need <= min(onDisk, own) || hopeless || f.squeezing || began.Before(f.restUntil) {
		return true
	}
	f.squeezing = true
	e.mu.Unlock()

	// A margin spares the next batches the same wait.
	lack := need - min(onDisk, own) + 2*e.segmentBytes()
	e.giveUp(lack)
	for _, ch := range b.Channels() {
		if other, lack := ch.engine.Load(), need-b.disk.free(); lack > 0 && other != e && other.files != nil {
			other.giveUp(lack + 2*other.segmentBytes())
		}
	}

	if !e.lock() {
		return false
	}
	f.squeezing = false
	e.cutMade.Broadcast()
	if onDisk, own = e.room(); need > min(onDisk, own) {
		f.restUntil = time.Now().Add(squeezeRest * time.Since(began))
	}
	return true
}
