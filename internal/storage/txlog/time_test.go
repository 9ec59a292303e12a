package txlog

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/message"
)

func TestAgesSurviveAStepOfTheClock(t *testing.T) {
	now := time.Now()
	ago := func(hours time.Duration) int64 { return now.Add(-hours * time.Hour).UnixMicro() }
	for name, test := range map[string]struct {
		ages []time.Duration // of one message each, in hours; the last is in the active segment
		want message.Position
	}{
		"steady":                         {[]time.Duration{9, 8, 2, 1}, 3},
		"ahead, and then old messages":   {[]time.Duration{9, -1000, 8, 1}, 4},
		"ahead, and then young messages": {[]time.Duration{9, -1000, 2, 1}, 2},
		"ahead, with no later message":   {[]time.Duration{9, 8, -1000}, 3},
		"behind, after young messages":   {[]time.Duration{9, 2, 100_000, 1}, 2},
	} {
		for _, segmentBytes := range []int64{1, 0} {
			l, err := Open(vfs.NewMem(), dir, Options{SegmentBytes: segmentBytes * (headerBytes + 1)})
			must(t, err)
			for i, age := range test.ages {
				chunk := message.Chunk{First: l.Head(), Count: 1, Time: ago(age), Messages: message.Block{}.Append([]byte("{}"))}
				must(t, l.Append(message.Batch{Index: uint64(i + 1), Chunk: chunk}))
			}
			if got, err := l.PositionAt(ago(5)); err != nil || got != test.want {
				t.Errorf("%s: the first young message is %d, %v; want %d", name, got, err, test.want)
			}
			if got := l.Horizon(ago(5), 1<<30); got > test.want || segmentBytes > 0 && got != test.want {
				t.Errorf("%s: history is kept from %d; want %d", name, got, test.want)
			}
			must(t, l.Close())
		}
	}
}
