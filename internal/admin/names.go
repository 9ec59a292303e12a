package admin

import (
	"iter"
	"log/slog"

	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/monitor"
)

// recentShown is how many disconnects a name or its takeovers are listed with.
const recentShown = 10

func listNames(c *call) (Page[Name], error) {
	found, err := findNames(c)
	if err != nil {
		return Page[Name]{}, err
	}
	recent := map[string][]channel.Disconnect{}
	for _, d := range c.channel.Disconnects() {
		recent[d.Name] = append(recent[d.Name], d)
	}
	described := func(core *channel.Channel) iter.Seq[channel.NameInfo] {
		return func(yield func(channel.NameInfo) bool) {
			for _, name := range found.Items {
				if info, known := core.DescribeName(name); known && !yield(info) {
					return
				}
			}
		}
	}
	page := Page[Name]{Items: []Name{}, Next: found.Next}
	err = monitor.Walk(c.channel, described, func(n channel.NameInfo) bool {
		page.Items = append(page.Items, Name{
			Name: n.Name, User: n.User, Assigned: n.Assigned, LastSeq: uint64(n.LastSeq), Duplicates: n.Duplicates, Durables: n.Durables,
			Connections: convert(n.Connections, func(s channel.ConnectionInfo) Connection {
				return Connection{s.Protocol, s.Address, s.Since, s.Subscriptions}
			}),
			Disconnects: lastFew(recent[n.Name]),
		})
		return true
	})
	return page, err
}

// findNames searches the connections, then the names in memory, and then as few
// of the stored ones as a page needs.
func findNames(c *call) (Page[string], error) {
	p, err := newPager[string](c)
	if err != nil {
		return Page[string]{}, err
	}
	if p.Name != "" {
		return Page[string]{Items: []string{p.Name}}, nil
	}
	consider := func(name string, others ...string) bool {
		selected := p.selects(name, others...)
		if selected {
			p.offer(key{Name: name}, name)
		}
		return selected
	}
	err = monitor.Walk(c.channel, (*channel.Channel).Connections, func(s channel.ConnectionInfo) bool {
		consider(s.Name, s.User, s.Address)
		return true
	})
	if err != nil || p.Connected {
		return p.page(), err
	}
	sift := func(names func(*channel.Channel) iter.Seq[string]) func(*channel.Channel) iter.Seq[string] {
		if p.Search != "" {
			return names
		}
		return blankingOneOffs(names)
	}
	if err = monitor.Walk(c.channel, sift((*channel.Channel).UnsavedNames), func(name string) bool {
		if name != "" {
			consider(name)
		}
		return true
	}); err != nil {
		return Page[string]{}, err
	}
	selected := 0
	stored := func(core *channel.Channel) iter.Seq[string] { return core.StoredNames(p.start.Name) }
	err = monitor.Walk(c.channel, sift(stored), func(name string) bool {
		if name != "" && consider(name) {
			selected++
		}
		return selected <= p.Limit && c.Context().Err() == nil
	})
	return p.page(), err
}

// blankingOneOffs yields "" for each assigned name that has no durable, since every
// run of a tool leaves one behind. Skipping them would keep a walk from pausing.
func blankingOneOffs(names func(*channel.Channel) iter.Seq[string]) func(*channel.Channel) iter.Seq[string] {
	return func(core *channel.Channel) iter.Seq[string] {
		return func(yield func(string) bool) {
			for name := range names(core) {
				if core.IsOneOff(name) {
					name = ""
				}
				if !yield(name) {
					return
				}
			}
		}
	}
}

func (a *api) disconnect(c *call) (struct{}, error) {
	return a.changeName(c, "disconnect", func(core *channel.Channel, n NameChange) *fault.Error { return core.Kick(n.Name) })
}

func (a *api) deleteName(c *call) (struct{}, error) {
	return a.changeName(c, "delete name", func(core *channel.Channel, n NameChange) *fault.Error { return core.DeleteName(n.Name) })
}

func (a *api) giveName(c *call) (struct{}, error) {
	return a.changeName(c, "give name", func(core *channel.Channel, n NameChange) *fault.Error {
		if _, ok := a.User(n.User); !ok {
			return fault.New(fault.NotFound, "the configuration has no user %.300q", n.User)
		}
		return core.GiveName(n.Name, n.User)
	})
}

func (a *api) changeName(c *call, action string, act func(*channel.Channel, NameChange) *fault.Error) (struct{}, error) {
	n, err := decode[NameChange](c)
	if err != nil {
		return struct{}{}, err
	}
	if err := channel.CheckName(n.Name); err != nil {
		return struct{}{}, err
	}
	about := []slog.Attr{slog.String("name", n.Name)}
	if n.User != "" {
		about = append(about, slog.String("to", n.User))
	}
	return struct{}{}, a.change(c, action, func(core *channel.Channel) ([]slog.Attr, *fault.Error) { return about, act(core, n) })
}
