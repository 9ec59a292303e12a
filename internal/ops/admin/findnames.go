package admin

import (
	"iter"

	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/ops/monitor"
)

// findNames returns a page of names. It has a total only of connected ones.
func findNames(c *call) (Page[string], error) {
	p, err := newPager[string](c)
	if err != nil {
		return Page[string]{}, err
	}
	if p.Name != "" {
		return Page[string]{Items: []string{p.Name}}, nil
	}
	f := nameFinder{c, p}
	if err := f.offerConnected(); err != nil || p.Connected {
		return p.page(), err
	}
	if p.Search != "" {
		err = f.searchStored()
	} else {
		err = f.offerStored()
	}
	page := p.page()
	page.Total, page.Before = nil, nil // a name may have been offered twice, or not been reached
	return page, err
}

type nameFinder struct {
	call  *call
	pager *pager[string]
}

func (f nameFinder) offer(name string) { f.pager.offer(name, key{Name: name}, name) }

func (f nameFinder) offerConnected() error {
	offered := map[string]bool{} // connections can share a name
	return monitor.Walk(f.call.channel, (*channel.Channel).Connections, func(s channel.ConnectionInfo) bool {
		if !offered[s.Name] && f.pager.selects(s.Name, s.User, s.Address) {
			offered[s.Name] = true
			f.offer(s.Name)
		}
		return true
	})
}

// searchStored looks at every name, with its user and the address of its last logon.
func (f nameFinder) searchStored() error {
	return monitor.WalkStored(f.call.channel, (*channel.Channel).NameUsers, func(n channel.NameUser) bool {
		if f.pager.selects(n.Name, n.User, n.Address) {
			f.offer(n.Name)
		}
		return f.call.Context().Err() == nil
	})
}

// offerStored offers the names in memory, and then as few of the stored ones as a page needs.
func (f nameFinder) offerStored() error {
	unsaved := func(core *channel.Channel) iter.Seq[string] { return blankingOneOffs(core, core.UnsavedNames()) }
	err := monitor.Walk(f.call.channel, unsaved, func(name string) bool {
		if name != "" {
			f.offer(name)
		}
		return true
	})
	if err != nil {
		return err
	}
	offered := 0
	stored := func(core *channel.Channel, unlock channel.Yield) iter.Seq[string] {
		return blankingOneOffs(core, core.StoredNames(f.pager.start.Name, unlock))
	}
	return monitor.WalkStored(f.call.channel, stored, func(name string) bool {
		if name != "" {
			f.offer(name)
			offered++
		}
		return offered <= f.pager.Limit && f.call.Context().Err() == nil
	})
}

// blankingOneOffs yields "" for each assigned name that has no durable, since every
// run of a tool leaves one behind. Skipping them would keep a walk from pausing.
func blankingOneOffs(core *channel.Channel, names iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := range names {
			if core.IsOneOff(name) {
				name = ""
			}
			if !yield(name) {
				return
			}
		}
	}
}
