package admin

import (
	"time"

	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/ops/monitor"
)

func describeDisconnects(records []channel.Disconnect) []Disconnect {
	return convert(records, func(d channel.Disconnect) Disconnect {
		return Disconnect{d.Time, d.Name, d.User, d.Protocol, d.Address, d.Cause.Code.Error(), d.Cause.Reason, d.Successor}
	})
}

func lastFew[T Disconnect | channel.Disconnect](newestFirst []T) []T {
	return append([]T{}, newestFirst[:min(len(newestFirst), recentShown)]...)
}

func (a *api) listDisconnects(c *call) (Page[Disconnect], error) {
	p, err := newPager[Disconnect](c)
	if err != nil {
		return Page[Disconnect]{}, err
	}
	var k key
	for _, d := range describeDisconnects(c.channel.Disconnects()) {
		// Many can share an instant, and the ID tells those apart.
		if rank := -d.Time.UnixNano(); rank == k.Rank {
			k.ID++
		} else {
			k = key{Rank: rank}
		}
		if p.selects(d.Name, d.User, d.Address, d.Successor, d.Cause, d.Reason) {
			p.offer(d.Name, k, d)
		}
	}
	return p.page(), nil
}

// listTakeovers lists fights first, and then the most recent.
func (a *api) listTakeovers(c *call) (Page[Takeovers], error) {
	p, err := newPager[Takeovers](c)
	if err != nil {
		return Page[Takeovers]{}, err
	}
	for _, t := range monitor.Takeovers(c.channel.Disconnects(), time.Now()) {
		k := key{Rank: -t.Events[0].Time.UnixMicro(), Name: t.Name}
		if t.Fight {
			k.Rank -= 1 << 62
		}
		if p.selects(t.Name, t.Hosts...) {
			p.offer(t.Name, k, Takeovers{t.Name, t.Fight, len(t.Events), t.Hosts, describeDisconnects(lastFew(t.Events))})
		}
	}
	return p.page(), nil
}
