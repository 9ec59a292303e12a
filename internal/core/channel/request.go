package channel

import (
	"bytes"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A request that is sent again after a reconnect is not stored twice, but its
// reply is awaited on the new connection.
func (cmd Request) handle(c *Channel, s *Session) {
	if cmd.checked.pending(cmd.Body) {
		c.unfinished = func() Command {
			cmd.checked = checkBody(cmd.Body)
			return cmd
		}
		return
	}
	err := c.once(s, cmd.Op, func() *fault.Error {
		if s.name == nil {
			return fault.New(fault.BadRequest, "a request needs a name to reply to")
		}
		request := message.Block{}.AppendRequest(cmd.Body, message.Address{Inbox: s.inbox, Op: uint64(cmd.Op)})
		p := Publish{count: 1, validated: 1, messages: request}
		if err := cmd.checked.outcome(cmd.Body); err != nil {
			p.flaws = []flaw{{0, err}}
		}
		if _, err := c.admit(s, p, 1); err != nil {
			return err
		}
		heard := c.matchAllCount > 0
		c.selective.Match(cmd.Body, func(f *backlog) { heard = heard || !f.keyed || f.durable.hasKey(cmd.Body) })
		if !heard {
			return fault.New(fault.NoResponder, "no subscription matches the request")
		}
		c.store(s, 1, request)
		return nil
	})
	if err != nil {
		c.send(s, Result{Op: cmd.Op, Kind: OfRequest, Err: err})
		return
	}
	c.await(s, cmd.Op)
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
	if cmd.checked.pending(cmd.Body) {
		c.unfinished = func() Command {
			cmd.checked = checkBody(cmd.Body)
			return cmd
		}
		return
	}
	err := c.maySubscribe(s.logon.Identity)
	if err == nil {
		err = cmd.checked.outcome(cmd.Body)
	}
	if asker := c.inboxes[cmd.To.Inbox]; err == nil && asker != nil {
		c.answer(asker, Result{Op: Op(cmd.To.Op), Body: bytes.Clone(cmd.Body)})
	}
	c.send(s, Result{Op: cmd.Op, Kind: OfReply, Err: err})
}
