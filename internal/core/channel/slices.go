package channel

import (
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// sliceWork bounds what is done while the channel stands still: about a millisecond.
// Its unit is one message added to one backlog.
const sliceWork = 50_000

// What other things cost, in that unit.
const (
	lookWork   = 5   // looking at a durable, a name or a key
	changeWork = 100 // changing or copying one
	// deletionWork is for a durable, with its line in the server's log.
	deletionWork     = 500
	durablesPerSlice = sliceWork / deletionWork
)

// A Yield lets others use the channel, calls meanwhile if it is not nil, and takes the
// channel back. It reports false if the channel has been given up: it is then still the
// caller's, who must only return.
type Yield func(meanwhile func()) bool

// NeverYield is the Yield of a caller that has the channel to itself.
func NeverYield(meanwhile func()) bool {
	if meanwhile != nil {
		meanwhile()
	}
	return true
}

// A slicer cuts a long job into slices. Anything may have changed after a call to it.
type slicer struct {
	yield   Yield
	work    int
	stopped bool
}

// spend counts work, and yields if that ends a slice. It reports whether to go on.
func (s *slicer) spend(work int) bool {
	s.work += work
	if s.work >= sliceWork {
		return s.unlocked(nil)
	}
	return !s.stopped
}

// unlocked runs something that may block. It reports whether to go on.
func (s *slicer) unlocked(run func()) bool {
	s.work, s.stopped = 0, s.stopped || !s.yield(run)
	return !s.stopped
}

// largeBytes is the size from which a body or a matcher is checked without the lock.
const largeBytes = 8 << 10

// A checkedBody is the outcome of validating a command's body ahead.
type checkedBody struct {
	done bool
	err  *fault.Error
}

func checkBody(body []byte) checkedBody { return checkedBody{true, message.Validate(body)} }

// pending reports whether a body should be validated without the lock first.
func (b checkedBody) pending(body []byte) bool { return !b.done && len(body) > largeBytes }

func (b checkedBody) outcome(body []byte) *fault.Error {
	if b.done {
		return b.err
	}
	return message.Validate(body)
}
