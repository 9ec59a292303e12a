package channel

import (
	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// Publish stores messages with consecutive numbers, and is answered by
// Published. Its constructors validate the messages, which is most of the work
// and needs no lock.
type Publish struct {
	OnRefusal RefusalMode

	byOp      bool
	first     uint64
	count     int
	messages  message.Block
	validated int    // how many messages, from the first; all, unless there are many flaws
	flaws     []flaw // in order
	malformed bool

	timedOrRetained bool // of any message
}

// A publishing command is a Publish, a PublishOnce, or a pointer to a Publish, with which
// an edge can spare the command an allocation.
type publishing interface{ blockBytes() int }

func (p Publish) blockBytes() int { return len(p.messages) }

// A RefusalMode says what follows the refusal of a message.
type RefusalMode uint8

// The modes.
const (
	AwaitAckRefusal RefusalMode = iota // by Seq, see AckRefusal; otherwise it is GoOn
	GoOn                               // each later message gets its own outcome
	EndSession                         // for a client that cannot be told: nothing later is stored
	AnswerAndEnd                       // likewise, but the refused message gets its outcome first
)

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

// PublishBuiltSeq is PublishSeq for messages that a Builder has validated.
func PublishBuiltSeq(first Seq, b *message.Builder) Publish {
	p := PublishBuiltOp(Op(first), b)
	p.byOp, p.malformed = false, p.malformed || first == 0
	return p
}

// PublishBuiltOp is PublishOp for messages that a Builder has validated.
func PublishBuiltOp(first Op, b *message.Builder) Publish {
	return Publish{
		byOp: true, first: uint64(first), count: b.Count(), messages: b.Block(), validated: b.Count(),
		timedOrRetained: b.TimedOrRetained(), malformed: first > api.MaxNumber,
	}
}

func newPublish(first uint64, messages message.Block) Publish {
	p := Publish{first: first, messages: messages, malformed: first > api.MaxNumber}
	for len(messages) > 0 && !p.malformed {
		body, rest, plain := messages.NextPlain()
		if plain && len(p.flaws) == 0 && message.Validate(body) == nil {
			messages, p.count, p.validated = rest, p.count+1, p.validated+1
			continue
		}
		e, rest, ok := messages.Next()
		p.malformed = !ok || e.ReplyTo != message.Address{}
		if e.Envelope != nil && !p.timedOrRetained {
			envelope := e.Open()
			p.timedOrRetained = envelope.TimedOrRetained()
		}
		if len(p.flaws) < maxFlaws {
			p.validateNext(&e)
		}
		messages = rest
		p.count++
	}
	return p
}

func (p *Publish) validateNext(e *message.Entry) {
	if err := e.Validate(); err != nil {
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
		p.validateNext(&e)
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
		c.answerPublish(s, outcome, p.OnRefusal)
		if s.ended {
			return
		}
		p = p.skip(outcome.Count)
		outcomes++
		if outcome.Err == nil && !outcome.Duplicate {
			outcomes = outcomesPerSlice // storing may have taken a whole slice
		}
	}
}

// answerPublish sends an outcome. A refusal may end the session, as the mode says.
func (c *Channel) answerPublish(s *Session, outcome Published, mode RefusalMode) {
	if outcome.Err == nil || mode != EndSession {
		c.send(s, outcome)
	}
	if outcome.Err != nil && (mode == EndSession || mode == AnswerAndEnd) {
		c.Logoff(s, outcome.Err)
	}
}

// publishRecords is memory for the records that each publish writes.
type publishRecords struct {
	stored   stored
	numbered numbered
	opsDone  opsDone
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
		c.recordLazy(&duplicatesCounted{s.name.key, uint64(outcome.Count)})
		return outcome
	}
	if outcome.Err == nil {
		outcome.Count, outcome.Err = c.admit(s, p, outcome.Count)
	}
	if outcome.Err != nil {
		c.counters.Refused += uint64(outcome.Count)
		if !p.byOp {
			s.refusalUnseen = p.OnRefusal == AwaitAckRefusal
		} else if p.first != 0 {
			s.refuse(Op(p.first), outcome.Err)
		}
		return outcome
	}
	messages := p.messages
	if outcome.Count < p.count {
		messages, _ = messages.Cut(outcome.Count)
	}
	if p.timedOrRetained {
		outcome.Count = c.storeOrDelay(s.sender(), outcome.Count, messages)
	} else {
		outcome.Count, _ = c.storeRun(s.sender(), outcome.Count, messages)
	}
	if !p.byOp {
		c.scratch.numbered = numbered{s.name.key, Seq(p.first) + Seq(outcome.Count) - 1, s.logon.Outbox}
		c.recordSync(&c.scratch.numbered)
	} else if p.first != 0 {
		c.scratch.opsDone = opsDone{s.name.key, Op(p.first), outcome.Count}
		c.recordSync(&c.scratch.opsDone)
	}
	return outcome
}

func (AckRefusal) handle(_ *Channel, s *Session) { s.refusalUnseen = false }
