package cli

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	trimInterval = 250 * time.Millisecond
	// crowdSize is how many connections must come or go to be worth a collection.
	crowdSize = 1000
	// checkpointTicks after a crowd there is another, for what saving its names has left.
	checkpointTicks = 10
	// After burstBytes of allocations, a collection is due once quietTicks have each had
	// less than quietBytes.
	burstBytes = 64 << 20
	quietBytes = 256 << 10
	quietTicks = 8
	// followUpTicks later there is another, for what the burst's last checkpoint has left.
	followUpTicks = 60
)

// A trimmer gives memory back to the system once a crowd of clients has arrived or
// left, or a burst of work is over. Each handshake leaves more garbage than its
// connection keeps, and so do keys that are deleted. A server that is then idle would
// not collect it for minutes.
type trimmer struct {
	trimmedAt, last int
	untilCheckpoint int // ticks that are left; zero if no collection is due
	pace            gcPace

	allocatedAtTrim, allocated uint64
	quiet                      int // ticks
	followUp                   int // ticks that are left; zero if none is due
}

// tick is called every trimInterval.
func (t *trimmer) tick(connections int) {
	now := connections + runtime.NumGoroutine() // an HTTP connection is a goroutine
	settled := distance(now, t.last) < crowdSize/50
	t.last = now
	if settled && distance(now, t.trimmedAt) >= max(crowdSize, t.trimmedAt/10) {
		t.trimmedAt, t.untilCheckpoint = now, checkpointTicks
		debug.FreeOSMemory()
	} else if t.untilCheckpoint > 0 {
		t.untilCheckpoint--
		if t.untilCheckpoint == 0 && settled {
			debug.FreeOSMemory()
		}
	}
	t.trimAfterBurst()
	t.pace.adjust(connections)
}

func (t *trimmer) trimAfterBurst() {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	now := sample[0].Value.Uint64()
	t.quiet++
	if now-t.allocated >= quietBytes {
		t.quiet = 0
	}
	t.allocated = now
	switch {
	case t.quiet < quietTicks:
		return
	case now-t.allocatedAtTrim >= burstBytes:
		t.allocatedAtTrim, t.followUp = now, followUpTicks
	case t.followUp == 1:
		t.followUp = 0
	default:
		t.followUp = max(0, t.followUp-1)
		return
	}
	runtime.GC() // it takes two collections to empty the pools of buffers
	debug.FreeOSMemory()
}

func distance(a, b int) int { return max(a-b, b-a) }
