package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// deleteOrphans deletes the streams of channels that no node has configured or has files of.
// A new channel of that name could not continue them.
func (pl *planner) deleteOrphans(ctx context.Context) {
	roster, orphans := pl.node.roster, map[string]time.Time{}
	if roster.complete(roster.members()) {
		for _, name := range orphanedStreams(roster.layout(), roster.everyone()) {
			orphans[name] = cmp.Or(pl.orphans[name], time.Now())
		}
	}
	pl.orphans = orphans
	for name, since := range orphans {
		if time.Since(since) < settleTime {
			continue
		}
		if err := pl.bus.deleteStream(ctx, name); err != nil {
			pl.node.config.Logger.Debug("cannot delete a stream", "stream", name, "error", err)
			return
		}
		roster.adopt(&layout{Streams: map[string]placement{name: {Version: roster.layout().Streams[name].Version + 1}}})
	}
}

func orphanedStreams(l *layout, beats []*beat) []string {
	channels := map[string]bool{}
	for _, b := range beats {
		for name := range b.Copies {
			channels[name] = true
		}
		for _, name := range b.Unused {
			channels[name] = true
		}
	}
	streams := maps.Clone(l.Streams)
	for name := range channels {
		delete(streams, streamName(name, true))
		delete(streams, streamName(name, false))
	}
	maps.DeleteFunc(streams, func(_ string, p placement) bool { return p.Holders == nil })
	return slices.Collect(maps.Keys(streams))
}

// AwaitFreeNames returns nil once none of some channels, which are about to be configured,
// would meet the stream of a deleted channel of its name.
func (n *Node) AwaitFreeNames(ctx context.Context, channelNames []string) error {
	roster := n.roster
	added := filter(channelNames, func(name string) bool { return n.broker.Channel(name) == nil })
	if len(added) == 0 {
		return nil
	}
	since := roster.now()
	n.announce()
	n.awaitBeats(ctx, func() bool { return len(roster.informed(since)) == len(roster.reachable()) })
	var taken []string
	free := n.awaitBeats(ctx, func() bool {
		orphans := orphanedStreams(roster.layout(), append(slices.Clone(roster.known()), roster.own.Load()))
		taken = filter(added, func(name string) bool { return slices.Contains(orphans, streamName(name, true)) })
		return len(taken) == 0
	})
	if !free && len(taken) > 0 {
		return fmt.Errorf("a deleted channel %q still has its stream, which goes within seconds once all nodes are up; reload again then", taken[0])
	}
	return ctx.Err()
}
