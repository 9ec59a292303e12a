package channel

import (
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// maxNumber bounds a Seq or Op, so that no sum of them overflows.
const maxNumber = 1 << 62

// Publish stores messages with consecutive numbers, and is answered by
// Published. Its constructors validate the messages, which is most of the work
// and needs no lock.
type Publish struct {
	byOp      bool
	first     uint64
	count     int
	messages  message.Block
	validated int    // how many messages, from the first; all, unless there are many flaws
	flaws     []flaw // in order
	malformed bool
}

// maxFlaws keeps a run of bad messages from costing an error each, when most are
// dropped unanswered after the first refusal.
const maxFlaws = 64

type flaw struct {
	index int // in the publish
	err   *fault.Error
}

// PublishSeq publishes messages under numbers that belong to the name.
func PublishSeq(first Seq, messages message.Block) Publish {
	p := newPublish(uint64(first), messages)
	p.malformed = p.malformed || first == 0
	return p
}

// PublishOp publishes messages under numbers that belong to the program. With
// first zero, they are not checked for being repeats.
func PublishOp(first Op, messages message.Block) Publish {
	p := newPublish(uint64(first), messages)
	p.byOp = true
	return p
}

func newPublish(first uint64, messages message.Block) Publish {
	p := Publish{first: first, messages: messages, malformed: first > maxNumber}
	for len(messages) > 0 && !p.malformed {
		e, rest, ok := messages.Next()
		p.malformed = !ok || e.ReplyTo != message.Address{} || e.Envelope != nil
		if len(p.flaws) < maxFlaws {
			p.validateNext(e.Body)
		}
		messages = rest
		p.count++
	}
	return p
}

func (p *Publish) validateNext(body []byte) {
	if err := message.Validate(body); err != nil {
		p.flaws = append(p.flaws, flaw{p.validated, err})
	}
	p.validated++
}

// resume returns the rest of a publish, with some more validated if need be.
func (p Publish) resume() Command {
	if p.validated > 0 {
		return p
	}
	for _, e := range p.messages.All() {
		p.validateNext(e.Body)
		if len(p.flaws) == maxFlaws {
			break
		}
	}
	return p
}

// skip returns what follows p's first n messages.
func (p Publish) skip(n int) Publish {
	if n == p.count {
		return Publish{}
	}
	_, p.messages = p.messages.Cut(n)
	p.count, p.validated = p.count-n, max(0, p.validated-n)
	if p.first != 0 {
		p.first += uint64(n)
	}
	var later []flaw
	for _, f := range p.flaws {
		if f.index >= n {
			later = append(later, flaw{f.index - n, f.err})
		}
	}
	p.flaws = later
	return p
}

func (p Publish) handle(c *Channel, s *Session) {
	if p.malformed || p.first != 0 && s.name == nil {
		c.Logoff(s, fault.New(fault.Protocol, "malformed publish: bad framing, a number outside 1 to 2^62, or a number without a name"))
		return
	}
	const outcomesPerSlice = 256
	for outcomes := 0; p.count > 0 && (p.byOp || !s.refusalUnseen); {
		if outcomes >= outcomesPerSlice || p.validated == 0 {
			c.unfinished = p.resume
			return
		}
		outcome := c.publishSome(s, p)
		c.send(s, outcome)
		p = p.skip(outcome.Count)
		outcomes++
		if outcome.Err == nil && !outcome.Duplicate {
			outcomes = outcomesPerSlice // storing may have taken a whole slice
		}
	}
}

// publishSome deals with as many of p's messages, from the first, as have one outcome.
func (c *Channel) publishSome(s *Session, p Publish) Published {
	outcome := Published{First: p.first, Count: p.validated}
	switch {
	case p.first == 0:
	case p.byOp && Op(p.first) <= s.name.lastOp || s.mayRepeatRefusal(p):
		outcome.Count = 1
		outcome.Duplicate, outcome.Err = s.recall(Op(p.first))
	case !p.byOp && Seq(p.first) <= s.name.lastSeq:
		outcome.Count = int(min(uint64(p.count), uint64(s.name.lastSeq)-p.first+1))
		outcome.Duplicate = true
	}
	if outcome.Duplicate {
		c.recordLazy(&repeated{s.name.key, uint64(outcome.Count)})
		return outcome
	}
	if outcome.Err == nil {
		outcome.Count, outcome.Err = c.admit(s, p, outcome.Count)
	}
	if outcome.Err != nil {
		c.counters.Refused += uint64(outcome.Count)
		if !p.byOp {
			s.refusalUnseen = true
		} else if p.first != 0 {
			s.refuse(Op(p.first), outcome.Err)
		}
		return outcome
	}
	messages := p.messages
	if outcome.Count < p.count {
		messages, _ = messages.Cut(outcome.Count)
	}
	outcome.Count = c.store(s, outcome.Count, messages)
	if !p.byOp {
		c.recordSync(&numbered{s.name.key, Seq(p.first) + Seq(outcome.Count) - 1, s.logon.Outbox})
	} else if p.first != 0 {
		c.recordSync(&opsDone{s.name.key, Op(p.first), outcome.Count})
	}
	return outcome
}

func (AckRefusal) handle(_ *Channel, s *Session) { s.refusalUnseen = false }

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
	if c.settings.Persistence != EMS && c.capped.Len() == 0 && int64(len(p.messages)) <= c.space.room {
		return n, nil
	}
	trial, room := admission{c: c}, c.space.room
	for i, e := range p.messages.All() {
		room -= int64(len(e.Body))
		switch err := trial.add(e.Body); {
		case err == nil && room >= 0 && (i+1 == n || trial.work >= sliceWork):
			return i + 1, nil
		case err == nil && room >= 0:
		case i > 0: // it is judged again once those before it are really stored
			return i, nil
		case err != nil:
			return 1, err
		default:
			return 1, c.noRoom()
		}
	}
	return n, nil
}

