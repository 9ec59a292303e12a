package monitor

import (
	"iter"
	"runtime"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/message"
)

// stride is how many entries are read while the channel stands still.
const stride = 256

// Walk visits what one of a channel's iterators yields, until visit returns
// false. The channel stands still for a few entries at a time, and runs while
// they are visited.
func Walk[T any](ch *broker.Channel, entries func(*channel.Channel) iter.Seq[T], visit func(T) bool) error {
	var first, current *channel.Channel
	var taken []T
	takeMore, stop := iter.Pull(func(pause func(struct{}) bool) {
		for entry := range entries(first) {
			if taken = append(taken, entry); len(taken) == stride && !pause(struct{}{}) {
				return
			}
		}
	})
	defer stop()
	for more := true; more; taken = taken[:0] {
		err := ch.View(func(core *channel.Channel) {
			if current = core; first == nil {
				first = core
			}
			if current == first {
				_, more = takeMore()
			}
		})
		if err != nil {
			return err
		}
		if current != first {
			return fault.New(fault.Unavailable, "the channel was reopened meanwhile; ask again")
		}
		runtime.Gosched() // whoever waits for the channel goes first
		for _, entry := range taken {
			if !visit(entry) {
				return nil
			}
		}
	}
	return nil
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
