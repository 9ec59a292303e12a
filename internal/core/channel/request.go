package channel

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/access"
)

// entryPending is pending for a request or a reply.
func (b checkedBody) entryPending(e *message.Entry) bool {
	return b.pending(e.Body) || b.pending(e.Envelope)
}

func (b checkedBody) entryOutcome(e *message.Entry) *fault.Error {
	if b.done {
		return b.err
	}
	err := e.Validate()
	if err == nil && isDelayed(e) {
		return fault.New(fault.BadRequest, "a request or a reply cannot be delayed")
	}
	return err
}

func checkEntry(e message.Entry) checkedBody {
	return checkedBody{true, checkedBody{}.entryOutcome(&e)}
}

func entryOf(body, envelope []byte) message.Entry {
	if len(envelope) == 0 {
		envelope = nil
	}
	return message.Entry{Body: body, Envelope: envelope}
}

// A request that is sent again after a reconnect is not stored twice, but its
// reply is awaited on the new connection.
func (cmd Request) handle(c *Channel, s *Session) {
	m := message.Message{Entry: entryOf(cmd.Body, cmd.Envelope), Sender: s.sender()}
	if cmd.checked.entryPending(&m.Entry) {
		c.unfinished = func() Command {
			cmd.checked = checkEntry(entryOf(cmd.Body, cmd.Envelope))
			return cmd
		}
		return
	}
	if s.asker == nil {
		s.asker = new(asker)
		if s.name != nil {
			c.openInbox(s)
		}
	}
	err := c.once(s, cmd.Op, func() *fault.Error {
		if s.logon.Protocol.PerRequest && s.asking == nil {
			c.openOwnInbox(s)
		}
		m.ReplyTo = message.Address{Inbox: s.inbox, Op: uint64(cmd.Op)}
		p := Publish{count: 1, validated: 1, messages: message.Block{}.AppendEntry(m.Entry)}
		if err := cmd.checked.entryOutcome(&m.Entry); err != nil {
			p.flaws = []flaw{{0, err}}
		}
		if _, err := c.admit(s, p, 1); err != nil {
			return err
		}
		heard := c.matchAllCount > 0
		c.selective.Match(&m, func(b *backlog) { heard = heard || !b.lastValue || b.durable.hasKey(&m) })
		if !heard {
			return fault.New(fault.NoResponder, "no subscription matches the request")
		}
		c.store(m.Sender, 1, p.messages)
		return nil
	})
	if err != nil {
		c.send(s, Result{Op: cmd.Op, Kind: OfRequest, Err: err})
		return
	}
	c.noteQuestion(s, cmd.Op, &m)
	c.await(s, cmd.Op)
}

// An asker is a session's requests.
type asker struct {
	inbox     uint64
	asking    map[Op]bool             // those that wait for a reply; nil until one has been stored
	asked     []Op                    // in order; may list some that have been answered
	questions map[Op]*access.Question // under access rules: of those that wait, and some others
}

// openInbox gives a session the inbox that its program has on every connection.
func (c *Channel) openInbox(s *Session) {
	digest := sha256.Sum256(fmt.Appendf(nil, "%d %q %q", s.logon.RunID, s.logon.User, s.logon.Name))
	s.inbox = binary.LittleEndian.Uint64(digest[:]) | 1
	c.inboxes[s.inbox] = s
}

// openOwnInbox gives a session that lasts for one request an inbox that no other has,
// or has had: the position of its request is a part of it.
func (c *Channel) openOwnInbox(s *Session) {
	if c.inboxes[s.inbox] == s {
		delete(c.inboxes, s.inbox)
	}
	for try := 0; try == 0 || c.inboxes[s.inbox] != nil; try++ {
		digest := sha256.Sum256(fmt.Appendf(nil, "%d %d %d %d", s.logon.RunID, c.now.UnixNano(), c.head, try))
		s.inbox = binary.LittleEndian.Uint64(digest[:]) | 1
	}
	c.inboxes[s.inbox] = s
}

func (c *Channel) await(s *Session, op Op) {
	if s.asking == nil {
		s.asking = map[Op]bool{}
	}
	if len(s.asked) > 2*len(s.asking)+16 {
		s.asked = slices.DeleteFunc(s.asked, func(op Op) bool { return !s.asking[op] })
	}
	if !s.asking[op] {
		s.asking[op], s.asked = true, append(s.asked, op)
	}
	for len(s.asking) > limit.Requests {
		c.answer(s, Result{Op: s.asked[0], Err: fault.New(fault.Limit, "no reply came before %d later requests", limit.Requests)})
		s.asked = s.asked[1:]
	}
}

// answer ends a request, if its asker still waits.
func (c *Channel) answer(s *Session, r Result) {
	r.Kind = OfRequest
	if s.asking[r.Op] {
		delete(s.asking, r.Op)
		c.send(s, r)
	}
}

func (cmd Reply) handle(c *Channel, s *Session) {
	reply := entryOf(cmd.Body, cmd.Envelope)
	if cmd.checked.entryPending(&reply) {
		c.unfinished = func() Command {
			cmd.checked = checkEntry(entryOf(cmd.Body, cmd.Envelope))
			return cmd
		}
		return
	}
	err := c.mayReply(s, cmd.To)
	if err == nil {
		err = cmd.checked.entryOutcome(&reply)
	}
	if asker := c.inboxes[cmd.To.Inbox]; err == nil && asker != nil {
		reply = reply.Clone()
		c.answer(asker, Result{Op: Op(cmd.To.Op), Body: reply.Body, Envelope: reply.Envelope, Sender: s.sender()})
	}
	c.send(s, Result{Op: cmd.Op, Kind: OfReply, Err: err})
}