// An admission tries messages against the durables' bounds without storing them.
type admission struct {
	c       *Channel
	lengths map[*durable]int
	work    int
}

func (a *admission) add(body []byte) (err *fault.Error) {
	if a.c.settings.Persistence == EMS {
		if dest, _ := match.Text(body, destField); strings.HasPrefix(dest, queuePrefix) {
			return queueRefusal(dest)
		}
	}
	a.c.capped.Match(body, func(d *durable) {
		const workPerDurable = 4
		a.work += workPerDurable
		if d.typ == LastValue && !d.isNewKey(body) {
			return
		}
		if a.lengths == nil {
			a.lengths = map[*durable]int{}
		}
		backlog, known := a.lengths[d]
		if !known {
			backlog = a.c.backlogLen(d)
		}
		a.lengths[d] = backlog + 1
		if backlog >= d.policy.MaxMessages {
			err = fault.New(fault.Full, "durable %q holds its limit of %d messages; drain it or raise max_messages", d.fullName(), d.policy.MaxMessages)
		}
	})
	return err
}

// store stores a slice's worth of messages, at least one, and returns how many.
func (c *Channel) store(s *Session, count int, messages message.Block) int {
	count, messages = c.route(count, messages, sliceWork)
	b := &c.open.Batch
	if len(messages) > cap(b.Messages)-len(b.Messages) { // append's small steps would copy a burst many times
		b.Messages = slices.Grow(b.Messages, max(len(messages), cap(b.Messages)))
	}
	b.Messages, b.Count = append(b.Messages, messages...), b.Count+count
	c.noteSender(s, count)
	c.space.room -= int64(len(messages))
	c.write(&stored{count, len(messages)})
	c.needsSync = true
	return count
}

// A senderRun is the messages at the end of the open batch that came from one session.
type senderRun struct {
	session *Session
	count   int
}

func (c *Channel) noteSender(s *Session, count int) {
	if c.sending.session != s {
		c.endSenderRun()
	}
	c.sending = senderRun{s, c.sending.count + count}
}

func (c *Channel) endSenderRun() {
	if run, b := c.sending, &c.open.Batch; run.count > 0 {
		b.Senders = b.Senders.Append(run.count, message.Sender{Name: run.session.logon.Name, User: run.session.logon.User})
	}
	c.sending = senderRun{}
}
