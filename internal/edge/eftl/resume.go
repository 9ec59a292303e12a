package eftl

import (
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// An SDK drops, and acknowledges, an event whose number it has passed. So when
// acknowledgements are lost with a connection, sending those events again under
// their old numbers spares the program the repeats. That is only safe for an
// event that the SDK has seen if it has passed its number, which is why a resumeState
// goes to the very next connection and to no other.
//
// It is kept in memory. Without it, messages come again under fresh numbers.
const (
	resumeTime      = 2 * time.Minute
	maxResumeEvents = 1 << 20 // for all programs together
)

// A numbering gives the numbers under which a subscription's messages were sent.
type numbering map[message.Position]uint64

// A resumeState is a connection's unacknowledged events, by subscription id.
type resumeState map[string]numbering

// saveResumeState empties the ledger, so that nothing more is sent, and leaves in
// l.resumed what the next connection may reuse. It returns how many events that is.
func (l *ledger) saveResumeState() (events int) {
	left := l.resumed
	if left == nil {
		left = resumeState{}
	}
	for id, sub := range l.byID {
		numbers := numbering{}
		for position, number := range sub.previous {
			if number > sub.last {
				numbers[position] = number
			}
		}
		if sub.mode == ackAuto {
			for number, position := range l.outstanding(sub) {
				numbers[position] = number
			}
		}
		left[id] = numbers
	}
	for id, numbers := range left {
		events += len(numbers)
		if len(numbers) == 0 {
			delete(left, id)
		}
	}
	*l = ledger{lastSub: l.lastSub, resumed: left}
	return events
}

// A program is one run of a client, across its connections.
type program struct {
	channel, name string
	runID         channel.RunID
}

// A connection is a program's latest session, open or recently dropped.
type connection struct {
	*session
	program    program
	generation uint64
	events     int         // counted against maxResumeEvents, once dropped
	expiry     *time.Timer // nil until then
}

// A registry finds a program's latest connection. Open ones are in it too,
// because an SDK often reconnects before we know that its socket is dead.
type registry struct {
	mu     sync.Mutex
	latest map[program]*connection
	events int
}

// connections serves every server in the process; run IDs keep them apart.
var connections = registry{latest: map[program]*connection{}}

// arrive registers a session that has been welcomed, and gives it its resumeState.
func (r *registry) arrive(s *session, w channel.Welcome) *connection {
	c := &connection{session: s, program: program{s.env.Channel, w.Name, s.logon.RunID}, generation: w.Logons}
	r.mu.Lock()
	before := r.latest[c.program]
	r.removeLocked(before)
	r.latest[c.program] = c
	r.mu.Unlock()
	if before == nil || !w.Resumed || before.generation+1 != w.Logons {
		return c
	}
	before.mu.Lock()
	before.ledger.saveResumeState()
	left := before.ledger.resumed
	before.ledger.resumed = nil
	before.mu.Unlock()

	s.mu.Lock()
	s.ledger.resumed = left
	s.mu.Unlock()
	return c
}

// depart keeps an ended connection's resumeState for a while, if the program may return.
func (r *registry) depart(c *connection, mayReturn bool) {
	c.mu.Lock()
	events := c.ledger.saveResumeState()
	c.mu.Unlock()

	r.mu.Lock()
	defer r.mu.Unlock()
	if !mayReturn || events == 0 || r.events+events > maxResumeEvents || r.latest[c.program] != c {
		r.removeLocked(c)
		return
	}
	c.events, r.events = events, r.events+events
	c.expiry = time.AfterFunc(resumeTime, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.removeLocked(c)
	})
}

func (r *registry) removeLocked(c *connection) {
	if c == nil || r.latest[c.program] != c {
		return
	}
	delete(r.latest, c.program)
	r.events -= c.events
	if c.expiry != nil {
		c.expiry.Stop()
	}
}
