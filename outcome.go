package callsign

import (
	"cmp"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/client/outbox"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

// The methods in this file bring the server's word on messages to the program.
// They need the client's lock.

func (c *Client) findWaiter(seq uint64) (int, bool) {
	return slices.BinarySearchFunc(c.waiters, seq, func(w *waiter, seq uint64) int { return cmp.Compare(w.seq, seq) })
}

func (c *Client) awaited(seq uint64) bool {
	_, found := c.findWaiter(seq)
	return found
}

// failWaiters ends every waiting publish with the error for its number.
func (c *Client) failWaiters(errorFor func(seq uint64) error) {
	for _, w := range c.waiters {
		w.outcome <- errorFor(w.seq)
	}
	c.waiters = nil
}

// published takes an outcome from the server.
func (c *Client) published(p *wire.Published) error {
	if p.Count == 0 {
		return fault.New(fault.Protocol, "the server sent an outcome for no message")
	}
	if p.Err == nil {
		through := p.First + uint64(p.Count) - 1
		c.outbox.Settle(through, p.Duplicate)
		c.settled(through, p.Duplicate)
		return nil
	}
	fileErr := c.outbox.Refuse(p.First, p.Err, c.awaited)
	if i, awaited := c.findWaiter(p.First); awaited {
		c.waiters[i].outcome <- &RefusedError{Seq: p.First, Err: p.Err}
		c.waiters = slices.Delete(c.waiters, i, i+1)
	}
	if fileErr != nil { // their messages are now set aside with the pipelined ones
		c.failWaiters(func(seq uint64) error { return unknownOutcome(seq, fileErr) })
	}
	c.link.confirm = true
	c.broadcast()
	return nil
}

// settled tells the waiters up to the number through that the server has them.
func (c *Client) settled(through uint64, duplicate bool) {
	n := 0
	for ; n < len(c.waiters) && c.waiters[n].seq <= through; n++ {
		w := c.waiters[n]
		w.duplicate = w.duplicate || duplicate
		w.outcome <- nil
	}
	c.waiters = slices.Delete(c.waiters, 0, n)
	c.broadcast()
}

// resumePublishing settles what a new connection's server has, and deals with
// what it had acknowledged and has no longer.
func (c *Client) resumePublishing(w *wire.Welcome) {
	known := c.outbox.Mark()
	c.epoch = w.Epoch
	c.outbox.Resume(w.LastSeq)
	c.settled(w.LastSeq, false)
	if w.LastSeq < known.Seq {
		for _, waiting := range c.waiters {
			waiting.duplicate = false
		}
	}
	switch {
	case known.Seq == 0:
	case known.Epoch == 0 || w.Epoch == 0: // a channel without persistence promises nothing
	case w.LastSeq >= known.Seq:
		if w.Epoch != known.Epoch {
			c.options.logger.Warn("the server's data was restored or salvaged; it has this client's last message, but a salvage may have dropped earlier ones",
				"name", c.name)
		}
	case w.Epoch == known.Epoch && w.LastSeq == 0:
		c.options.logger.Warn("the server has deleted this client's name, so its numbers start again", "name", c.name)
	default:
		c.noteLoss(&LostError{First: w.LastSeq + 1, Last: known.Seq})
	}
	if c.lost == nil {
		c.resetMark()
	}
}

// resetMark takes the server's highest number as the one that the program knows of.
func (c *Client) resetMark() {
	c.outbox.SetMark(outbox.Mark{Seq: c.outbox.Counts().LastSeq, Epoch: c.epoch})
}

// noteLoss gives up all waiting messages. Once a later number was stored, the lost
// ones could not be published again.
func (c *Client) noteLoss(lost *LostError) {
	c.options.logger.Warn("the server has lost messages that it had acknowledged", "name", c.name, "first", lost.First, "last", lost.Last)
	c.outbox.RefuseAll(lost.fault(), c.awaited)
	c.lost = lost
	if len(c.waiters) > 0 && !c.outbox.Refused() {
		c.lost = nil // they are the program's next calls
	}
	c.failWaiters(func(seq uint64) error { return &RefusedError{Seq: seq, Err: lost} })
}

func (c *Client) takeLoss() error {
	lost := c.lost
	c.lost = nil
	c.resetMark()
	return lost
}

func (c *Client) takeRefusal() error {
	r := c.outbox.TakeRefusal()
	c.refused = &RefusedError{Seq: r.Seq, Err: &r.Err, Unstored: outgoing(r.Unstored)}
	if c.lost != nil && r.Err.Code == fault.Damaged {
		c.refused.Err = c.takeLoss()
	}
	return c.refused
}
