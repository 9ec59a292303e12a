package admin

import (
	"log/slog"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// listDelayed lists the messages that wait for their time, the first due first.
func listDelayed(c *call, page *messagePage) error {
	var after channel.DelayID
	if page.After != "" {
		var err *fault.Error
		if after, err = channel.ParseDelayID(page.start.Name); err != nil {
			return errBadAfter
		}
	}
	var stats channel.Stats
	if err := c.channel.View(func(core *channel.Channel) { stats = core.Stats() }); err != nil {
		return err
	}
	page.total = stats.Delayed
	if err := c.reservePage(int(min(stats.DelayedBytes, 2*pageBytes))); err != nil {
		return err
	}
	for {
		var delayed []channel.DelayedMessage
		err := c.channel.ViewInSlices(func(core *channel.Channel, yield channel.Yield) {
			delayed = core.Delayed(after, page.Limit+1-page.count, yield)
		})
		if err != nil || len(delayed) == 0 {
			return err
		}
		for _, m := range delayed {
			if page.isFull() {
				page.next = key{Name: after.String()}.String()
				return nil
			}
			page.add(message.Form{Message: m.Message}, Place{ID: m.ID.String(), Due: m.ID.Time().UTC()})
			after = m.ID
		}
	}
}

func (a *api) cancelDelayed(c *call) (affected Affected, err error) {
	b, err := c.bounds(throughParameter, atMostParameter)
	if err != nil {
		return affected, err
	}
	which, err := decode[Cancellation](c)
	if err != nil {
		return affected, err
	}
	if which.All == (len(which.IDs) > 0) {
		return affected, fault.New(fault.BadRequest, `give either "all": true or a list of "ids"`)
	}
	ids := make([]channel.DelayID, len(which.IDs))
	for i, text := range which.IDs {
		var bad *fault.Error
		if ids[i], bad = channel.ParseDelayID(text); bad != nil {
			return affected, bad
		}
	}
	err = a.changeInSlices(c, "cancel delayed messages", func(core *channel.Channel, yield channel.Yield) ([]slog.Attr, *fault.Error) {
		var err *fault.Error
		if which.All {
			affected.Messages, err = cancelAll(core, b, yield)
		} else {
			affected.Messages, err = cancelSome(core, ids, b, yield)
		}
		return []slog.Attr{slog.Int("messages", affected.Messages)}, err
	})
	return affected, err
}

func cancelSome(core *channel.Channel, ids []channel.DelayID, b bounds, yield channel.Yield) (int, *fault.Error) {
	ids = slices.DeleteFunc(ids, func(id channel.DelayID) bool { return id.Number > b.through })
	if err := b.check(len(ids)); err != nil {
		return 0, err
	}
	return core.CancelDelayed(ids, yield), nil
}

// cancelAll takes one step, unless messages have arrived that are to be spared.
func cancelAll(core *channel.Channel, b bounds, yield channel.Yield) (int, *fault.Error) {
	if stats := core.Stats(); stats.LastDelayed <= b.through {
		if err := b.check(stats.Delayed); err != nil {
			return 0, err
		}
		return core.CancelAllDelayed(), nil
	}
	const atOnce = 1024
	var ids []channel.DelayID
	for page := core.Delayed(channel.DelayID{}, atOnce, yield); len(page) > 0; page = core.Delayed(ids[len(ids)-1], atOnce, yield) {
		open := yield(func() {
			for _, m := range page {
				ids = append(ids, m.ID)
			}
		})
		if !open {
			return 0, nil
		}
	}
	return cancelSome(core, ids, b, yield)
}
