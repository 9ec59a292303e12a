package channel

import (
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
)

func (s *Session) sender() message.Sender {
	return message.Sender{Name: s.logon.Name, User: s.logon.User}
}

// TakesEnvelopes returns the Envelopes of the session's Protocol. Any goroutine may call it.
func (s *Session) TakesEnvelopes() bool { return s.logon.Protocol.Envelopes }

func isDelayed(e *message.Entry) bool {
	if e.Envelope == nil {
		return false
	}
	envelope := e.Open()
	return envelope.Delayed()
}

// storedPerSlice allows for each of the messages being retained.
const storedPerSlice = 2 * sliceWork / retainWork

// store stores a slice's worth of messages, at least one, and returns how many. It takes
// no notice of a delay.
func (c *Channel) store(from message.Sender, count int, messages message.Block) int {
	if count > storedPerSlice {
		count = storedPerSlice
		messages, _ = messages.Cut(count)
	}
	first := c.head
	count, messages = c.storeRun(from, count, messages)
	c.noteEnvelopes(first, messages)
	return count
}

// storeRun is all of store for messages that are neither timed nor retained. It also returns those that it took.
func (c *Channel) storeRun(from message.Sender, count int, messages message.Block) (int, message.Block) {
	count, messages = c.routeRun(from, count, messages, sliceWork)
	b := &c.open.Batch
	if len(messages) > cap(b.Messages)-len(b.Messages) { // append's small steps would copy a burst many times
		b.Messages = slices.Grow(b.Messages, max(len(messages), cap(b.Messages)))
	}
	b.Messages, b.Count = append(b.Messages, messages...), b.Count+count
	c.noteSender(from, count)
	c.space.room -= int64(len(messages))
	c.scratch.stored = stored{count, len(messages)}
	c.write(&c.scratch.stored)
	c.needsSync = true
	return count, messages
}

// noteEnvelopes follows the routing of messages, both when they are stored and when
// they are applied from the log.
func (c *Channel) noteEnvelopes(first message.Position, messages message.Block) {
	var ttl time.Duration // of the run
	run := message.Range{From: first, To: first}
	for _, e := range messages.All() {
		if own := e.TTL(); own != ttl {
			c.noteTTL(ttl, run)
			ttl, run.From = own, run.To
		}
		if e.Traits()&message.Retain != 0 {
			c.retain(run.To, &e)
		}
		run.To++
	}
	c.noteTTL(ttl, run)
}

// A senderRun is the messages at the end of the open batch that came from one sender.
type senderRun struct {
	from  message.Sender
	count int
}

func (c *Channel) noteSender(from message.Sender, count int) {
	if c.sending.from != from {
		c.endSenderRun()
	}
	c.sending = senderRun{from, c.sending.count + count}
}

func (c *Channel) endSenderRun() {
	if run, b := c.sending, &c.open.Batch; run.count > 0 {
		b.Senders = b.Senders.Append(run.count, run.from)
	}
	c.sending = senderRun{}
}
