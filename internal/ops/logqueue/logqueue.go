// Package logqueue puts a bounded queue in front of a log, so that whoever logs never
// waits for the log's reader.
package logqueue

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// maxRecords may wait, besides as many that are being written. Later ones are dropped.
	maxRecords = 32_000
	// stallTimeout is how long Flush waits for a log that takes nothing.
	stallTimeout = time.Second
)

// A Queue hands records to a handler, in order, on a goroutine that runs while there
// are any. When it is full it drops them, and then logs how many. A record's values are
// read late, so they must not change.
type Queue struct {
	to slog.Handler

	mu       sync.Mutex
	waiting  []entry
	dropped  int // since the last of waiting
	writing  bool
	accepted uint64        // records, ever
	written  uint64        // of those
	progress chan struct{} // closed when written grows; nil unless Flush waits
}

type entry struct {
	ctx    context.Context
	to     slog.Handler
	record slog.Record
}

// New returns a queue in front of a handler.
func New(to slog.Handler) *Queue { return &Queue{to: to} }

// Logger returns a logger that writes to the queue.
func (q *Queue) Logger() *slog.Logger { return slog.New(handler{q, q.to}) }

// Flush returns once all that was logged before the call has been written, or the log
// has taken nothing for a second.
func (q *Queue) Flush() {
	q.mu.Lock()
	goal := q.accepted
	q.mu.Unlock()
	for progress := q.progressTowards(goal); progress != nil; progress = q.progressTowards(goal) {
		select {
		case <-progress:
		case <-time.After(stallTimeout):
			return
		}
	}
}

// progressTowards returns nil if this many records have been written, and else what
// tells of the next.
func (q *Queue) progressTowards(goal uint64) <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.written >= goal {
		return nil
	}
	if q.progress == nil {
		q.progress = make(chan struct{})
	}
	return q.progress
}

func (q *Queue) add(e entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == maxRecords {
		if q.dropped == 0 {
			q.accepted++ // the record that will give the count
		}
		q.dropped++
		return
	}
	q.waiting = append(q.waiting, e)
	q.accepted++
	if !q.writing {
		q.writing = true
		go q.write()
	}
}

func (q *Queue) write() {
	for entries := q.take(); len(entries) > 0; entries = q.take() {
		for _, e := range entries {
			_ = e.to.Handle(e.ctx, e.record) // there is nowhere to report it
			q.countWritten()
		}
	}
}

// take empties the queue. If it is empty already, the writer must end.
func (q *Queue) take() []entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	entries := q.waiting
	if q.dropped > 0 {
		notice := slog.NewRecord(time.Now(), slog.LevelWarn, "log lines dropped", 0)
		notice.AddAttrs(slog.Int("lines", q.dropped), slog.String("cause", "the log was not read quickly enough"))
		entries = append(entries, entry{context.Background(), q.to, notice})
	}
	q.waiting, q.dropped, q.writing = nil, 0, len(entries) > 0
	return entries
}

func (q *Queue) countWritten() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.written++
	if q.progress != nil {
		close(q.progress)
		q.progress = nil
	}
}

type handler struct {
	queue *Queue
	to    slog.Handler
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool { return h.to.Enabled(ctx, level) }
func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.queue, h.to.WithAttrs(attrs)}
}
func (h handler) WithGroup(name string) slog.Handler { return handler{h.queue, h.to.WithGroup(name)} }

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	h.queue.add(entry{ctx, h.to, record.Clone()})
	return nil
}
