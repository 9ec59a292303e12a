package admin

import (
	"log/slog"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
)

// changeDurable runs act, which returns how many messages it has affected.
func (a *api) changeDurable(c *call, action string, act func(*channel.Channel, channel.DurableInfo) (int, *fault.Error)) (affected Affected, err error) {
	err = a.change(c, action, func(core *channel.Channel) ([]slog.Attr, *fault.Error) {
		d, err := c.durable(core)
		if err == nil {
			affected.Messages, err = act(core, d)
		}
		return []slog.Attr{slog.String("durable", d.Name), slog.Int("messages", affected.Messages)}, err
	})
	return affected, err
}

// A durableList returns the length of one of a durable's lists, and a way to count its end.
// The durable exists, so looking cannot fail.
type durableList func(*channel.Channel, channel.DurableInfo) (int, laterCount)

func backlogList(core *channel.Channel, d channel.DurableInfo) (int, laterCount) {
	return d.Backlog, func(after message.Position, most int) int {
		positions, _ := core.Peek(d.ID, false, after, most)
		return positions.Len()
	}
}

func deadList(core *channel.Channel, d channel.DurableInfo) (int, laterCount) {
	return d.Dead, func(after message.Position, most int) int {
		positions, _ := core.Peek(d.ID, true, after, most)
		return positions.Len()
	}
}

func retryList(core *channel.Channel, d channel.DurableInfo) (int, laterCount) {
	return d.Retrying, func(after message.Position, most int) int {
		retries, _ := core.Retries(d.ID, after, most)
		return len(retries)
	}
}

func (a *api) purge(c *call) (Affected, error) {
	b, err := c.boundsAlone(throughParameter, atMostParameter)
	if err != nil {
		return Affected{}, err
	}
	return a.changeDurable(c, "purge", func(core *channel.Channel, d channel.DurableInfo) (int, *fault.Error) {
		if err := b.checkList(backlogList(core, d)); err != nil {
			return 0, err
		}
		return core.PurgeBefore(d.ID, b.end())
	})
}

func (a *api) deleteDurable(c *call) (Affected, error) {
	b, err := c.boundsAlone(atMostParameter)
	if err != nil {
		return Affected{}, err
	}
	return a.changeDurable(c, "delete durable", func(core *channel.Channel, d channel.DurableInfo) (int, *fault.Error) {
		if err := b.check(d.Backlog + d.Dead); err != nil {
			return 0, err
		}
		return d.Backlog + d.Dead, core.DeleteDurable(d.ID)
	})
}

func (a *api) rewind(c *call) (affected Affected, err error) {
	if _, err := c.bounds(); err != nil {
		return affected, err
	}
	point, err := decode[Point](c)
	if err != nil {
		return affected, err
	}
	if point.To == "" {
		return affected, fault.New(fault.BadRequest, `give "to": start, a bookmark or a time`)
	}
	to, bad := edge.ParseFrom("to", point.To)
	if bad != nil {
		return affected, bad
	}
	err = a.changeInSlices(c, "rewind", func(core *channel.Channel, yield channel.Yield) ([]slog.Attr, *fault.Error) {
		d, err := c.durable(core)
		if err == nil {
			affected.Messages, err = core.Rewind(d.ID, to, yield)
		}
		return []slog.Attr{slog.String("durable", d.Name), slog.String("to", point.To), slog.Int("messages", affected.Messages)}, err
	})
	return affected, err
}

func (a *api) requeue(c *call) (Affected, error) {
	return a.moveLetters(c, "requeue", deadList, (*channel.Channel).Requeue)
}

func (a *api) discard(c *call) (Affected, error) {
	return a.moveLetters(c, "discard", deadList, (*channel.Channel).Discard)
}

func (a *api) retryNow(c *call) (Affected, error) {
	return a.moveLetters(c, "retry", retryList, (*channel.Channel).RetryNow)
}

func (a *api) park(c *call) (Affected, error) {
	return a.moveLetters(c, "park", backlogList, func(core *channel.Channel, id channel.DurableID, within message.Ranges) (int, *fault.Error) {
		if within.Len() > limit.Window {
			return 0, fault.New(fault.BadRequest, `give a list of at most %d "positions" to park`, limit.Window)
		}
		return core.Park(id, within, c.who.User)
	})
}

type letterMove func(*channel.Channel, channel.DurableID, message.Ranges) (int, *fault.Error)

func (a *api) moveLetters(c *call, action string, from durableList, move letterMove) (Affected, error) {
	b, err := c.bounds(throughParameter, atMostParameter)
	if err != nil {
		return Affected{}, err
	}
	letters, err := decode[Letters](c)
	if err != nil {
		return Affected{}, err
	}
	if letters.All == (len(letters.Positions) > 0) {
		return Affected{}, fault.New(fault.BadRequest, `give either "all": true or a list of "positions"`)
	}
	within := letters.before(b.end())
	return a.changeDurable(c, action, func(core *channel.Channel, d channel.DurableInfo) (int, *fault.Error) {
		excess := b.check(len(letters.Positions))
		if letters.All {
			excess = b.checkList(from(core, d))
		}
		if excess != nil {
			return 0, excess
		}
		return move(core, d.ID, within)
	})
}

// before returns the positions that are picked, up to an end.
func (l Letters) before(end message.Position) (picked message.Ranges) {
	if l.All {
		return picked.Add(message.Range{From: 1, To: end})
	}
	for _, p := range slices.Sorted(slices.Values(l.Positions)) {
		if p < uint64(end) {
			picked = picked.AddOne(message.Position(p))
		}
	}
	return picked
}
