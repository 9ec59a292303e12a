package channel

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A Retry says how long a shared durable's message waits after it has failed: First
// after one failure, and twice as long after each further one, up to Max.
type Retry struct{ First, Max time.Duration }

// DefaultRetry is for a policy that has none.
var DefaultRetry = Retry{First: 100 * time.Millisecond, Max: time.Minute}

const (
	// MaxWaitingRetries is how many of a durable's messages may wait for a retry before
	// it hands out no new ones. Each takes memory, and when all work fails, more would too.
	MaxWaitingRetries = 100_000
	// jitterSteps is how many different delays follow one number of failures. They part
	// the messages that came back together, and still let those share a few records.
	jitterSteps = 8
)

// delay returns the wait after a number of failures, less up to a quarter.
func (r Retry) delay(p message.Position, failures int) time.Duration {
	if failures < 1 {
		return 0
	}
	wait := r.Max
	if doublings := failures - 1; r.First <= r.Max>>doublings {
		wait = r.First << doublings
	}
	const golden = 0x9E3779B97F4A7C15 // a hash, so that a seeded run repeats
	step := (uint64(p) * uint64(failures) * golden >> 32) % jitterSteps
	return wait - wait/(4*jitterSteps)*time.Duration(step)
}

// retryDelayed says that some messages are not to be delivered for a while.
type retryDelayed struct {
	id        DurableID
	now, wait time.Duration // in uptime
	positions message.Ranges
}

func (*retryDelayed) kind() recordKind { return kindRetryDelayed }

func (r *retryDelayed) fields(c *codec.Coder) {
	codec.Uint(c, &r.id)
	codec.Uint(c, &r.now)
	codec.Uint(c, &r.wait)
	r.positions.Code(c)
}

func (r *retryDelayed) apply(c *Channel) {
	c.uptime = max(c.uptime, r.now)
	d := c.changeDurable(r.id)
	if d == nil {
		return
	}
	for p := range d.owed.Within(r.positions...).All() {
		d.notBefore.Set(p, r.now+r.wait)
	}
}
