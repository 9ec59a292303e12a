package channel

import (
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/codec"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/match"
	"github.com/callsign-mq/callsign/internal/message"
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
	flaws     []flaw // rising by number
	malformed bool
}

type flaw struct {
	number uint64
	err    *fault.Error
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
		p.malformed = !ok || e.ReplyTo != message.Address{}
		if err := message.Validate(e.Body); err != nil {
			p.flaws = append(p.flaws, flaw{first + uint64(p.count), err})
		}
		messages = rest
		p.count++
	}
	return p
}

// split returns the first n messages and what remains.
func (p Publish) split(n int) (head message.Block, rest Publish) {
	if n == p.count {
		return p.messages, Publish{}
	}
	head, p.messages = p.messages.Cut(n)
	p.first, p.count = p.first+uint64(n), p.count-n
	for len(p.flaws) > 0 && p.flaws[0].number < p.first {
		p.flaws = p.flaws[1:]
	}
	return head, p
}

func (p Publish) handle(c *Channel, s *Session) {
	tracked := p.first != 0
	if p.malformed || tracked && s.name == nil {
		c.Logoff(s, fault.New(fault.Protocol, "malformed publish: bad framing, a number outside 1 to 2^62, or a number without a name"))
		return
	}
	for p.count > 0 && (p.byOp || !s.unconfirmed) {
		outcome := Published{First: p.first, Count: p.count}
		switch {
		case !tracked:
		case p.byOp && Op(p.first) <= s.name.lastOp || s.mayRepeatRefusal(p):
			outcome.Count = 1
			outcome.Duplicate, outcome.Err = s.recall(Op(p.first))
		case !p.byOp && Seq(p.first) <= s.name.lastSeq:
			outcome.Count = int(min(uint64(p.count), uint64(s.name.lastSeq)-p.first+1))
			outcome.Duplicate = true
		}
		if !outcome.Duplicate && outcome.Err == nil {
			outcome.Count, outcome.Err = c.admit(s, p, outcome.Count)
		}
		var head message.Block
		byOp := p.byOp
		head, p = p.split(outcome.Count)
		c.conclude(s, outcome, head, byOp, tracked)
	}
}

// conclude acts on the outcome for some messages and tells the publisher.
func (c *Channel) conclude(s *Session, outcome Published, messages message.Block, byOp, tracked bool) {
	if outcome.Err != nil {
		c.counters.Refused += uint64(outcome.Count)
	}
	switch {
	case outcome.Duplicate:
		c.note(&repeated{s.name.key, uint64(outcome.Count)})
	case outcome.Err != nil && !byOp:
		s.unconfirmed = true
	case outcome.Err != nil:
		if tracked {
			s.refuse(Op(outcome.First), outcome.Err)
		}
	default:
		c.store(outcome.Count, messages)
		if !byOp {
			c.emit(&numbered{s.name.key, Seq(outcome.First) + Seq(outcome.Count) - 1, s.logon.Outbox})
		} else if tracked {
			c.emit(&opsDone{s.name.key, Op(outcome.First), outcome.Count})
		}
	}
	c.tell(s, outcome)
}

func (Confirm) handle(_ *Channel, s *Session) { s.unconfirmed = false }

// admit returns how many of p's first n messages can be stored, or 1 and the
// reason why the very first cannot.
func (c *Channel) admit(s *Session, p Publish, n int) (int, *fault.Error) {
	if err := c.mayPublish(s.logon.Identity); err != nil {
		return 1, err
	}
	if len(p.flaws) > 0 {
		if p.flaws[0].number == p.first {
			return 1, p.flaws[0].err
		}
		n = min(n, int(p.flaws[0].number-p.first))
	}
	if c.settings.Persistence != EMS && c.capped.Len() == 0 && int64(len(p.messages)) <= c.space.room {
		return n, nil
	}
	trial, room := admission{c: c}, c.space.room
	for i, e := range p.messages.All() {
		room -= int64(len(e.Body))
		switch err := trial.add(e.Body); {
		case err == nil && room >= 0 && i+1 == n:
			return n, nil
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
	backlog map[*durable]int
}

func (a *admission) add(body []byte) (err *fault.Error) {
	if a.c.settings.Persistence == EMS {
		if dest, _ := match.Text(body, destField); strings.HasPrefix(dest, queuePrefix) {
			return queueRefusal(dest)
		}
	}
	a.c.capped.Match(body, func(d *durable) {
		if d.typ == LastValue && !d.isNewKey(body) {
			return
		}
		if a.backlog == nil {
			a.backlog = map[*durable]int{}
		}
		backlog, known := a.backlog[d]
		if !known {
			backlog = a.c.backlog(d)
		}
		if a.backlog[d] = backlog + 1; backlog >= d.policy.MaxMessages {
			err = fault.New(fault.Full, "durable %q holds its limit of %d messages; drain it or raise max_messages", d.fullName(), d.policy.MaxMessages)
		}
	})
	return err
}

func (c *Channel) store(count int, messages message.Block) {
	b := &c.open.Batch
	if len(messages) > cap(b.Messages)-len(b.Messages) { // append's small steps would copy a burst many times
		b.Messages = slices.Grow(b.Messages, max(len(messages), cap(b.Messages)))
	}
	b.Messages, b.Count = append(b.Messages, messages...), b.Count+count
	c.space.room -= int64(len(messages))
	c.unrouted = messages
	c.emit(&stored{count, len(messages)})
	c.unrouted = nil
}

// stored marks the place, among a batch's records, of its next messages.
type stored struct{ count, bytes int }

func (*stored) kind() recordKind { return kindStored }
func (r *stored) fields(c *codec.Coder) {
	codeCount(c, &r.count)
	codec.Uint(c, &r.bytes)
}

// codeCount codes how many messages one command had.
func codeCount(c *codec.Coder, count *int) {
	const most = 1 << 26 // far more than fit in a frame
	if codec.Uint(c, count); c.Decoding() && *count > most {
		c.Fail()
	}
}

func (r *stored) apply(c *Channel) {
	messages, rest := c.unrouted, message.Block(nil)
	if r.bytes != len(messages) {
		messages, rest = messages.Cut(r.count)
	}
	c.route(r.count, messages)
	c.unrouted = rest
}

// route gives messages their positions and adds them to the feeds that select
// them. Feeds that take everything catch up when they are next looked at.
func (c *Channel) route(count int, messages message.Block) {
	if c.selective.Len() > 0 {
		c.selective.MatchAll(messages, func(i int, body []byte, f *feed) {
			if i < count {
				c.collect(f, c.head+message.Position(i), body)
			}
		})
	}
	c.head += message.Position(count)
	c.bytes += uint64(len(messages))
}
