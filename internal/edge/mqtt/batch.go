package mqtt

import (
	"sync"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/transport/mqttwire"
)

// blockBytes is the size at which the publishes of a read are handed over without
// waiting for the rest. The budget does not count this copy.
const blockBytes = 64 << 10

// A batch gathers the packets of one read into few commands. A connection has one only
// while it handles that read.
type batch struct {
	packet  mqttwire.Publish
	message outgoing

	// The messages of one command, which either all have consecutive numbers or none has
	// any, and likewise for the packet identifiers of QoS 2.
	block    message.Builder
	awaited  []awaited
	firstSeq channel.Seq
	firstID  channel.ExchangeID
	command  channel.Publish

	// The identifiers of PUBREL, of PUBREC, of PUBCOMP, and of PUBACK or a PUBREC that refuses.
	released, confirmed, forgotten, completed channel.IDRuns
	settled                                   settlements
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// release gives an empty batch back, with no reference to the input.
func (b *batch) release() {
	b.packet, b.message = mqttwire.Publish{}, outgoing{headers: b.message.headers[:0]}
	if cap(b.block.Block()) > 4*blockBytes {
		b.block.Reset(nil)
	}
	batches.Put(b)
}

// continues reports whether a message can join the block.
func (b *batch) continues(seq channel.Seq, id channel.ExchangeID) bool {
	n := b.block.Count()
	return follows(uint64(b.firstSeq), n, uint64(seq)) && follows(uint64(b.firstID), n, uint64(id)) && len(b.block.Block()) < blockBytes
}

// follows reports whether next comes after n numbers from first. Zero is no number.
func follows(first uint64, n int, next uint64) bool {
	if first == 0 {
		return next == 0
	}
	return next == first+uint64(n)
}

// submit hands the channel all that has been gathered. Publishes go first, so that a
// client's result is never stored later than its acknowledgement of the cause.
func (c *connection) submit() {
	b := c.batch
	c.submitBlock()
	if len(b.released) > 0 {
		c.session.Do(channel.ReleaseIDs{IDs: b.released})
		b.released = b.released[:0]
	}
	if len(b.forgotten) > 0 { // before a PUBREC for the next message with the identifier
		c.session.Do(channel.CompleteConfirmed{IDs: b.forgotten})
		b.forgotten = b.forgotten[:0]
	}
	if len(b.confirmed) > 0 {
		c.session.Do(channel.ConfirmDeliveries{IDs: b.confirmed})
		b.confirmed = b.confirmed[:0]
	}
	if len(b.completed) > 0 {
		c.session.Do(channel.CompleteDeliveries{IDs: b.completed})
		b.completed = b.completed[:0]
	}
	b.settled.submit(c.session.Do)
}

func (c *connection) submitBlock() {
	b := c.batch
	if b.block.Count() == 0 {
		return
	}
	c.await(b.awaited...)
	publish := &b.command
	*publish = channel.PublishBuiltOp(0, &b.block)
	if b.firstSeq != 0 {
		*publish = channel.PublishBuiltSeq(b.firstSeq, &b.block)
	}
	switch {
	case c.version != mqttwire.V5:
		publish.OnRefusal = channel.EndSession
	case b.firstSeq != 0: // once a later number is stored, a resend would pass for a duplicate
		publish.OnRefusal = channel.AnswerAndEnd
	default:
		publish.OnRefusal = channel.GoOn
	}
	if b.firstID != 0 {
		c.session.Do(channel.PublishOnce{Publish: *publish, FirstID: b.firstID})
	} else {
		c.session.Do(publish)
	}
	*publish = channel.Publish{}
	b.block.Reset(b.block.Block())
	b.awaited = b.awaited[:0]
}

// await notes which packets the next command's answers are for. It waits while too many
// earlier ones are unanswered.
func (c *connection) await(packets ...awaited) {
	if c.out.ledger.isFull() {
		c.conn.Detach()
		c.session.Commit()
		c.out.ledger.awaitRoom()
	}
	c.out.ledger.add(packets)
}
