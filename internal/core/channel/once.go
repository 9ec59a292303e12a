package channel

import (
	"maps"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// refusalMemory is how many refused calls a session remembers. Some eFTL SDKs
// send a call twice on one connection, and the second must not be stored once
// the first has been refused.
const refusalMemory = 1 << 12

// refusedCalls are a session's recent refusals, so that a repeat gets the same answer.
type refusedCalls struct {
	byOp map[Op]*fault.Error
	last Op
}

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
	if s.refused != nil {
		err = s.refused.byOp[op]
	}
	return s.name.doneOps().Contains(message.Position(op)), err
}

// mayRepeatRefusal reports whether p may include a call that was refused.
func (s *Session) mayRepeatRefusal(p Publish) bool {
	return p.byOp && s.refused != nil && Op(p.first) <= s.refused.last
}

func (s *Session) refuse(op Op, err *fault.Error) {
	if s.refused == nil {
		s.refused = &refusedCalls{byOp: map[Op]*fault.Error{}}
	}
	r := s.refused
	if len(r.byOp) >= 2*refusalMemory {
		maps.DeleteFunc(r.byOp, func(old Op, _ *fault.Error) bool { return old+refusalMemory <= r.last })
	}
	r.byOp[op], r.last = err, max(r.last, op)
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
