package cli

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

const (
	usualGCPercent = 100
	// connectionBytes is about what a connection keeps on the heap, with its name's share of a checkpoint.
	connectionBytes = 2500
	// connectionsGCPercent is the collector's room for that part of the heap.
	connectionsGCPercent = 15
	// With fewer than manyConnections, more collections would save too little.
	manyConnections = 2000
)

// A gcPace lowers GOGC while much of the heap belongs to idle connections. The collector's
// usual room for as much again would double what each costs. It leaves an operator's own
// GOGC alone.
type gcPace struct {
	lowerBy   int
	allocated uint64
}

// adjust is called every trimInterval.
func (p *gcPace) adjust(connections int) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	live, allocated := samples[0].Value.Uint64(), samples[1].Value.Uint64()
	lowerBy := usualGCPercent - gcPercent(connections, live, allocated-p.allocated)
	p.allocated = allocated
	const step = 5 // each change stops the world for a moment
	if distance(lowerBy, p.lowerBy) >= step && os.Getenv("GOGC") == "" {
		p.lowerBy = lowerBy
		debug.SetGCPercent(usualGCPercent - lowerBy)
	}
}

// gcPercent leaves room for what was allocated in the last interval, so that a busy server
// spends no more on collecting than usual.
func gcPercent(connections int, liveBytes, recentBytes uint64) int {
	if connections < manyConnections || recentBytes >= liveBytes {
		return usualGCPercent
	}
	share := min(1, float64(connections)*connectionBytes/float64(liveBytes))
	return max(usualGCPercent-int(share*(usualGCPercent-connectionsGCPercent)), int(100*recentBytes/liveBytes))
}
