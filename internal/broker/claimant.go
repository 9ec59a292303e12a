package broker

import (
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/core/channel"
)

// A claimant keeps one channel's claim in the disk's account up to date.
type claimant struct {
	files   *files
	commits *committer

	compactionBytes atomic.Int64 // what compacting the state needed, at the last measure
}

// measure asks the state store and the file system for what update and the account
// use under the core's lock. It must be called without that.
func (c *claimant) measure() {
	c.measureState()
	c.files.disk.available()
}

func (c *claimant) measureState() { c.compactionBytes.Store(c.files.state.CompactionBytes(0)) }

// unwrittenBytes returns the size of the batches that are not yet in the log.
func (c *claimant) unwrittenBytes(core *channel.Channel) int64 {
	return int64(core.OpenBytes()) + c.commits.inFlight.Load()
}

// update tells the account what the channel will write, with a command of the given
// size that it is about to take.
func (c *claimant) update(core *channel.Channel, commandBytes int64) {
	growth, rewritten := core.PendingBytes()
	c.files.disk.setClaim(c.files.channel.name, claim{
		pending:    (c.unwrittenBytes(core)+commandBytes)*c.files.copies() + growth + rewritten,
		compaction: c.compactionBytes.Load() + growth,
	})
}
