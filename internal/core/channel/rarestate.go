package channel

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

// rareState is the half of a durable that most standard ones never use, and a channel may have
// 100,000 of those. They share noRareState until ownRareState is called.
type rareState struct {
	gaps
	rewinding

	// A shared durable has delivered each owed message below sent once, unless
	// tries says otherwise.
	sent      message.Position
	tries     posset.Table[int]
	dead      posset.Set
	deadBytes uint64
	// notBefore has the uptime until which a message that came back must wait.
	notBefore posset.Table[time.Duration]
}

// noRareState is only ever read.
var noRareState = new(rareState)

// ownRareState must precede any change to the rareState of a dynamic standard durable.
// changeDurable calls it.
func (d *durable) ownRareState() {
	if d.rareState == noRareState {
		d.rareState = new(rareState)
	}
}

// hasNoRareState reports whether a rareState that has just been decoded has nothing to keep.
func (r *rareState) hasNoRareState() bool {
	return r.dropped == 0 && r.absence == "" && r.rewinding == rewinding{} &&
		r.sent == 0 && r.tries.Len() == 0 && r.dead.Empty() && r.notBefore.Len() == 0
}
