package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A Transaction acknowledges messages, publishes others and changes maps, all or nothing.
// It is answered by Committed. One that is refused leaves its messages with their holder.
//
// All of it is judged before any of it is applied, and it is applied in one step, so it
// shares one batch. With neither Op nor Seq, only its acknowledgements stop a repeat.
type Transaction struct {
	Op Op
	// After, if not zero, is a call that must have taken effect. A client that chains its
	// transactions so can pipeline them: none overtakes one that was refused.
	After Op
	// Seq, if not zero, is the number of the first message, as for PublishSeq. A
	// transaction without messages uses up that one number.
	Seq      Seq
	Acks     []TransactionAck
	Messages message.Block
	Changes  []MapChange

	checked *checkedTransaction
}

// A TransactionAck names messages that a transaction settles. It is refused, with
// fault.Conflict, if one of them has been settled or has gone to another member.
type TransactionAck struct {
	Sub       SubID
	Positions message.Ranges
	// Deliveries is the Deliver.Deliveries with which the messages came. It stands for the
	// holder in a per-request session, and is ignored in any other.
	Deliveries int
}

// A MapChange is a MapCall within a transaction. Its verb is not MapGet.
type MapChange struct {
	Verb  api.MapVerb
	Map   string
	Key   string
	Value []byte
}

// Committed answers a Transaction.
type Committed struct {
	Op        Op
	Duplicate bool // it had taken effect before
	Err       *fault.Error
}

func (Committed) event() {}

// A checkedTransaction is what can be said of a transaction without the channel.
type checkedTransaction struct {
	count int // of messages
	err   *fault.Error
}

// bytes returns the size that limit.TransactionBytes bounds.
func (t Transaction) bytes() int {
	size := len(t.Messages)
	for _, change := range t.Changes {
		size += len(change.Map) + len(change.Key) + len(change.Value)
	}
	return size
}

// room is RoomFor. Removing from a map needs none.
func (t Transaction) room() int64 {
	room := int64(len(t.Messages))
	for _, change := range t.Changes {
		room += RoomFor(change.call())
	}
	return room
}

func (t Transaction) acknowledges() bool {
	return slices.ContainsFunc(t.Acks, func(ack TransactionAck) bool { return len(ack.Positions) > 0 })
}

func (m MapChange) call() MapCall {
	return MapCall{Verb: m.Verb, Map: m.Map, Key: m.Key, Value: m.Value}
}

func (t Transaction) check() (checked checkedTransaction) {
	if size := t.bytes(); size > limit.TransactionBytes {
		return checkedTransaction{err: fault.New(fault.Limit, "the transaction has %d bytes and the limit is %d", size, limit.TransactionBytes)}
	}
	p := newPublish(uint64(t.Seq), t.Messages)
	checked.count = p.count
	switch {
	case p.malformed:
		checked.err = fault.New(fault.BadRequest, "malformed transaction: bad framing, or a number above 2^62")
	case p.count+len(t.Changes) > limit.TransactionItems:
		checked.err = fault.New(fault.Limit, "the transaction has %d messages and map changes, and the limit is %d", p.count+len(t.Changes), limit.TransactionItems)
	case len(p.flaws) > 0:
		checked.err = fault.New(p.flaws[0].err.Code, "message %d of the transaction: %s", p.flaws[0].index+1, p.flaws[0].err.Reason)
	}
	for i := 0; i < len(t.Changes) && checked.err == nil; i++ {
		checked.err = t.Changes[i].check()
	}
	return checked
}

func (m MapChange) check() *fault.Error {
	switch m.Verb {
	case api.MapSet:
		return message.Validate(m.Value)
	case api.MapRemove, api.MapDestroy:
		return nil
	default:
		return fault.New(fault.BadRequest, "a transaction can only set, remove and destroy in maps")
	}
}

func (t Transaction) handle(c *Channel, s *Session) {
	if t.checked == nil && t.bytes() > largeBytes {
		c.unfinished = func() Command {
			t.checked = new(t.check())
			return t
		}
		return
	}
	if t.checked == nil {
		t.checked = new(t.check())
	}
	answer := Committed{Op: t.Op, Duplicate: true}
	answer.Err = c.once(s, t.Op, func() (err *fault.Error) {
		answer.Duplicate, err = c.transact(s, t)
		return err
	})
	switch {
	case answer.Err != nil:
		answer.Duplicate = false
		c.counters.TransactionsRefused++
	case !answer.Duplicate:
		c.counters.Transactions++
	}
	c.send(s, answer)
}

