package monitor

import (
	"iter"
	"runtime"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// stride is how many entries are read in one hold of the channel's lock.
const stride = 256

// Walk visits what one of a channel's iterators yields, until visit returns false. It
// holds the channel's lock for a few entries at a time, and not while they are visited.
func Walk[T any](ch *broker.Channel, entries func(*channel.Channel) iter.Seq[T], visit func(T) bool) error {
	return WalkStored(ch, func(core *channel.Channel, _ channel.Yield) iter.Seq[T] { return entries(core) }, visit)
}

// WalkStored is Walk for an iterator that gives the lock up to read the store.
func WalkStored[T any](ch *broker.Channel, entries func(*channel.Channel, channel.Yield) iter.Seq[T], visit func(T) bool) error {
	var taken []T
	more := true
	visitTaken := func() {
		runtime.Gosched() // whoever waits for the lock goes first
		for i := 0; more && i < len(taken); i++ {
			more = visit(taken[i])
		}
		taken = taken[:0]
	}
	err := ch.ViewInSlices(func(core *channel.Channel, yield channel.Yield) {
		for entry := range entries(core, yield) {
			taken = append(taken, entry)
			if len(taken) < stride {
				continue
			}
			open := yield(visitTaken)
			if !open || !more {
				return
			}
		}
	})
	if err == nil {
		visitTaken()
	}
	return err
}

// Ages returns how long ago the message at each position was stored. That is
// zero for one that cannot be read, so that a damaged channel can still be seen to.
func Ages(ch *broker.Channel, positions []message.Position) []time.Duration {
	var want message.Ranges
	for _, p := range slices.Sorted(slices.Values(positions)) {
		if p > 0 {
			want = want.AddOne(p)
		}
	}
	known := map[message.Position]time.Duration{}
	_ = ch.Read(want, func(chunk message.Chunk) bool {
		for p := chunk.First; p < chunk.Range().To; p++ {
			known[p] = max(0, time.Since(time.UnixMicro(chunk.Time)))
		}
		return true
	})
	ages := make([]time.Duration, len(positions))
	for i, p := range positions {
		ages[i] = known[p]
	}
	return ages
}
