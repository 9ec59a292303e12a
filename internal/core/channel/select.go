package channel

import (
	"slices"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// Select calls send with the runs of a chunk that the subscription is to get, and adds
// the other positions to skipped. History is matched here, as it is read, because the
// channel has only its positions, and a TTL is held against now, in Unix microseconds,
// because a delivery may have waited. It may be called while the channel is in use.
func (e *Deliver) Select(chunk message.Chunk, now int64, skipped *Skipped, send func(message.Chunk)) {
	if e.Leaving.keyField != "" {
		e.selectChanges(chunk, now, skipped, send)
		return
	}
	if e.Filter == nil && chunk.Plain && e.reader.limits() == nil {
		send(chunk)
		return
	}
	for chunk.Count > 0 {
		wanted, omitted := e.countWanted(&chunk, now, skipped)
		var part message.Chunk
		chunk.Senders = chunk.Senders.From(chunk.First)
		part, chunk = chunk.Cut(wanted)
		if wanted > 0 {
			send(part)
		}
		if omitted != nil {
			part, chunk = chunk.Cut(1)
			skipped.Sub, *omitted = e.Sub, omitted.AddOne(part.First)
		}
	}
}

// countWanted returns how many messages to send from the start of a chunk, and the list
// for the next one, if there is one.
func (e *Deliver) countWanted(chunk *message.Chunk, now int64, skipped *Skipped) (wanted int, omitted *message.Ranges) {
	rights := e.reader.limits()
	for _, m := range chunk.All() {
		switch {
		case m.Envelope != nil && m.Expired(chunk.Time, now):
			return wanted, &skipped.Expired
		case e.Filter != nil && !e.Filter.Match(m), rights != nil && !rights.Allows(e.reader.how, m):
			return wanted, &skipped.Positions
		}
		wanted++
	}
	return chunk.Count, nil
}

// Skipped is the driver's report of the messages that Select left out.
type Skipped struct {
	Sub       SubID
	Positions message.Ranges // the filter did not select them, or the user may not read them
	Expired   message.Ranges // they are past their TTL
}

func (cmd Skipped) handle(c *Channel, s *Session) {
	m := s.members[cmd.Sub]
	if m == nil {
		return
	}
	if m.onStream() {
		c.skipInStream(m, cmd.Expired, true)
		c.skipInStream(m, cmd.Positions, false)
		return
	}
	expired := c.releaseWindow(m, cmd.Expired)
	if m.durable != nil {
		c.drop(m.durable, LostToTTL, expired)
	}
	if m.backlog.durable == nil {
		m.backlog.forget(expired)
	}
	if len(cmd.Positions) > 0 && !m.detached {
		c.passOver(m, cmd.Positions)
	}
}

// Missing is the driver's report that the log does not have messages that a
// subscription was handed.
type Missing struct {
	Sub       SubID
	Positions message.Ranges
	Cause     error // nil if they are simply not there
}

func (cmd Missing) handle(c *Channel, s *Session) {
	m := s.members[cmd.Sub]
	if m == nil {
		return
	}
	if m.durable == nil && cmd.Cause == nil {
		c.endOutrun(m)
		return
	}
	// A durable's messages may leave the log once it has no more use for them.
	if cmd.Cause == nil && len(m.durable.owed.Within(cmd.Positions...)) == 0 {
		if m.view() != nil {
			c.restartView(m, "it fell behind what the log retains")
			return
		}
		if m.onStream() {
			c.skipInStream(m, cmd.Positions, false)
		} else {
			Ack{cmd.Sub, cmd.Positions}.handle(c, s)
		}
		return
	}
	why := "it is not in the log"
	if cmd.Cause != nil {
		why = cmd.Cause.Error()
	}
	err := fault.New(fault.Damaged, "cannot read message %d: %s; run callsign verify", cmd.Positions[0].From, why)
	c.env.Logger.Error("delivery stopped", "name", s.logon.Name, "error", err)
	m.dispatcher.release(c, m, Release{Positions: slices.Clone(m.held), Unseen: true})
	c.evict(m, err)
}
