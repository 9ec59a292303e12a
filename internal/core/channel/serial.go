package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A member that has made the promise of Subscribe.Serial may hold several messages of a
// key. This file keeps those in order when one of them fails.

// An extension is new messages that are about to follow others of their keys to a member.
type extension struct {
	positions message.Ranges
	count     int
}

// extendRun puts a new message out at once, if it can follow the others of its key to their
// holder. Where all keys are out, deliveries then stay neighbours in the log, and are read together.
func (d *keyedDispatcher) extendRun(k *orderKey, p message.Position) bool {
	m := k.holder
	if m == nil || k.first != 0 || p < d.cursor || len(k.out) >= m.longestRun() || !d.takesWork(m) {
		return false
	}
	// A session's window may be shared with another member that has an extension.
	if m.extension.count >= m.freeWindow() || m.session.logon.Window > 0 {
		return false
	}
	if m.extension.count == 0 {
		d.extended = append(d.extended, m)
	}
	m.extension = extension{m.extension.positions.AddOne(p), m.extension.count + 1}
	k.out = append(k.out, p)
	d.out.Set(p, k)
	return true
}

func (d *keyedDispatcher) giveExtensions(c *Channel) {
	for _, m := range d.extended {
		d.giveCounted(c, m, m.extension.positions)
		m.extension = extension{}
	}
	d.extended = slices.Delete(d.extended, 0, len(d.extended))
}

// longestRun is how many messages of one key m may hold. Half of its window stays for other keys.
func (m *member) longestRun() int {
	if !m.serial {
		return 1
	}
	return max(1, m.window/2)
}

// Blocked lists the messages that a serial member holds behind one of their key that has
// gone back. It must not handle them, but give them back unseen, and their key waits until
// it has. It answers each of that member's Releases but those of unseen messages, also when
// it lists none. It overtakes deliveries.
type Blocked struct {
	Sub       SubID
	Positions message.Ranges
}

func (Blocked) event() {}

// heldBehind returns the other messages that m holds after some, and that have their keys.
func (m *member) heldBehind(positions message.Ranges) message.Ranges {
	d, keyed := m.pool.(*keyedDispatcher)
	if !keyed || !m.serial {
		return nil
	}
	var behind []message.Position
	seen := map[*orderKey]bool{}
	for p := range m.held.Within(positions...).All() {
		if k := d.outKey(p); !seen[k] {
			i, _ := slices.BinarySearch(k.out, p)
			behind, seen[k] = append(behind, k.out[i+1:]...), true
		}
	}
	return message.RangesOf(behind).Without(positions)
}

// judgeKeyOrder refuses acknowledgements that would settle a message before an earlier one
// of its key. Only a serial member can have been given such a message.
func judgeKeyOrder(s *Session, acks []TransactionAck) *fault.Error {
	settled := map[*member]message.Ranges{}
	for _, ack := range acks {
		if m := s.members[ack.Sub]; m != nil && m.serial {
			settled[m] = settled[m].Union(ack.Positions)
		}
	}
	for m, positions := range settled {
		d, keyed := m.pool.(*keyedDispatcher)
		if !keyed {
			continue
		}
		for p := range positions.All() {
			if !d.isNextOfKey(p, positions) {
				return fault.New(fault.Conflict, "message %d may follow one of its key that is not settled", p)
			}
		}
	}
	return nil
}

// isNextOfKey reports whether p is known to be its key's oldest message, or to follow
// directly on one that is being settled.
func (d *keyedDispatcher) isNextOfKey(p message.Position, settling message.Ranges) bool {
	k := d.outKey(p)
	if k == nil {
		return false
	}
	i, _ := slices.BinarySearch(k.out, p)
	if queued := d.oldest(k); queued != 0 && queued < p {
		return false
	}
	for _, earlier := range slices.Backward(k.out[:i]) {
		if settling.Contains(earlier) {
			return true
		}
		if d.owed.Contains(earlier) {
			return false
		}
	}
	return true
}
