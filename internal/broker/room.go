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
	// After a squeeze that made too little room, publishes are refused without
	// another for squeezeRest times its duration. So refusals stay cheap, and end
	// soon after subscribers have made room.
	squeezeRest = 4
	// replicatedCopies is how often a node's disk holds a batch for a while: in
	// JetStream's Raft log, in its stream, and in the channel's log.
	replicatedCopies = 3
	// clusterStateBytes is how far names and durables may go beyond a majority's room.
	// It is a quarter of the smallest reserve, since the other nodes' are not known.
	clusterStateBytes = 1 << 20
)

const (
	diskFull    = "the server's disk is full"
	clusterFull = "the disks of a majority of the cluster's nodes are full"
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

// copies returns how many bytes of disk a byte of a batch takes at first.
func (e *engine) copies() int64 {
	if e.channel.broker.replicated {
		return replicatedCopies
	}
	return 1
}

func (e *engine) unwrittenBytes() int64 { return int64(e.core.OpenBytes()) + e.inFlight.Load() }

// updateClaim tells the disk's account what the channel will write, with a command
// of the given size that it is about to take. The caller holds mu.
func (e *engine) updateClaim(command int64) {
	growth, rewritten := e.core.PendingBytes()
	e.channel.broker.disk.setClaim(e.channel.name, claim{
		pending:    (e.unwrittenBytes()+command)*e.copies() + growth + rewritten,
		compaction: e.files.state.CompactionBytes(growth),
	})
}

// room returns how many more bytes of batches this node's disk has room for, and
// how many the channel's max_size allows. Either may be negative. The caller holds mu.
func (e *engine) room() (onDisk, own int64) {
	e.updateClaim(0)
	own = unlimited
	if most := e.channel.Config().MaxBytes; most > 0 {
		own = most - e.log.Bytes() - e.segmentBytes() // a segment's file grows ahead of its contents
	}
	return e.channel.broker.disk.free() / e.copies(), own - e.unwrittenBytes()
}

// StateRoom implements channel.Account. The caller holds mu.
func (e *engine) StateRoom() (bytes int64, why string) {
	e.updateClaim(0)
	disk := e.channel.broker.disk
	onDisk, inCluster := disk.free()+disk.reserve/4, e.clusterRoom()+clusterStateBytes
	if inCluster < onDisk {
		return inCluster, clusterFull
	}
	return onDisk, diskFull
}

// grant gives the core a share of the free space, and reports whether that covers
// need. The caller holds mu.
func (e *engine) grant(need int64) bool {
	free, own := e.room()
	why := diskFull
	if inCluster := e.clusterRoom()/replicatedCopies - e.unwrittenBytes(); e.replicator != nil && inCluster < free {
		free, why = inCluster, clusterFull
	}
	if own < free {
		free, why = own, fmt.Sprintf("the channel has reached its max_size of %s", humanize.IBytes(uint64(e.channel.Config().MaxBytes)))
	}
	free = max(0, free)
	// Small batches take more room than their messages, hence a fraction.
	share := min(maxGrant, free/int64(4*max(1, len(*e.channel.broker.channels.Load()))))
	e.core.SetRoom(min(free, max(need, share)), why)
	if need > share && need <= free {
		e.updateClaim(need) // so that no other channel is given the same room
	}
	return need <= free
}

// reviewRoom runs at each tick. The caller holds mu.
func (e *engine) reviewRoom() {
	e.updateClaim(0)
	e.core.DeleteTemporaryNames()
	if e.replicator != nil {
		e.core.SetRoom(0, "") // the other nodes' room has changed since the last grant
	}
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

// makeRoom frees what deleted and replaced state takes, and gives up history that
// is kept only for replay, until need bytes fit on this node:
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
	lack := max((need-onDisk)*e.copies(), need-own) + 2*e.segmentBytes()
	e.giveUp(lack)
	for _, ch := range b.Channels() {
		if other, lack := ch.engine.Load(), need*e.copies()-b.disk.free(); lack > 0 && other != e && other.files != nil {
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
