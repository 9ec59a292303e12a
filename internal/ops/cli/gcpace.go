package cli

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

const (
	usualGCPercent = 100
	// connectionBytes is a little less than what an idle connection keeps on the heap.
	connectionBytes = 2000
	// connectionsGCPercent is the collector's room for that part of the heap.
	connectionsGCPercent = 20
	// With fewer than manyConnections, more collections would save too little.
	manyConnections = 2000
)

// A gcPace lowers GOGC while much of the heap belongs to idle connections. The collector's
// usual room for as much again would double what each costs. It leaves an operator's own
// GOGC alone.
type gcPace struct{ lowerBy int }

func (p *gcPace) adjust(connections int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	lowerBy := usualGCPercent - gcPercent(connections, live[0].Value.Uint64())
	const step = 5 // each change stops the world for a moment
	if distance(lowerBy, p.lowerBy) >= step && os.Getenv("GOGC") == "" {
		p.lowerBy = lowerBy
		debug.SetGCPercent(usualGCPercent - lowerBy)
	}
}

func gcPercent(connections int, liveBytes uint64) int {
	if connections < manyConnections {
		return usualGCPercent
	}
	share := min(1, float64(connections)*connectionBytes/float64(liveBytes))
	return usualGCPercent - int(share*(usualGCPercent-connectionsGCPercent))
}
