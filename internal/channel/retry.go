package channel

import (
	"container/heap"
	"maps"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/codec"
	"github.com/callsign-mq/callsign/internal/message"
	"github.com/callsign-mq/callsign/internal/posset"
)

// A Retry says how long a shared durable's message waits after it has failed: First
// after one failure, and twice as long after each further one, up to Max.
type Retry struct{ First, Max time.Duration }

// DefaultRetry is for a policy that has none.
var DefaultRetry = Retry{First: 100 * time.Millisecond, Max: time.Minute}

const (
	// MaxRetryDelay bounds the delay that a worker names.
	MaxRetryDelay = 365 * 24 * time.Hour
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

// returned is what a shared durable knows of the messages that came back. It is not
// recorded.
type returned struct {
	delayed posset.Set // until their notBefore
	// suspects went down with a member, along with others, so any may be the cause.
	suspects posset.Set
	// lastTries are suspects that wait for a member that holds nothing else, and
	// draining is the member that is given nothing new so that it will be one.
	lastTries posset.Set
	draining  *member
	// holders has the names that held a message before. Anyone may have held one
	// below sentAtStart.
	holders     map[message.Position][]string
	sentAtStart message.Position
}

func (r *returned) noteHolder(positions message.Ranges, name string) {
	if r.holders == nil {
		r.holders = map[message.Position][]string{}
	}
	for p := range positions.All() {
		if !slices.Contains(r.holders[p], name) {
			r.holders[p] = append(r.holders[p], name)
		}
	}
}

// cameBack returns the first n messages below a position that have been handed out
// and that nobody holds now.
func (d *durable) cameBack(n int, below message.Position) message.Ranges {
	within := message.Range{To: below}
	return d.retry.First(n, below).Union(d.returned.delayed.First(n, within)).Union(d.returned.lastTries.First(n, within)).First(n, below)
}

// retryAll ends every wait, for a durable whose type may change.
func (d *durable) retryAll() {
	d.retry, d.returned.delayed, d.returned.lastTries = d.cameBack(everything, posset.End), posset.Set{}, posset.Set{}
}

// resumeDelivery rebuilds what is not recorded. All that was handed out has come back.
func (c *Channel) resumeDelivery(d *durable) {
	d.cursor, d.returned.sentAtStart = d.sent, d.sent
	d.retry = d.owed.Within(message.Range{To: d.sent})
	if d.typ != Shared {
		return
	}
	d.returned.suspects.Add(d.retry...)
	due := map[time.Duration]message.Ranges{}
	for _, p := range slices.Sorted(maps.Keys(d.notBefore)) {
		if at := d.notBefore[p]; at > c.uptimeNow() {
			due[at] = due[at].AddOne(p)
		}
	}
	for _, at := range slices.Sorted(maps.Keys(due)) {
		c.scheduleRetry(d, at, due[at])
	}
}

// retryReleased deals with messages that a member has failed on and given back.
func (c *Channel) retryReleased(d *durable, back message.Ranges, named *time.Duration) {
	d.returned.suspects.Remove(back...)
	c.delayRetries(d, c.parkSpent(d, back), func(p message.Position) time.Duration {
		if named != nil {
			return min(*named, MaxRetryDelay)
		}
		return d.policy.Retry.delay(p, d.deliveries(p))
	})
}

// retryAbandoned takes back all that a member holds, when it has left or fallen
// silent. Only a message that it held alone is known to be the cause. Members leave
// for many reasons, so a message's first return costs it no wait.
func (c *Channel) retryAbandoned(m *member) {
	d, alone := m.durable, m.holding == 1
	back := c.giveBack(m, slices.Clone(m.held))
	d.returned.suspects.Add(back...)
	if alone {
		back = c.parkSpent(d, back)
	}
	c.delayRetries(d, back, func(p message.Position) time.Duration { return d.policy.Retry.delay(p, d.deliveries(p)-1) })
}

// parkSpent makes dead letters of the failed messages that have had all their tries,
// and returns the others.
func (c *Channel) parkSpent(d *durable, failed message.Ranges) (left message.Ranges) {
	if d.policy.MaxDeliveries == 0 {
		return failed
	}
	var spent message.Ranges
	for p := range failed.All() {
		if d.deliveries(p) >= d.policy.MaxDeliveries {
			spent = spent.AddOne(p)
		} else {
			left = left.AddOne(p)
		}
	}
	if len(spent) > 0 {
		c.env.Logger.Warn("message parked as a dead letter",
			"durable", d.fullName(), "position", spent[0].From, "deliveries", d.deliveries(spent[0].From), "messages", spent.Len())
		c.move(d, moveParked, spent)
	}
	return left
}

func (c *Channel) delayRetries(d *durable, positions message.Ranges, delay func(message.Position) time.Duration) {
	byDelay := map[time.Duration]message.Ranges{}
	for p := range positions.All() {
		if wait := delay(p); wait > 0 {
			byDelay[wait] = byDelay[wait].AddOne(p)
		}
	}
	now := c.uptimeNow()
	for _, wait := range slices.Sorted(maps.Keys(byDelay)) {
		c.note(&retryDelayed{d.id, now, wait, byDelay[wait]})
		c.settling = true
		c.scheduleRetry(d, now+wait, byDelay[wait])
	}
}

func (c *Channel) scheduleRetry(d *durable, due time.Duration, positions message.Ranges) {
	d.retry, positions = d.retry.Remove(positions)
	d.returned.delayed.Add(positions...)
	heap.Push(&c.retries, scheduledRetry{due, d, positions})
}

// retryDue offers again the messages whose wait is over.
func (c *Channel) retryDue() {
	for now := c.uptimeNow(); len(c.retries) > 0 && c.retries[0].due <= now; {
		r := heap.Pop(&c.retries).(scheduledRetry)
		d := r.durable
		ready := d.returned.delayed.Within(r.positions...)
		d.returned.delayed.Remove(ready...)
		if d.retry = d.retry.Union(ready); len(ready) > 0 {
			c.wake(&d.feed)
		}
	}
}

// A retryQueue is a heap, with the earliest first.
type retryQueue []scheduledRetry

type scheduledRetry struct {
	due       time.Duration // in uptime
	durable   *durable
	positions message.Ranges
}

func (q retryQueue) Len() int           { return len(q) }
func (q retryQueue) Less(i, j int) bool { return q[i].due < q[j].due }
func (q retryQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *retryQueue) Push(r any)        { *q = append(*q, r.(scheduledRetry)) }

func (q *retryQueue) Pop() any {
	last := len(*q) - 1
	r := (*q)[last]
	(*q)[last], *q = scheduledRetry{}, (*q)[:last]
	return r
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
	if d.notBefore == nil {
		d.notBefore = map[message.Position]time.Duration{}
	}
	for p := range d.owed.Within(r.positions...).All() {
		d.notBefore[p] = r.now + r.wait
	}
}
