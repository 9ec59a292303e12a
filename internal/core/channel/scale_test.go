package channel

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A weigher is a store that only counts what it is given.
type weigher struct {
	discard
	bytes int
}

func (w *weigher) Set(key, value []byte) { w.bytes += len(key) + len(value) }

// Each name logs on, publishes once and leaves, on an owner and on its follower.
func BenchmarkOfflineNames(b *testing.B) {
	x := newBench(b, defaults())
	follower, store, one := New(x.env), new(weigher), PublishSeq(1, block("{}"))
	before := heapBytes()
	for i := range b.N {
		s := x.connect(fmt.Sprint("sensor-", i))
		x.Do(s, one)
		x.Logoff(s, fault.New(fault.Closed, "done"))
		if i%lot != 0 && i != b.N-1 {
			continue
		}
		cut, _ := x.EndBatch()
		if err := follower.Apply(cut.Batch); err != nil {
			b.Fatal(err)
		}
		wholeCheckpoint(x.Channel).Write(store)
		x.Saved()
		wholeCheckpoint(follower)
		follower.Saved()
	}
	b.StopTimer()
	b.ReportMetric((heapBytes()-before)/float64(b.N), "kept-B/op")
	b.ReportMetric(float64(store.bytes)/float64(b.N), "stored-B/op")
	runtime.KeepAlive([]*Channel{x.Channel, follower})
}
