package txlog

import (
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// A log that grows quickly would fill the page cache with history that few will read. That
// pushes out the backlogs that will be read, and memory that the kernel has to find anew costs
// several times more to write to than the pages that a segment has just given up.
const (
	// A segment of minEvictBytes that fills within quickFill may be evicted for evictWithin
	// after its end. If it is needed for longer, it is left to the kernel.
	minEvictBytes = 16 << 20
	quickFill     = 2 * time.Second
	evictWithin   = 2 * time.Second
)

// An evictable is a segment that has filled quickly.
type evictable struct {
	*segment
	ended time.Time
}

// noteEnded follows a roll. The caller holds mu.
func (l *Log) noteEnded(s *segment) {
	now := time.Now()
	l.forgetEvictable(now)
	if s.end >= minEvictBytes && now.Sub(l.activeSince) < quickFill {
		l.evictable = append(l.evictable, evictable{s, now})
	}
	l.activeSince = now
}

// forgetEvictable drops the segments whose time is over. The caller holds mu.
func (l *Log) forgetEvictable(now time.Time) {
	l.evictable = slices.DeleteFunc(l.evictable, func(e evictable) bool { return e.retired || now.Sub(e.ended) > evictWithin })
}

// NextEviction returns the lowest position for which Evict would do anything, if there is one.
func (l *Log) NextEviction() (below message.Position, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgetEvictable(time.Now())
	if len(l.evictable) == 0 {
		return 0, false
	}
	return l.evictable[0].To, true
}

// Evict says that nobody is likely to read the messages below a position. Those that have been
// written quickly leave the page cache, and a read of them goes to the disk.
func (l *Log) Evict(below message.Position) {
	for s := l.holdEvictable(below); s != nil; s = l.holdEvictable(below) {
		l.uncache(s)
		l.release(s)
	}
}

// uncache takes an ended segment out of the page cache, and gives other threads turns meanwhile.
func (l *Log) uncache(s *segment) {
	const step = 2 << 20
	file, err := l.openSegment(s.id)
	if err != nil {
		return // whoever needs the file reports that
	}
	defer file.Close()
	for offset := int64(0); offset < s.size; offset += step {
		dropFromCache(file, offset, step)
		yieldProcessor()
	}
}

func (l *Log) holdEvictable(below message.Position) *segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgetEvictable(time.Now())
	if l.closed || len(l.evictable) == 0 || l.evictable[0].To > below {
		return nil
	}
	s := l.hold(l.evictable[0].segment).segment
	l.evictable = slices.Delete(l.evictable, 0, 1)
	return s
}
