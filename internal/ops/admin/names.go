package admin

import (
	"iter"
	"log/slog"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/ops/monitor"
)

// recentShown is how many disconnects a name or its takeovers are listed with.
const recentShown = 10

func (a *api) listNames(c *call) (Page[Name], error) {
	past := map[string][]Disconnect{}
	for _, d := range describeDisconnects(c.channel.Disconnects()) {
		past[d.Name] = append(past[d.Name], d)
	}
	found, err := findNames(c)
	if err != nil {
		return Page[Name]{}, err
	}
	described := func(core *channel.Channel, unlock channel.Yield) iter.Seq[channel.NameInfo] {
		return describeNames(core, found.Items, unlock)
	}
	page := Page[Name]{Items: []Name{}, Next: found.Next, Total: found.Total, Before: found.Before}
	err = monitor.WalkStored(c.channel, described, func(n channel.NameInfo) bool {
		page.Items = append(page.Items, Name{
			Name: n.Name, User: n.User, Address: n.Address, Assigned: n.Assigned,
			LastSeq: uint64(n.LastSeq), Duplicates: n.Duplicates, Durables: n.Durables,
			Connections: convert(n.Connections, func(s channel.ConnectionInfo) Connection {
				return Connection{s.Protocol, s.Address, s.Since, s.Subscriptions}
			}),
			Disconnects: lastFew(past[n.Name]),
		})
		return true
	})
	if err != nil || len(page.Items) != 1 || page.Items[0].Name != c.URL.Query().Get("name") {
		return page, err
	}
	// Counting looks at each of a name's durables, which is too much for a whole list.
	named := &page.Items[0]
	err = c.channel.View(func(core *channel.Channel) { named.Messages = new(core.HeldBy(named.Name)) })
	return page, err
}

// describeNames yields those of some names that the channel knows.
func describeNames(core *channel.Channel, names []string, unlock channel.Yield) iter.Seq[channel.NameInfo] {
	return func(yield func(channel.NameInfo) bool) {
		for _, name := range names {
			entry, open := core.ReadName(name, unlock)
			if !open {
				return
			}
			var info channel.NameInfo
			var known bool
			core.WithName(entry, func() { info, known = core.DescribeName(name) })
			if known && !yield(info) {
				return
			}
		}
	}
}

func (a *api) disconnect(c *call) (struct{}, error) {
	if _, err := c.bounds(); err != nil {
		return struct{}{}, err
	}
	return struct{}{}, a.changeName(c, "disconnect", func(core *channel.Channel, n NameChange, _ channel.Yield) *fault.Error {
		return core.Kick(n.Name)
	})
}

func (a *api) deleteName(c *call) (affected Affected, err error) {
	b, err := c.bounds(atMostParameter)
	if err != nil {
		return affected, err
	}
	err = a.changeName(c, "delete name", func(core *channel.Channel, n NameChange, yield channel.Yield) *fault.Error {
		affected.Messages = core.HeldBy(n.Name)
		if err := b.check(affected.Messages); err != nil {
			return err
		}
		return core.DeleteNameInSlices(n.Name, yield)
	})
	return affected, err
}

func (a *api) giveName(c *call) (struct{}, error) {
	if _, err := c.bounds(); err != nil {
		return struct{}{}, err
	}
	return struct{}{}, a.changeName(c, "give name", func(core *channel.Channel, n NameChange, _ channel.Yield) *fault.Error {
		if !a.Auth.Config().MayHave(n.User) {
			return fault.New(fault.NotFound, "the configuration has no user %.300q", n.User)
		}
		return core.GiveName(n.Name, n.User)
	})
}

func (a *api) changeName(c *call, action string, act func(*channel.Channel, NameChange, channel.Yield) *fault.Error) error {
	n, err := decode[NameChange](c)
	if err != nil {
		return err
	}
	if err := channel.CheckName(n.Name); err != nil {
		return err
	}
	about := []slog.Attr{slog.String("name", n.Name)}
	if n.User != "" {
		about = append(about, slog.String("to", n.User))
	}
	var entry channel.NameEntry
	err = c.channel.ViewInSlices(func(core *channel.Channel, yield channel.Yield) { entry, _ = core.ReadName(n.Name, yield) })
	if err != nil {
		return err
	}
	return a.changeInSlices(c, action, func(core *channel.Channel, yield channel.Yield) (_ []slog.Attr, refused *fault.Error) {
		core.WithName(entry, func() { refused = act(core, n, yield) })
		return about, refused
	})
}
