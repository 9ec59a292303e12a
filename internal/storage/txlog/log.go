// Package txlog is a channel's transaction log: checksummed batches in segment
// files, which a manifest lists. Batches go to the newest, active segment.
// Ended segments never change; compaction replaces them as a whole.
package txlog

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// DefaultSegmentBytes keeps the scan at start-up to some tens of milliseconds.
const DefaultSegmentBytes = 64 << 20

// ErrClosed reports a call on a closed Log.
var ErrClosed = errors.New("the log is closed")

var errReadOnly = errors.New("the log is open for reading only")

// A DamageError names the file and offset of data that is unsound or missing.
type DamageError = disk.DamageError

// Options tune a Log. The zero value is ready to use.
type Options struct {
	SegmentBytes int64 // the size at which a segment ends
	Logger       *slog.Logger
	// DeferSync leaves it to Sync to make batches durable, for a caller that can get
	// them again after a power cut.
	DeferSync bool
}

// A Log is safe for concurrent use. Its locks are taken in the order in which
// they are declared, and mu is never held across a write or a sync.
type Log struct {
	folder
	readOnly     bool
	logger       *slog.Logger
	segmentBytes atomic.Int64
	lastID       atomic.Uint64

	compactMu sync.Mutex // held by a compaction from start to end

	deferred deferredSync

	writeMu sync.Mutex
	writer  *writer // of the active segment; nil if the log is only read
	failure error   // why nothing more may be written
	frames  []frame // scratch for Append
	senders []byte  // likewise

	manifestMu sync.Mutex // held while segments is being replaced

	mu        sync.Mutex
	segments  []*segment // the slice is replaced, never changed; the last is active
	newest    span       // the last frame of messages, if it is in the active segment
	floor     message.Position
	floorTime int64
	opened    []*segment // those with an open file, least recently used first
	spares    []spare
	endedSize int64 // of every segment file but the active one
	closed    bool

	activeSince time.Time
	evictable   []evictable // oldest first

	cache frameCache
}

func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// manifestOf describes the log as it would be with the given segments.
// The caller holds mu.
func (l *Log) manifestOf(segments []*segment) manifest {
	m := manifest{floor: l.floor, floorTime: l.floorTime, segments: make([]summary, len(segments))}
	for i, s := range segments {
		m.segments[i] = s.summary
	}
	return m
}

// LastIndex returns the index of the last batch, or 0.
func (l *Log) LastIndex() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active().last
}

// Head returns the position that the next message will get.
func (l *Log) Head() message.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active().To
}

// Floor returns the position from which compaction has removed nothing, and a
// time such that every message stored after it is at or above that position.
// They are 1 and 0 until something is removed.
func (l *Log) Floor() (message.Position, int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.floor, l.floorTime
}

// Bytes returns the size of the segment files, spare ones included.
func (l *Log) Bytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.endedSize + l.active().size
	for _, s := range l.spares {
		n += s.size
	}
	return n
}

// SetSegmentBytes sets the size at which a segment ends; 0 means the default.
func (l *Log) SetSegmentBytes(n int64) {
	if n <= 0 {
		n = DefaultSegmentBytes
	}
	l.segmentBytes.Store(n)
}

// Close seals the log and deletes its spare files. It waits for a write or a
// compaction under way; a read that has begun may finish its segment.
func (l *Log) Close() error {
	l.compactMu.Lock()
	defer l.compactMu.Unlock()
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if errors.Is(l.failure, ErrClosed) {
		return nil
	}
	var err error
	if l.failure == nil {
		err = l.seal()
	}
	l.deferred.running.Wait()
	l.failure = ErrClosed

	l.mu.Lock()
	l.closed = true
	l.closeIdle(0)
	l.mu.Unlock()
	if l.readOnly {
		return nil
	}
	return errors.Join(err, l.writer.file.Close(), l.DropSpares())
}
