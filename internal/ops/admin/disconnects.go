package admin

import (
	"fmt"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/ops/monitor"
)

// pauseAftermath is how long after a pause the server is still finding out who has left.
const pauseAftermath = 5 * time.Second

// describeDisconnects adds the server's own pause to the reason of a connection that broke
// at the end of one, so that the client is not blamed.
func (a *api) describeDisconnects(records []channel.Disconnect) []Disconnect {
	pauses := a.Monitor.Pauses()
	return convert(records, func(d channel.Disconnect) Disconnect {
		described := Disconnect{d.Time, d.Name, d.User, d.Protocol, d.Address, d.Cause.Code.Error(), d.Cause.Reason, d.Successor}
		for _, p := range pauses {
			broke := d.Cause.Code == fault.Timeout || d.Cause.Code == fault.Disconnected
			if broke && d.Time.After(p.End().Add(-time.Second)) && d.Time.Before(p.End().Add(pauseAftermath)) {
				described.Cause = fault.Unavailable.Error()
				described.Reason = fmt.Sprintf("the server itself did not run for %v (then: %s)", p.Length.Round(time.Second), d.Cause.Reason)
			}
		}
		return described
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
	for _, d := range a.describeDisconnects(c.channel.Disconnects()) {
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
			p.offer(t.Name, k, Takeovers{t.Name, t.Fight, len(t.Events), t.Hosts, a.describeDisconnects(lastFew(t.Events))})
		}
	}
	return p.page(), nil
}
