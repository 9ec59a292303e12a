package channel

import "github.com/callsign-mq/callsign/internal/base/codec"

// The open batch and the one before it take turns with two buffers.

const (
	// largeBuffer is the size from which a buffer is allocated without the lock: while the
	// garbage collector runs, it makes whoever allocates much do its work for tens of milliseconds.
	largeBuffer = 128 << 10
	// fullBuffer holds the largest batch of small messages that a driver lets gather.
	fullBuffer = 2304 << 10
)

// GrowBuffers makes room for a command's messages, if that takes a large buffer.
// It reports false if yield did.
func (c *Channel) GrowBuffers(cmd Command, yield Yield) bool {
	needed := len(c.open.Batch.Messages)
	if publish, ok := cmd.(publishing); ok {
		needed += publish.blockBytes()
	}
	if needed < largeBuffer || needed <= cap(c.open.Batch.Messages) {
		return true
	}
	var grown []byte
	if !yield(func() { grown = make([]byte, 0, max(needed+needed/16, min(2*needed, fullBuffer))) }) {
		return false
	}
	if cap(c.open.Batch.Messages) < cap(grown) {
		c.open.Batch.Messages = append(grown, c.open.Batch.Messages...)
	}
	return true
}

// FreeBuffers gives up the buffers that an idle channel has no use for. The last Output
// stays valid.
func (c *Channel) FreeBuffers() {
	c.spare = Output{}
	if c.OpenBytes() == 0 {
		c.open.Batch.Messages, c.open.Batch.Senders.Runs, c.records = nil, nil, codec.Encoder(nil)
	}
}
