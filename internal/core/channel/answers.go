package channel

import "github.com/callsign-mq/callsign/internal/base/api"

// HasBodyForAnswer reports whether cmd can cause a Result with a body, for which the
// driver may have to find memory.
func HasBodyForAnswer(cmd Command) bool {
	switch cmd := cmd.(type) {
	case MapCall:
		return cmd.Verb == api.MapGet
	case Reply, MapList:
		return true
	}
	return false
}

// DoIfAccepted is Do for such a command. It asks accept whether the receiver has room
// for the body. If not, the command has had no effect, and can be given again.
func (c *Channel) DoIfAccepted(s *Session, cmd Command, accept func(to EventQueue, bodyBytes int) bool) (rest func() Command, accepted bool) {
	before := len(c.open.Events)
	rest = c.Do(s, cmd)
	for _, addressed := range c.open.Events[before:] {
		result, ok := addressed.Event.(Result)
		size := len(result.Body) + len(result.Envelope)
		if !ok || size == 0 || accept(addressed.To, size) {
			continue
		}
		if reply, ok := cmd.(Reply); ok {
			c.inboxes[reply.To.Inbox].asking[result.Op] = true
		}
		clear(c.open.Events[before:])
		c.open.Events = c.open.Events[:before]
		return nil, false
	}
	return rest, true
}

// IsAnswered reports whether cmd is one to which the client gets an answer.
func IsAnswered(cmd Command) bool {
	switch cmd.(type) {
	case publishing, MapCall, MapList, Request, Reply, Transaction, Sync, Subscribe, Unsubscribe, Leave,
		ReleaseIDs, AddFilters, RemoveFilters:
		return true
	}
	return false
}

// OpenEvents returns how many events wait for the next EndBatch.
func (c *Channel) OpenEvents() int { return len(c.open.Events) }
