package broker

import (
	"slices"
	"sync/atomic"
	"time"
)

// CommitBounds are the upper bounds by which commits are counted.
var CommitBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 100 * time.Millisecond, time.Second,
}

// CommitTimes counts how long batches took to become durable.
type CommitTimes struct {
	// Counts has an entry for each of CommitBounds, and one for all that is slower.
	Counts [len(CommitBounds) + 1]atomic.Uint64
	Nanos  atomic.Int64 // their sum
}

func (t *CommitTimes) since(began time.Time) {
	took := time.Since(began)
	bucket, _ := slices.BinarySearch(CommitBounds[:], took)
	t.Counts[bucket].Add(1)
	t.Nanos.Add(int64(took))
}
