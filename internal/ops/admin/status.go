package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/base/version"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/ops/monitor"
)

// ownerPatience keeps a node that hangs from hanging the overview.
const ownerPatience = 2 * time.Second

func (a *api) status(c *call) (Status, error) {
	status := Status{Version: version.String(), Started: a.started, Channels: a.summaries(c, a.Broker.Channels()), Time: time.Now(), Users: c.who.User != ""}
	status.Disk.TotalBytes, status.Disk.FreeBytes = a.Broker.DiskBytes()
	if freeze := a.Broker.LastFreeze(); time.Since(freeze.End) < recently {
		status.Pause = Pause{freeze.End, seconds(freeze.Length)}
	}
	if a.Cluster != nil {
		status.Cluster = new(a.Cluster.State())
		status.Cluster.Losses = a.Cluster.Losses()
	}
	return status, nil
}

func (a *api) channels(c *call) (Page[Summary], error) {
	p, err := newPager[*broker.Channel](c)
	if err != nil {
		return Page[Summary]{}, err
	}
	for _, ch := range a.Broker.Channels() {
		if p.selects(ch.Name()) {
			p.offer(ch.Name(), key{Name: ch.Name()}, ch)
		}
	}
	page := p.page()
	return Page[Summary]{a.summaries(c, page.Items), page.Next, page.Total, page.Before}, nil
}

// summaries asks each channel's owner. A channel that is down has a Problem.
func (a *api) summaries(c *call, channels []*broker.Channel) []Summary {
	summaries := make([]Summary, len(channels))
	var asking sync.WaitGroup
	for i, ch := range channels {
		asking.Go(func() {
			var err error
			if summaries[i], err = a.askOwner(c, ch); err != nil {
				summaries[i] = Summary{Name: ch.Name(), Persistence: string(ch.Config().Rules.Persistence), Problem: err.Error()}
			}
		})
	}
	asking.Wait()
	return summaries
}

func (a *api) askOwner(c *call, ch *broker.Channel) (Summary, error) {
	var owner http.RoundTripper
	if a.Cluster != nil {
		if outage := a.Cluster.Outage(ch.Name()); outage != "" {
			return Summary{}, errors.New(outage)
		}
		owner = a.Cluster.Owner(ch.Name())
	}
	if owner == nil {
		return a.summarize(ch)
	}
	ctx, cancel := context.WithTimeout(c.Context(), ownerPatience)
	defer cancel()
	client := Client{Servers: []*url.URL{{Scheme: "http", Host: c.Host}}, Channel: ch.Name(), Transport: asCaller{c, owner}}
	summary, err := client.Summary(ctx)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("its owner did not answer within %v", ownerPatience)
	}
	return summary, err
}

func (a *api) summary(c *call) (Summary, error) { return a.summarize(c.channel) }

func (a *api) summarize(ch *broker.Channel) (Summary, error) {
	r, err := a.Monitor.Read(ch)
	config := ch.Config()
	return Summary{
		Name: ch.Name(), Persistence: string(config.Rules.Persistence), MaxBytes: config.MaxBytes,
		Connections: r.Connections, Durables: r.Durables, Stored: r.Stored, Duplicates: r.Duplicates,
		LogBytes: r.LogBytes, Fights: r.Fights, Refusals: countRecentRefusals(ch), Rates: describeRates(r.Rates),
		Sessions: r.Sessions, Retained: r.Retained, Delayed: r.Delayed, DelayedBytes: r.DelayedBytes, NextDue: r.NextDue, LastDelayed: r.LastDelayed,
		Load: Load{r.Total.Messages, r.Total.Bytes, seconds(r.Total.Oldest), r.Total.Dead, r.Total.Retrying, r.Total.StuckKeys},
	}, err
}

func (a *api) samples(c *call) (Page[Sample], error) {
	return Page[Sample]{Items: convert(a.Monitor.Samples(c.channel), func(s monitor.Sample) Sample {
		return Sample{s.Time.Truncate(time.Millisecond), describeRates(s.Rates), s.Backlog, s.Connections}
	})}, nil
}

func describeRates(r monitor.Rates) Rates {
	tenths := func(x float64) float64 { return math.Round(x*10) / 10 }
	return Rates{tenths(r.Published), tenths(r.Delivered), tenths(r.Acknowledged)}
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
