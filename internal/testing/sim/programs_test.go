package sim

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge/native"
	"github.com/callsign-mq/callsign/internal/testing/history"
)

const rareKey = "rare"

// A publisher pipelines messages, numbered by name as the Go client does or by
// program as eFTL SDKs do, and sends again whatever has had no answer.
type publisher struct {
	*client
	process  *history.Process
	welcomed func()
	next     uint64
	outbox   []outgoing
	replaced bool
}

type outgoing struct {
	history.Message
	number uint64
}

func (w *world) startPublisher(c *client) {
	c.start(&publisher{client: c, process: w.history.Process(c.logon.Name)})
}

func (p *publisher) bySeq() bool { return p.logon.Protocol == native.Protocol }

func (p *publisher) dialing() { p.welcomed = p.process.Logon() }

func (p *publisher) receive(r Received) {
	switch e := r.Event.(type) {
	case channel.Welcome:
		p.welcomed()
		switch {
		case p.next == 0 && p.bySeq():
			p.next = uint64(e.LastSeq) + 1
		case p.next == 0:
			p.next = 1
		case !p.bySeq():
			for _, m := range p.outbox {
				p.history.Unordered(m.ID)
			}
		case p.rand.IntN(2) == 0: // otherwise it is left to the duplicate check
			p.answered(0, uint64(e.LastSeq)+1, p.history.Stored)
		}
		p.publish(p.outbox)
	case channel.Published:
		if e.Err == nil {
			p.answered(e.First, e.First+uint64(e.Count), p.history.Stored)
			return
		}
		p.noteRefusal(e.Err)
		p.answered(e.First, e.First+uint64(e.Count), p.history.Refused)
		if p.bySeq() {
			p.send(channel.AckRefusal{})
			p.publish(p.outbox)
		}
	}
}

func (p *publisher) answered(from, to uint64, outcome func(history.ID)) {
	p.outbox = slices.DeleteFunc(p.outbox, func(m outgoing) bool {
		done := from <= m.number && m.number < to
		if done {
			outcome(m.ID)
		}
		return done
	})
}

func (p *publisher) act() {
	if !p.replaced && p.sometimes(30) {
		// This process carries on, unaware, until it is told.
		p.replaced = true
		p.startPublisher(p.newClient(p.rand, p.logon.Name, p.logon.Protocol, p.pace))
	}
	if p.resting() {
		return
	}
	waiting := len(p.outbox)
	for range 1 + p.rand.IntN(pick(p.rand, 1, 3, 8)) {
		key, size := pick(p.rand, "a", "a", "a", "b", "b", "c", "d", rareKey), p.rand.IntN(pick(p.rand, 100, 1000, 3000))
		if p.load.backlogs && !p.calm.Load() {
			key, size = pick(p.rand, "a", "b"), 60<<10
		}
		if p.sometimes(150) {
			key, size = "a", 40<<10 // more than one frame
		}
		m := p.process.Next(key, size)
		if p.sometimes(40) {
			m.Body = append(m.Body, '}')
		}
		p.outbox, p.next = append(p.outbox, outgoing{m, p.next}), p.next+1
	}
	p.publish(p.outbox[waiting:])
}

// publish makes one command of each run of consecutive numbers.
func (p *publisher) publish(messages []outgoing) {
	var commands []channel.Command
	for len(messages) > 0 {
		var block message.Block
		first := messages[0].number
		for next := first; len(messages) > 0 && messages[0].number == next; next, messages = next+1, messages[1:] {
			block = block.AppendEntry(wrap(messages[0].ID, messages[0].Body))
		}
		if p.bySeq() {
			commands = append(commands, channel.PublishSeq(channel.Seq(first), block))
		} else {
			commands = append(commands, channel.PublishOp(channel.Op(first), block))
		}
	}
	p.send(commands...)
}

// A mapper counts in a map entry, and reads it back on each connection.
type mapper struct {
	*client
	counter *history.Counter
	lastOp  channel.Op
	setting map[channel.Op]int
}

func (m *mapper) dialing() { m.setting = map[channel.Op]int{} }

func (m *mapper) call(verb api.MapVerb, value []byte) {
	m.lastOp++
	m.send(channel.MapCall{Op: m.lastOp, Verb: verb, Map: "counters", Key: "n", Value: value})
}

func (m *mapper) receive(r Received) {
	switch e := r.Event.(type) {
	case channel.Welcome:
		m.call(api.MapGet, nil)
	case channel.Result:
		if n, set := m.setting[e.Op]; set && e.Err == nil {
			m.counter.Holds(n)
		} else if e.Err == nil {
			m.counter.Holds(int(gjson.GetBytes(e.Body, "n").Int()))
		}
	}
}

func (m *mapper) act() {
	n := m.counter.Next()
	m.setting[m.lastOp+1] = n
	m.call(api.MapSet, fmt.Appendf(nil, `{"n":%d}`, n))
}
