package message

import "github.com/callsign-mq/callsign/internal/base/fault"

// A Builder makes a Block of messages that are known to be valid, for an edge whose
// clients send bodies of any kind. It reads each body once. The zero Builder is empty.
type Builder struct {
	block           Block
	count           int
	timedOrRetained bool
}

// Add adds a message as Block.AppendEnveloped does, unless it is not valid.
func (b *Builder) Add(e *Envelope, body []byte) *fault.Error {
	if err := e.Validate(body); err != nil {
		return err
	}
	b.block, b.count = b.block.AppendEnveloped(e, body), b.count+1
	b.timedOrRetained = b.timedOrRetained || e.TimedOrRetained()
	return nil
}

// Block returns the messages. They are valid until Reset.
func (b *Builder) Block() Block { return b.block }

// Count returns the number of messages.
func (b *Builder) Count() int { return b.count }

// TimedOrRetained reports whether that holds of any message's Envelope.
func (b *Builder) TimedOrRetained() bool { return b.timedOrRetained }

// Reset empties b, which then builds in the memory of buf. That may be b's own Block, or nil.
func (b *Builder) Reset(buf []byte) { *b = Builder{block: buf[:0]} }
