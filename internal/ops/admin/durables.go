package admin

import (
	"math"
	"slices"
	"strconv"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/ops/monitor"
)

// An Order is a way to sort durables: by name, or the worst first.
type Order string

// The orders. Without one, it is ByName.
const (
	ByName     Order = "name"
	ByBacklog  Order = "backlog"
	ByBytes    Order = "bytes"
	ByAge      Order = "age"
	ByDead     Order = "dead"
	ByRetrying Order = "retrying"
	ByStuck    Order = "stuck"
)

// Orders lists every Order.
var Orders = []Order{ByName, ByBacklog, ByBytes, ByAge, ByDead, ByRetrying, ByStuck}

func (o Order) key(d Durable) key {
	k := key{Name: d.Name, ID: d.ID}
	switch o {
	case ByBacklog:
		k.Rank = -int64(d.Backlog)
	case ByBytes:
		k.Rank = -int64(d.Bytes())
	case ByAge:
		k.Rank = int64(d.OldestPosition)
		if d.Backlog == 0 {
			k.Rank = math.MaxInt64
		}
	case ByDead:
		k.Rank = -int64(d.Dead)
	case ByRetrying:
		k.Rank = -int64(d.Retrying)
	case ByStuck:
		k.Rank = -int64(d.StuckKeys)
	}
	return k
}

// Compare orders two durables.
func (o Order) Compare(a, b Durable) int { return o.key(a).compare(o.key(b)) }

func describeDurable(d channel.DurableInfo) Durable {
	return Durable{
		ID: uint64(d.ID), Name: d.Name, Client: d.Client, Type: string(d.Type), Static: d.Static, Retired: d.Retired, Session: d.Session,
		Key: d.Key, Matcher: d.Matcher, OldestPosition: uint64(d.Oldest), LastDeadPosition: uint64(d.LastDead),
		DeadBytes: d.DeadBytes, Dropped: d.Dropped, Keys: d.Keys, Keyless: d.Keyless,
		Load:    Load{Backlog: d.Backlog, BacklogBytes: d.Bytes, Dead: d.Dead, Retrying: d.Retrying, StuckKeys: d.StuckKeys},
		Members: convert(d.Members, func(m channel.MemberInfo) Member { return Member(m) }),
	}
}

// addAges reads the log, so it must not run under the channel's lock.
func (c *call) addAges(durables []Durable) []Durable {
	ages := monitor.Ages(c.channel, convert(durables, func(d Durable) message.Position { return message.Position(d.OldestPosition) }))
	for i := range durables {
		durables[i].OldestSeconds = seconds(ages[i])
	}
	return durables
}

func listDurables(c *call) (Page[Durable], error) {
	p, err := newPager[Durable](c)
	if err != nil {
		return Page[Durable]{}, err
	}
	if p.Sort != "" && !slices.Contains(Orders, p.Sort) {
		return Page[Durable]{}, fault.New(fault.BadRequest, "sort must be one of %q, not %.40q", Orders, p.Sort)
	}
	if err = monitor.Walk(c.channel, (*channel.Channel).Durables, func(info channel.DurableInfo) bool {
		if (p.Client == "" || p.Client == info.Client) && p.selects(info.Name, info.Matcher) {
			d := describeDurable(info)
			p.offer(d.Name, p.Sort.key(d), d)
		}
		return true
	}); err != nil {
		return Page[Durable]{}, err
	}
	page := p.page()
	c.addAges(page.Items)
	return page, nil
}

// durable returns the durable that the path names.
func (c *call) durable(core *channel.Channel) (channel.DurableInfo, *fault.Error) {
	id, err := strconv.ParseUint(c.PathValue("id"), 10, 64)
	if err != nil {
		return channel.DurableInfo{}, fault.New(fault.BadRequest, "a durable's id is a number, not %.300q; find it with durables?name=", c.PathValue("id"))
	}
	return core.DescribeDurable(channel.DurableID(id))
}

func showDurable(c *call) (Durable, error) {
	var d Durable
	if err := c.view(func(core *channel.Channel) *fault.Error {
		info, err := c.durable(core)
		d = describeDurable(info)
		d.LastPosition = new(core.Stats().Stored)
		return err
	}); err != nil {
		return Durable{}, err
	}
	return c.addAges([]Durable{d})[0], nil
}
