package channel

import (
	"cmp"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
	"github.com/callsign-mq/callsign/internal/core/match"
)

// Starting from history and rewinding are the same: one record gives the durable a range of
// the log, and others add what its matcher selects there, a step at a time. Meanwhile the log
// keeps that range and the durable delivers nothing. Whoever asked does the reading, and
// after a crash the next subscriber goes on with it.

// rewinding is a durable's part in that.
type rewinding struct {
	history message.Range // what is yet to be read
	// deletesOnly is for a last-value durable's second pass, over what was stored during the
	// first. A delete there may have come before the value that it deletes was found.
	deletesOnly bool
	rewinds     uint64

	rewoundTo message.Position // the lowest in this run, or zero; not recorded
}

func (r *rewinding) rewindFields(c *codec.Coder) {
	codec.Uint(c, &r.history.From)
	codec.Uint(c, &r.history.To)
	codec.Bool(c, &r.deletesOnly)
	codec.Uint(c, &r.rewinds)
}

func (r *rewinding) lacksHistory() bool { return r.history.From < r.history.To }

// Rewind makes a standard or shared durable owed all that it selects from a point on, as if
// it had never delivered that. It returns by how much the backlog has grown. Subscribers
// are disconnected, with a cause that has them reconnect.
func (c *Channel) Rewind(id DurableID, to From, yield Yield) (owedAgain int, err *fault.Error) {
	ahead := new(subscribeAhead)
	if to.Kind == api.FromTime && !yield(func() { ahead.start, ahead.startErr = c.env.History.PositionAt(to.Time.UnixMicro()) }) {
		return 0, nil
	}
	d := c.byID[id]
	switch {
	case d == nil:
		return 0, noSuchDurable(id)
	case d.typ == api.LastValue:
		return 0, fault.New(fault.BadRequest, "last-value durable %q consumes nothing, so it has nothing to rewind", d.fullName())
	case d.isStream():
		return 0, fault.New(fault.BadRequest, "durable %q is a session's, whose filters change, so it cannot be rewound", d.fullName())
	case to.Kind == api.FromUnset || to.Kind > api.FromBookmark:
		return 0, fault.New(fault.BadRequest, "say how far to rewind: the start, a time or a bookmark")
	}
	start, err := c.startOf(to, ahead)
	if err != nil || start >= c.head {
		return 0, err
	}
	for len(d.members) > 0 {
		c.Logoff(d.members[0].session, fault.New(fault.Unavailable, "an administrator has rewound durable %q; connect again", d.fullName()))
	}
	before := c.backlogLen(d)
	c.recordSync(&rewound{d.id, start, true})
	owedAgain = d.owed.Len() - before
	for first := true; d.lacksHistory() && !d.deleted && err == nil; first = false {
		step := c.nextHistoryStep(d, first)
		if !yield(step.read) {
			return 0, nil
		}
		before = c.backlogLen(d)
		err = c.addHistory(step)
		owedAgain += max(0, d.owed.Len()-before)
	}
	c.env.Logger.Warn("durable rewound", "durable", d.fullName(), "position", start, "messages", owedAgain)
	return owedAgain, err
}

// awaitHistory creates the durable of a call that starts from history. It reports whether
// the call has to wait until some history has been read, and then leaves it unfinished.
func (c *Channel) awaitHistory(s *Session, cmd Subscribe, r Resolution) (waits bool, err *fault.Error) {
	if !r.Exists && cmd.From.Kind > api.FromNow {
		start, err := c.startOf(cmd.From, cmd.ahead)
		if err != nil || start >= c.head {
			return false, err
		}
		c.create(s, r)
		c.recordSync(&rewound{id: c.durables[r.key].id, from: start})
		cmd.ahead.created = true
	}
	d := c.durables[r.key]
	if d == nil || !d.lacksHistory() {
		return false, nil
	}
	step := c.nextHistoryStep(d, !cmd.ahead.readsHistory)
	cmd.ahead.readsHistory = true
	c.unfinished = func() Command {
		step.read()
		return subscribeAfter{step, cmd}
	}
	return true, nil
}

// subscribeAfter is the rest of a Subscribe that has read some history.
type subscribeAfter struct {
	step *historyStep
	cmd  Subscribe
}

func (rest subscribeAfter) handle(c *Channel, s *Session) {
	if err := c.addHistory(rest.step); err != nil {
		c.send(s, Subscribed{Sub: rest.cmd.Sub, Err: err})
		return
	}
	rest.cmd.handle(c, s)
}

