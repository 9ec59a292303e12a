package admin

import (
	"iter"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/ops/monitor"
)

// A Session is an MQTT client's, connected or not.
type Session struct {
	Name      string `json:"name"`
	Connected bool   `json:"connected"`
	// ExpirySeconds is how long it outlives its connection. It is nil for ever.
	ExpirySeconds *float64 `json:"expiry_seconds"`
	AwaySeconds   float64  `json:"away_seconds"`      // of those, how many have passed
	Durable       uint64   `json:"durable,omitempty"` // the id of the one that holds its messages
	Backlog       int      `json:"backlog"`           // of that durable
	Filters       []Filter `json:"filters"`           // the first, by name
	FilterCount   int      `json:"filter_count"`
	Will          *Will    `json:"will,omitempty"`
}

// A Filter is one of a Session's subscriptions.
type Filter struct {
	Filter  string `json:"filter"`
	QoS     int    `json:"qos"`
	Matcher string `json:"matcher,omitempty"`
	NoLocal bool   `json:"no_local,omitempty"`
}

// A Will is published if its client does not return.
type Will struct {
	Topic        string  `json:"topic"`
	DelaySeconds float64 `json:"delay_seconds"`
}

// filtersListed is how many filters a session has in a list, unless it is asked for by name.
const filtersListed = 10

func listSessions(c *call) (Page[Session], error) {
	page, err := findSessions(c)
	if err != nil {
		return page, err
	}
	backlogs := func(core *channel.Channel) iter.Seq[int] {
		return func(yield func(int) bool) {
			for _, s := range page.Items {
				d, _ := core.DescribeDurable(channel.DurableID(s.Durable)) // without one it has no backlog
				if !yield(d.Backlog) {
					return
				}
			}
		}
	}
	rest := page.Items
	err = monitor.Walk(c.channel, backlogs, func(backlog int) bool {
		rest[0].Backlog, rest = backlog, rest[1:]
		return true
	})
	return page, err
}

func findSessions(c *call) (Page[Session], error) {
	p, err := newPager[Session](c)
	if err != nil {
		return Page[Session]{}, err
	}
	offer := func(s channel.TopicSessionInfo) bool {
		filters := convert(s.Filters, func(f channel.Filter) string { return f.Name })
		if (s.Connected || !p.Connected) && p.selects(s.Name, filters...) {
			if p.Name == "" {
				s.Filters = s.Filters[:min(len(s.Filters), filtersListed)]
			}
			p.offer(s.Name, key{Name: s.Name}, describeSession(s))
		}
		return true
	}
	if p.Name == "" {
		err = monitor.Walk(c.channel, (*channel.Channel).TopicSessions, offer)
		return p.page(), err
	}
	var named channel.TopicSessionInfo
	var found bool
	err = c.view(func(core *channel.Channel) *fault.Error {
		named, found = core.DescribeTopicSession(p.Name)
		return nil
	})
	if found {
		offer(named)
	}
	return p.page(), err
}

func describeSession(s channel.TopicSessionInfo) Session {
	described := Session{
		Name: s.Name, Connected: s.Connected, AwaySeconds: seconds(s.Away), Durable: uint64(s.Durable), FilterCount: s.FilterCount,
		Filters: convert(s.Filters, func(f channel.Filter) Filter { return Filter{f.Name, int(f.Guarantee), f.Matcher, f.NoLocal} }),
	}
	if s.Expiry != channel.Forever {
		described.ExpirySeconds = new(seconds(s.Expiry))
	}
	if s.Will != nil {
		described.Will = &Will{s.Will.Topic, seconds(s.Will.Delay)}
	}
	return described
}
