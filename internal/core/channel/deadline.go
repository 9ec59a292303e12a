package channel

import (
	"container/heap"
	"time"
)

// A deadline is something to do at a time. The zero deadline is not set.
type deadline struct {
	due   time.Duration // in uptime
	place int           // in the heap, from 1; zero if it is not there
	fire  func(*slicer)
	sweep bool // see repeat
}

// deadlines is a heap of all that the channel waits for, with the earliest first.
type deadlines []*deadline

func (q deadlines) Len() int           { return len(q) }
func (q deadlines) Less(i, j int) bool { return q[i].due < q[j].due }

func (q deadlines) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].place, q[j].place = i+1, j+1
}

func (q *deadlines) Push(x any) {
	d := x.(*deadline)
	*q = append(*q, d)
	d.place = len(*q)
}

func (q *deadlines) Pop() any {
	last := len(*q) - 1
	d := (*q)[last]
	(*q)[last], *q, d.place = nil, (*q)[:last], 0
	return d
}

func (q *deadlines) set(d *deadline, due time.Duration) {
	d.due = due
	if d.place == 0 {
		heap.Push(q, d)
	} else {
		heap.Fix(q, d.place-1)
	}
}

// cancel takes a deadline, which may be nil, out of the heap.
func (q *deadlines) cancel(d *deadline) {
	if d != nil && d.place != 0 {
		heap.Remove(q, d.place-1)
	}
}

// sweepPause is the pause after a sweep for each thing that it visited, which keeps
// sweeping to about a hundredth of the time.
const sweepPause = 20 * time.Microsecond

// repeat runs a sweep at each Tick, or less often if it visits much, until the sweep
// returns a negative count.
func (c *Channel) repeat(sweep func(*slicer) (visits int)) {
	d := &deadline{sweep: true}
	d.fire = func(job *slicer) {
		if visits := sweep(job); visits >= 0 {
			c.deadlines.set(d, c.uptimeNow()+1+time.Duration(visits)*sweepPause)
		}
	}
	c.deadlines.set(d, c.uptimeNow())
}

// Tick does what is due, and has waiting acknowledgements stored. The driver calls it
// several times a second, unless the channel is Idle, and never twice at once.
func (c *Channel) Tick(yield Yield) {
	job := &slicer{yield: yield}
	for now := c.uptimeNow(); len(c.deadlines) > 0 && c.deadlines[0].due <= now; {
		heap.Pop(&c.deadlines).(*deadline).fire(job)
		if !job.spend(changeWork) {
			return
		}
	}
	c.logLossesIfDue()
	if c.uptimeNow()-c.uptime >= recordUptimeEvery {
		c.RecordUptime()
	}
	c.Flush()
}
