package channel

import (
	"container/list"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// A conflator lets a key's first change through at once, and then the last one of each
// interval. It has a gate for each key that has changed within the last interval.
type conflator struct {
	view     *view
	interval time.Duration
	gates    map[match.Key]*gate
	deferred map[message.Position]*gate // those that hold a change back, by its position
	peak     [2]int                     // of the two maps
	queue    list.List                  // of gates, by their end
	due      deadline
}

type gate struct {
	change                // its position is zero if none is held back
	known   bool          // the client has the key
	until   time.Duration // in uptime
	element *list.Element
}

func newConflator(c *Channel, v *view, interval time.Duration) *conflator {
	f := &conflator{view: v, interval: interval, gates: map[match.Key]*gate{}, deferred: map[message.Position]*gate{}}
	f.due.fire = func(job *slicer) { f.openGates(c, job) }
	return f
}

// take passes a change on, or holds it back.
func (f *conflator) take(c *Channel, ch change, known bool) {
	g, now := f.gates[ch.key], c.uptimeNow()
	if g == nil {
		g = &gate{change: change{key: ch.key}, until: now + f.interval}
		f.gates[ch.key], g.element = g, f.queue.PushBack(g)
		f.peak[0] = max(f.peak[0], len(f.gates))
		if f.due.place == 0 {
			c.deadlines.set(&f.due, f.front().until)
		}
		f.view.pass(c, ch, known)
		return
	}
	if g.position == 0 {
		g.known = known
	}
	f.clear(g)
	if ch.leaves && !g.known {
		return
	}
	g.change, f.deferred[ch.position] = ch, g
	f.peak[1] = max(f.peak[1], len(f.deferred))
	if ch.leaves { // the durable does not keep this message
		include(&f.view.member.backlog.owed, ch.position)
	}
	if g.until <= now {
		f.view.pass(c, f.open(c, g), g.known)
	}
}

func (f *conflator) front() *gate { return f.queue.Front().Value.(*gate) }

// clear forgets the change that a gate holds back.
func (f *conflator) clear(g *gate) {
	if g.position == 0 {
		return
	}
	if g.leaves {
		f.view.member.backlog.owed.Remove(message.Only(g.position))
	}
	delete(f.deferred, g.position)
	g.position, f.deferred = 0, shrunk(f.deferred, &f.peak[1])
}

// open returns the change that a gate holds back, and starts its next interval.
func (f *conflator) open(c *Channel, g *gate) change {
	ch := g.change
	f.clear(g)
	g.until = c.uptimeNow() + f.interval
	f.queue.MoveToBack(g.element)
	return ch
}

// openGates deals with the gates whose interval is over. Their changes are in no order,
// so they wait, which sorts them, and leave together.
func (f *conflator) openGates(c *Channel, job *slicer) {
	v := f.view
	for v.phase != viewDetached && f.queue.Len() > 0 {
		g := f.front()
		switch {
		case g.until > c.uptimeNow():
			c.deadlines.set(&f.due, g.until)
			v.catchUp()
			return
		case g.position == 0:
			f.forget(g.key)
		default:
			v.wait(f.open(c, g), g.known)
			c.wake(v.member.backlog)
		}
		if !job.spend(2 * viewWork) {
			return
		}
	}
}

// forget removes a key's gate, which holds nothing back. A nil f has none.
func (f *conflator) forget(key match.Key) {
	if f == nil || f.gates[key] == nil {
		return
	}
	f.queue.Remove(f.gates[key].element)
	delete(f.gates, key)
	f.gates = shrunk(f.gates, &f.peak[0])
}

// withdraw takes back a value of the view if it is held back, and reports whether the
// client has its key. A nil f holds nothing back.
func (f *conflator) withdraw(value message.Position) (known bool) {
	if f == nil || f.deferred[value] == nil {
		return true
	}
	g := f.deferred[value]
	f.clear(g)
	return g.known
}