func (c *Channel) transact(s *Session, t Transaction) (duplicate bool, err *fault.Error) {
	count := t.checked.count
	switch {
	case t.checked.err != nil:
		return false, t.checked.err
	case s.name == nil && (t.Op != 0 || t.After != 0 || t.Seq != 0):
		return false, fault.New(fault.BadRequest, "a numbered transaction needs a name")
	case t.Seq != 0 && t.Seq <= s.name.lastSeq:
		c.recordLazy(&duplicatesCounted{s.name.key, uint64(count)})
		return true, nil
	}
	if err := c.judge(s, t); err != nil {
		c.counters.Refused += uint64(count)
		return false, err
	}
	for _, ack := range t.Acks {
		if m := s.members[ack.Sub]; len(ack.Positions) > 0 {
			c.acknowledge(m, ack.Positions)
		}
	}
	for messages, left := t.Messages, count; left > 0; {
		taken := c.storeOrDelay(s.sender(), left, messages)
		left -= taken
		if left > 0 {
			_, messages = messages.Cut(taken)
		}
	}
	for _, change := range t.Changes {
		c.space.room -= RoomFor(change.call())
		c.recordSync(&mapChanged{change.Verb, change.Map, change.Key, change.Value})
	}
	if t.Seq != 0 {
		c.recordSync(&numbered{s.name.key, t.Seq + Seq(max(1, count)) - 1, s.logon.Outbox})
	}
	c.flushAcks()
	return false, nil
}

// judge returns why a transaction cannot be applied whole, or nil.
func (c *Channel) judge(s *Session, t Transaction) *fault.Error {
	if t.After != 0 {
		if done, _ := s.recall(t.After); !done {
			return fault.New(fault.Conflict, "the transaction was to follow call %d, which has not taken effect", t.After)
		}
	}
	for _, ack := range t.Acks {
		if err := c.judgeAck(s, ack); err != nil {
			return err
		}
	}
	if err := judgeKeyOrder(s, t.Acks); err != nil {
		return err
	}
	for _, change := range t.Changes {
		if err := c.checkMapCall(change.Map, change.Key); err != nil {
			return err
		}
		if err := c.mayUseMap(s, change.Map, true); err != nil {
			return err
		}
	}
	if room := t.room(); room > max(0, c.space.room) && (!t.acknowledges() || !c.hasRoomToMove(room)) {
		return c.noRoom()
	}
	if t.checked.count == 0 {
		return nil
	}
	return c.admitAll(s, t.Messages)
}

// admitAll is admit for sound messages that have room, and go in together or not at all.
func (c *Channel) admitAll(s *Session, messages message.Block) *fault.Error {
	if err := c.mayAcceptAll(s, messages); err != nil {
		return err
	}
	trial, m := admission{c: c}, message.Message{Sender: s.sender()}
	for _, m.Entry = range messages.All() {
		if err := trial.add(&m); err != nil {
			return err
		}
	}
	return nil
}

func (c *Channel) judgeAck(s *Session, ack TransactionAck) *fault.Error {
	m, n := s.members[ack.Sub], ack.Positions.Len()
	switch {
	case n == 0:
		return nil
	case m == nil:
		return fault.New(fault.Conflict, "the subscription that had message %d has ended", ack.Positions[0].From)
	case m.onStream():
		return fault.New(fault.BadRequest, "a transaction cannot acknowledge a session's messages")
	case n > limit.Window || n < 0:
		return fault.New(fault.Limit, "a transaction may acknowledge %d messages of a subscription", limit.Window)
	}
	c.catchUp(m.backlog)
	if settled := ack.Positions.Without(m.backlog.owed.Within(ack.Positions...)); len(settled) > 0 {
		return fault.New(fault.Conflict, "message %d has been settled, or is no longer in the durable", settled[0].From)
	}
	if p := c.firstNotWith(m, ack); p != 0 {
		return fault.New(fault.Conflict, "message %d has gone to another member, or was never given to this one", p)
	}
	return nil
}

// firstNotWith returns the first of some owed messages that a member neither holds nor
// has lost to nobody, or zero.
func (c *Channel) firstNotWith(m *member, ack TransactionAck) message.Position {
	lost := ack.Positions.Without(m.held)
	if len(lost) == 0 {
		return 0
	}
	if strange := lost.Without(c.deliveredEarlier(m, lost)); len(strange) > 0 {
		return strange[0].From
	}
	if m.pool == nil {
		return 0
	}
	if m.session.logon.Protocol.PerRequest { // its holder is the session of an earlier request
		for p := range lost.All() {
			if m.durable.deliveries(p) != ack.Deliveries {
				return p
			}
		}
		return 0
	}
	for _, other := range m.durable.members {
		if taken := lost.Within(other.held...); len(taken) > 0 {
			return taken[0].From
		}
	}
	return 0
}
