package admin

import (
	"math"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
)

// pageBytes ends a page of large messages early.
const pageBytes = 4 << 20

func peekBacklog(c *call) (Page[Message], error) { return peek(c, false) }
func peekDead(c *call) (Page[Message], error)    { return peek(c, true) }

// peek reads a durable's messages, oldest first, and changes nothing.
func peek(c *call, dead bool) (Page[Message], error) {
	p, err := newPager[Message](c)
	if err != nil {
		return Page[Message]{}, err
	}
	page := Page[Message]{Items: []Message{}, Total: new(int)}
	var positions message.Ranges
	if err := c.view(func(core *channel.Channel) *fault.Error {
		d, err := c.durable(core)
		*page.Total = d.Backlog
		if dead {
			*page.Total = d.Dead
		}
		if err == nil {
			positions, err = core.Peek(d.ID, dead, message.Position(min(p.start.ID, math.MaxInt64)), p.Limit+1)
		}
		return err
	}); err != nil {
		return page, err
	}
	// A page is held as text and as JSON, in which it is longer.
	if err := edge.TransferOf(c.Request).ReserveReply(3 * min(positions.Len()*limit.MessageBytes, pageBytes+limit.MessageBytes)); err != nil {
		return page, err
	}
	size := 0
	err = c.channel.Read(positions, func(chunk message.Chunk) bool {
		for i, e := range chunk.Messages.All() {
			if n := len(page.Items); n == p.Limit || size >= pageBytes {
				page.Next = key{ID: page.Items[n-1].Position}.String()
				return false
			}
			size += len(e.Body)
			page.Items = append(page.Items, describeMessage(chunk, i, e.Body))
		}
		return true
	})
	if err != nil {
		return page, fault.From(err, fault.Damaged)
	}
	return page, nil
}

func describeMessage(chunk message.Chunk, i int, body []byte) Message {
	return Message{uint64(chunk.First) + uint64(i), time.UnixMicro(chunk.Time), string(body)}
}
