package channel

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// The model's steps for transactions, rejections and delays.

func drawMessage(t *rapid.T) plainMessage {
	return plainMessage{oneOf(t, "topic", 1, 2), oneOf(t, "key", 1, 1, 2, 3, 0)}
}

// transact has a subscription settle some of what it has had, whether or not it still
// may, or send an earlier transaction again.
func (m *model) transact(t *rapid.T) {
	subs := slices.DeleteFunc(slices.Clone(m.subs), func(s *plainSub) bool { return len(s.had) == 0 || s.durable.typ == api.LastValue })
	if len(subs) == 0 {
		return
	}
	s := oneOf(t, "subscription", subs...)
	p := s.process
	if len(p.committed) > 0 && oneOf(t, "again", false, false, false, true) {
		tx := oneOf(t, "transaction", p.committed...)
		p.issue(tx, fmt.Sprint("repeated ", tx.Op))
		return
	}
	var positions message.Ranges
	for range rapid.IntRange(1, 2).Draw(t, "acknowledgements") {
		positions = positions.AddOne(oneOf(t, "position", s.had[max(0, len(s.had)-4):]...))
	}
	m.commitOn(t, s, positions)
}

// transactLate has a member of a shared durable give a message back, and settle it once
// another may have it.
func (m *model) transactLate(t *rapid.T) {
	s := m.holder(t)
	if s == nil || s.durable.typ != api.Shared || s.serial {
		return
	}
	p := oneOf(t, "position", slices.Sorted(maps.Keys(s.held))...)
	delete(s.held, p)
	s.process.issue(Release{Sub: s.id, Positions: at(p), Delay: new(time.Duration(0))})
	if rapid.Bool().Draw(t, "dealt meanwhile") {
		m.check(t)
	}
	m.commitOn(t, s, at(p))
}

func (m *model) commitOn(t *rapid.T, s *plainSub, positions message.Ranges) {
	p := s.process
	allowed, certain := m.maySettle(s, positions)
	if !certain {
		return
	}
	m.lastOp++
	result := drawMessage(t)
	tx := Transaction{Op: m.lastOp, Acks: []TransactionAck{{Sub: s.id, Positions: positions}}, Messages: block(result.String())}
	if !allowed {
		p.issue(tx, fmt.Sprintf("refused %d: conflict", tx.Op))
		return
	}
	for position := range positions.All() {
		delete(s.held, position)
		delete(s.durable.owed, position)
	}
	m.store(result)
	name := m.ref.names[p.logon.Name]
	name.hasOps = true
	m.ref.names[p.logon.Name], p.committed = name, append(p.committed, tx)
	p.issue(tx, fmt.Sprint("committed ", tx.Op))
}

// maySettle is the rule for a transaction's acknowledgements. A serial member may also be
// refused a message that has gone back to its key's queue.
func (m *model) maySettle(s *plainSub, positions message.Ranges) (allowed, certain bool) {
	certain = true
	for p := range positions.All() {
		_, owed := s.durable.owed[p]
		withOther := slices.ContainsFunc(m.membersOf(s.durable), func(other *plainSub) bool { return other != s && other.held[p] })
		overtakes := slices.ContainsFunc(m.ref.before(s.durable, p), func(q message.Position) bool { return !positions.Contains(q) })
		if !owed || withOther || overtakes {
			return false, true
		}
		certain = certain && (s.held[p] || !s.serial)
	}
	return true, certain
}

func (m *model) heldBehind(s *plainSub, released message.Ranges) []message.Position {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.held)), func(p message.Position) bool {
		return !slices.ContainsFunc(m.ref.before(s.durable, p), released.Contains)
	})
}

func (m *model) reject(t *rapid.T) {
	s := m.holder(t)
	if s == nil || s.durable.typ == api.LastValue {
		return
	}
	p := oneOf(t, "position", slices.Sorted(maps.Keys(s.held))...)
	delete(s.held, p)
	delete(s.durable.owed, p)
	s.process.issue(Reject{s.id, at(p), "the model says so"})
}

func (m *model) sendDelayed(t *rapid.T) {
	m.withProcess(t, func(p *process) {
		msg, delay := drawMessage(t), oneOf(t, "delay", time.Second, 2*time.Second, time.Minute)
		m.ref.delayed = append(m.ref.delayed, plainDelayed{msg, m.time.Add(delay)})
		slices.SortStableFunc(m.ref.delayed, func(a, b plainDelayed) int { return a.due.Compare(b.due) })
		p.issue(PublishOp(0, delayedBy(delay, msg.String())), "stored 0+1")
	})
}

// expectDue has the reference store the delayed messages whose time has come.
func (m *model) expectDue() {
	for ; len(m.ref.delayed) > 0 && !m.ref.delayed[0].due.After(m.time); m.ref.delayed = m.ref.delayed[1:] {
		m.store(m.ref.delayed[0].plainMessage)
	}
}
