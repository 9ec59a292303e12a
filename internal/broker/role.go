package broker

import (
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A role is what an engine is to its channel. Each starts as a follower, and may become
// an owner once. To follow again, the channel opens another engine.
type role interface {
	// refusal returns why the core takes no commands, or nil if it does.
	refusal() *fault.Error
	// hasWork reports whether a commit would have anything to do.
	hasWork(*channel.Channel) bool
	// endBatch ends the batch that the core is gathering.
	endBatch(*channel.Channel) (channel.Output, error)
	// replicate reports whether the batch may be stored here, and its events posted.
	replicate(channel.Output) bool
	// clusterRoom returns how many bytes each node of a majority has free, or unlimited.
	// It does not wait.
	clusterRoom() int64
}

// A currentRole is set under the commit lock and the core's, and read under any or none.
type currentRole struct{ role atomic.Pointer[role] }

func (c *currentRole) get() role  { return *c.role.Load() }
func (c *currentRole) set(r role) { c.role.Store(&r) }

// A follower applies the batches of another node's core, and makes none.
type follower struct{ channel *Channel }

func (f follower) refusal() *fault.Error                           { return f.channel.notOwner() }
func (follower) hasWork(*channel.Channel) bool                     { return false }
func (follower) endBatch(*channel.Channel) (channel.Output, error) { return channel.Output{}, nil }
func (follower) replicate(channel.Output) bool                     { return true }
func (follower) clusterRoom() int64                                { return unlimited }

// A soleOwner takes commands, and asks no other node.
type soleOwner struct{}

func (soleOwner) refusal() *fault.Error                                  { return nil }
func (soleOwner) hasWork(core *channel.Channel) bool                     { return core.Busy() }
func (soleOwner) endBatch(core *channel.Channel) (channel.Output, error) { return core.EndBatch() }
func (soleOwner) replicate(channel.Output) bool                          { return true }
func (soleOwner) clusterRoom() int64                                     { return unlimited }

// A leasedOwner owns a channel without persistence in a cluster. Its batches stay on
// this node, and its events leave only while no other node can have taken over.
type leasedOwner struct {
	soleOwner
	replicator Replicator
}

func (o leasedOwner) replicate(output channel.Output) bool {
	return len(output.Events) == 0 || o.replicator.Leased()
}

// A replicatingOwner owns a persistent channel in a cluster. A majority has each batch
// before this node stores it.
type replicatingOwner struct{ leasedOwner }

func (o replicatingOwner) replicate(output channel.Output) bool {
	if output.Batch.Index == 0 {
		return o.leasedOwner.replicate(output)
	}
	return o.replicator.Replicate(output.Batch)
}

func (o replicatingOwner) clusterRoom() int64 { return o.replicator.Room() }

// clusterOwner returns the role of a channel's owner in a cluster.
func clusterOwner(config ChannelConfig, replicator Replicator) role {
	owner := leasedOwner{replicator: replicator}
	if config.Persistent() {
		return replicatingOwner{owner}
	}
	return owner
}
