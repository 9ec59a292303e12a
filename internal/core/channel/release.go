package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/posset"
)

func (cmd Release) handle(c *Channel, s *Session) {
	m := s.members[cmd.Sub]
	if m == nil {
		return
	}
	if m.serial && !cmd.Unseen {
		c.send(s, Blocked{m.sub, m.heldBehind(cmd.Positions)})
	}
	restOfRelease(cmd).handle(c, s)
}

// failuresPerSlice is how many messages are given back or rejected in one step.
const failuresPerSlice = 4096

// cutFailures splits some of a subscription's positions after a slice's worth of those that it holds.
func (m *member) cutFailures(positions message.Ranges) (now, later message.Ranges) {
	if m.pool == nil || min(m.holding, positions.Len()) <= failuresPerSlice {
		return positions, nil
	}
	held := m.held.Within(positions...).First(failuresPerSlice+1, posset.End)
	if held.Len() <= failuresPerSlice {
		return positions, nil
	}
	later, now = slices.Clone(positions).Remove(message.Ranges{{From: 0, To: held.End() - 1}})
	return now, later
}

// restOfRelease is a Release whose Blocked has been sent.
type restOfRelease Release

func (cmd restOfRelease) handle(c *Channel, s *Session) {
	m := s.members[cmd.Sub]
	if m == nil {
		return
	}
	part := Release(cmd)
	part.Positions, cmd.Positions = m.cutFailures(cmd.Positions)
	m.dispatcher.release(c, m, part)
	if len(cmd.Positions) > 0 {
		c.unfinished = func() Command { return cmd }
	}
}
