package cli

import (
	"runtime"
	"runtime/debug"
	"time"
)

const (
	trimInterval = 250 * time.Millisecond
	// crowdSize is how many connections must come or go to be worth a collection.
	crowdSize = 1000
)

// A trimmer gives memory back to the system once a crowd of clients has arrived or
// left. Each handshake leaves more garbage than its connection keeps, and a server
// that is then idle would not collect it for minutes. A connection is a goroutine.
type trimmer struct{ trimmedAt, last int }

// tick is called every trimInterval.
func (t *trimmer) tick() {
	now := runtime.NumGoroutine()
	settled := distance(now, t.last) < crowdSize/50
	t.last = now
	if settled && distance(now, t.trimmedAt) >= max(crowdSize, t.trimmedAt/10) {
		t.trimmedAt = now
		debug.FreeOSMemory()
	}
}

func distance(a, b int) int { return max(a-b, b-a) }
