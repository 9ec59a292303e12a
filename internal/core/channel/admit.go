package channel

import (
	"strings"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// admit returns how many of p's first n messages can be stored, or 1 and the
// reason why the very first cannot.
func (c *Channel) admit(s *Session, p Publish, n int) (int, *fault.Error) {
	if err := c.mayPublish(s.logon.Identity); err != nil {
		return 1, err
	}
	if len(p.flaws) > 0 {
		if p.flaws[0].index == 0 {
			return 1, p.flaws[0].err
		}
		n = min(n, p.flaws[0].index)
	}
	n, err := c.acceptable(s, p.messages, n, sliceWork)
	if err != nil {
		return 1, err
	}
	mayRefuse := c.settings.Persistence == EMS || c.capped.Len() > 0 || p.timedOrRetained && !c.persistent()
	if !mayRefuse && int64(len(p.messages)) <= c.space.room {
		return n, nil
	}
	trial, room := admission{c: c}, c.space.room
	m := message.Message{Sender: s.sender()}
	for i, e := range p.messages.All() {
		m.Entry = e
		room -= int64(len(e.Body) + len(e.Envelope))
		switch err := trial.add(&m); {
		case err == nil && room >= 0 && (i+1 == n || trial.work >= sliceWork):
			return i + 1, nil
		case err == nil && room >= 0:
		case i > 0: // it is judged again once those before it are really stored
			return i, nil
		case err != nil:
			return 1, err
		case c.clearsRetained(&e) && c.hasRoomToMove(int64(len(e.Body)+len(e.Envelope))):
			return 1, nil
		default:
			return 1, c.noRoom()
		}
	}
	return n, nil
}

// clearsRetained reports whether e removes a retained message, and so frees space in the end.
func (c *Channel) clearsRetained(e *message.Entry) bool {
	if e.Traits()&message.Retain == 0 || len(e.Body) > 0 && e.Traits()&message.Delete == 0 {
		return false
	}
	_, exists := c.topics.retained.byTopic[e.Topic(nil)]
	return exists
}

// An admission tries messages against the durables' bounds without storing them.
type admission struct {
	c       *Channel
	lengths map[*durable]int
	work    int
	counted map[*durable]bool // the filtered ones that have the message at hand
}

func (a *admission) add(m *message.Message) (err *fault.Error) {
	if !a.c.persistent() && isDelayed(&m.Entry) {
		return fault.New(fault.NotPersistent, "a delayed message needs a persistent channel; set the channel's persistence to durable")
	}
	if a.c.settings.Persistence == EMS {
		if dest := m.Topic(nil); strings.HasPrefix(dest, queuePrefix) {
			return queueRefusal(dest)
		}
	}
	if a.c.capped.Len() == 0 {
		return nil
	}
	clear(a.counted)
	a.c.capped.Match(m, func(d *durable) {
		const workPerDurable = 4
		a.work += workPerDurable
		if d.typ == api.LastValue && !d.isNewKey(m) || a.counted[d] {
			return
		}
		if a.lengths == nil {
			a.lengths, a.counted = map[*durable]int{}, map[*durable]bool{}
		}
		if d.filtered {
			a.counted[d] = true
		}
		backlog, known := a.lengths[d]
		if !known {
			backlog = a.c.backlogLen(d)
		}
		a.lengths[d] = backlog + 1
		if backlog >= d.policy.MaxMessages {
			err = a.c.durableFull(d)
		}
	})
	return err
}
