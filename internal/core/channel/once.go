package channel

import (
	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// refusalMemory is how many refused calls a session remembers. Some eFTL SDKs
// send a call twice on one connection, and the second must not be stored once
// the first has been refused.
const refusalMemory = 1 << 12

// recall says what became of a call, if it has been made before.
func (s *Session) recall(op Op) (done bool, err *fault.Error) {
	switch {
	case op == 0 || s.name == nil:
		return false, nil
	case op > api.MaxNumber:
		return false, fault.New(fault.Limit, "call number %d is above 2^62", op)
	case op+opMemory < s.name.lastOp:
		return false, fault.New(fault.Limit, "call %d is too far behind call %d to tell whether it took effect", op, s.name.lastOp)
	}
	return s.name.doneOps().Contains(message.Position(op)), s.refused[op]
}

// mayRepeatRefusal reports whether p may include a call that was refused.
func (s *Session) mayRepeatRefusal(p Publish) bool { return p.byOp && Op(p.first) <= s.lastRefused }

func (s *Session) refuse(op Op, err *fault.Error) {
	if s.refused == nil {
		s.refused = map[Op]*fault.Error{}
	}
	if len(s.refused) >= 2*refusalMemory {
		for old := range s.refused {
			if old+refusalMemory <= s.lastRefused {
				delete(s.refused, old)
			}
		}
	}
	s.refused[op], s.lastRefused = err, max(s.lastRefused, op)
}

// once runs change unless the call has been made before, and returns the
// outcome of the first time.
func (c *Channel) once(s *Session, op Op, change func() *fault.Error) *fault.Error {
	if done, err := s.recall(op); done || err != nil {
		return err
	}
	err := change()
	switch {
	case op == 0 || s.name == nil:
	case err != nil:
		s.refuse(op, err)
	default:
		c.recordSync(&opsDone{s.name.key, op, 1})
	}
	return err
}