// addHistory records what a step has found, unless another has come first.
func (c *Channel) addHistory(step *historyStep) *fault.Error {
	d := c.byID[step.found.id]
	if d == nil || d.history != step.state.history || d.rewinds != step.state.rewinds {
		return nil
	}
	if step.err != nil {
		return fault.New(fault.Damaged, "cannot read the history of durable %q: %v; run callsign verify", d.fullName(), step.err)
	}
	c.noteLoss(d, LostToExpiry, int(step.found.lost))
	c.recordSync(&step.found)
	c.space.grown += positionBytes*int64(len(step.found.positions)) + lastValueBytes*int64(len(step.found.values))
	c.wake(&d.backlog)
	return nil
}

// rewound gives a durable the log from a position on as its history.
type rewound struct {
	id    DurableID
	from  message.Position
	again bool // the durable is not a new one
}

func (*rewound) kind() recordKind { return kindRewound }
func (r *rewound) fields(c *codec.Coder) {
	codec.Uint(c, &r.id)
	codec.Uint(c, &r.from)
	codec.Bool(c, &r.again)
}

func (r *rewound) apply(c *Channel) {
	d := c.changeDurable(r.id)
	if d == nil || r.from == 0 || r.from >= c.head {
		return
	}
	from := r.from
	if d.lacksHistory() {
		from = min(from, d.history.From)
	}
	d.history, d.rewoundTo = message.Range{From: from, To: c.head}, min(from, cmp.Or(d.rewoundTo, posset.End))
	if !r.again {
		return
	}
	again := message.Ranges{d.history}
	d.rewinds++
	c.oweLetters(d, again)
	d.sent, d.cursor = min(d.sent, from), min(d.cursor, from)
	d.retry, _ = d.retry.Remove(again)
	d.tries.DeleteAll(again)
	d.notBefore.DeleteAll(again)
	d.dispatcher.moved(c, moveRewound, again)
}

// historyFound has what a durable selects in its history below a position.
type historyFound struct {
	id        DurableID
	upTo      message.Position
	positions message.Ranges
	bytes     uint64       // of those messages; zero if they were not read
	values    []foundValue // for a last-value durable, one for each position
	lost      uint64       // messages that left the log before it knew to keep them
}

type foundValue struct {
	key   match.Key
	ended bool // it is a delete, or has expired
}

func (*historyFound) kind() recordKind { return kindHistoryFound }
func (r *historyFound) fields(c *codec.Coder) {
	codec.Uint(c, &r.id)
	codec.Uint(c, &r.upTo)
	r.positions.Code(c)
	codec.Uint(c, &r.bytes)
	codec.List(c, &r.values, func(v *foundValue) {
		codec.Uint(c, &v.key.Hi)
		codec.Uint(c, &v.key.Lo)
		codec.Bool(c, &v.ended)
	})
	codec.Uint(c, &r.lost)
}

func (r *historyFound) apply(c *Channel) {
	d := c.changeDurable(r.id)
	if d == nil || r.positions.End() > c.head {
		return
	}
	n := r.positions.Len()
	d.dropped += r.lost
	if d.values == nil {
		c.addOwed(d, r.positions, r.bytes)
		d.undoPurge(r.positions)
	} else if n == len(r.values) {
		for i, p := range slices.Collect(r.positions.All()) {
			d.values.restore(c, r.values[i], p, share(r.bytes, 1, n))
		}
	}
	d.history.From = r.upTo
	switch {
	case d.lacksHistory():
	case d.values != nil && !d.deletesOnly && d.history.To < c.head:
		d.history, d.deletesOnly = message.Range{From: d.history.To, To: c.head}, true
	default:
		d.history, d.deletesOnly = message.Range{}, false
	}
}

// restore takes in a message from history, unless its key has a newer one. No subscriber is
// attached before all history has been read.
func (v *lastValues) restore(c *Channel, found foundValue, p message.Position, averageBytes uint64) {
	old := v.newest[found.key]
	if old >= p {
		return
	}
	if old != 0 {
		c.removeValue(v.durable, old)
	}
	if !found.ended {
		v.setKey(found.key, p)
		c.addOwed(v.durable, message.Ranges{message.Only(p)}, averageBytes)
	} else if old != 0 {
		v.forgetKey(c, found.key)
	}
}
