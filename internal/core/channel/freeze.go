package channel

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A Freeze is a time in which the server's process did not run, as when it was stopped by a
// signal or its machine was suspended.
type Freeze struct {
	End    time.Time
	Length time.Duration
}

// freezeAftermath is how long after a freeze the server is still finding out who has left.
const freezeAftermath = 5 * time.Second

// blameFreeze returns the cause to report for a connection. One that broke at the end of a
// freeze is the server's fault, and not the client's.
func (c *Channel) blameFreeze(cause *fault.Error) *fault.Error {
	broke := cause.Code == fault.Timeout || cause.Code == fault.Disconnected
	if !broke || c.env.LastFreeze == nil {
		return cause
	}
	freeze := c.env.LastFreeze()
	if !c.now.Before(freeze.End.Add(freezeAftermath)) {
		return cause
	}
	return fault.New(fault.Unavailable, "the server itself did not run for %v (then: %s)", freeze.Length.Round(time.Second), cause.Reason)
}
