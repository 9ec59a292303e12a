package channel

import "github.com/callsign-mq/callsign/internal/base/message"

// LowestNeeded returns about the lowest position that a subscription is still to be sent, or
// the next position if there is none. It stops at the first that it finds below a bound.
// The answer may be outdated, so nothing may be deleted on the strength of it.
func (c *Channel) LowestNeeded(bound message.Position, yield Yield) message.Position {
	lowest, job := c.OldestUnacknowledged(), &slicer{yield: yield}
	for i := 0; i < len(c.inOrder) && lowest >= bound; i++ {
		d := c.inOrder[i]
		c.catchUp(&d.backlog)
		lowest = min(lowest, d.owed.Min())
		if d.lacksHistory() {
			lowest = min(lowest, d.history.From)
		}
		if !job.spend(lookWork) {
			return 0
		}
	}
	return lowest
}
