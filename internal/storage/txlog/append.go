package txlog

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// Append writes b and, unless DeferSync is set, syncs it. Its Index must follow LastIndex,
// and its First must not be below Head. Append keeps no reference to b.
//
// If a write or a sync fails, b may or may not be stored, and every later write
// fails too. Only opening the log again can tell what the disk holds.
func (l *Log) Append(b message.Batch) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.failure != nil {
		return l.failure
	}
	s := l.lockedActive()
	frames, ok := splitBatch(l.frames[:0], b)
	l.frames = frames
	defer clear(frames)
	switch {
	case !ok || b.Time < 0 || len(b.Records) > math.MaxInt32:
		return fmt.Errorf("append to the log: batch %d is malformed", b.Index)
	case b.Index != s.last+1 || b.First < s.To:
		return fmt.Errorf("append to the log: batch %d at position %d cannot follow batch %d, which ends before %d",
			b.Index, b.First, s.last, s.To)
	}

	l.senders = l.senders[:0]
	for i := range frames {
		l.senders = frames[i].trimSenders(l.senders)
	}
	limit := l.segmentBytes.Load()
	// Within a segment times must rise, for its index to be searched by them.
	if s.end >= limit || b.Count > 0 && b.Time < s.time {
		if err := l.roll(); err != nil {
			return err
		}
		s = l.lockedActive()
	}
	var err error
	if l.deferred.enabled {
		err = l.writer.writeDeferred(frames, s.end)
	} else {
		err = l.writer.commit(frames, s.end, limit)
	}
	if err != nil {
		return l.fail(err)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range frames {
		if frames[i].Count > 0 {
			l.newest = spanOf(&frames[i], s.end)
		}
		s.add(&frames[i], s.index)
	}
	s.size = l.writer.length
	return nil
}

// lockedActive returns the active segment. Its summary and index change only
// under both writeMu and mu, so either is enough to read them.
func (l *Log) lockedActive() *segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active()
}

// fail stops all further writes if err is not nil.
func (l *Log) fail(err error) error {
	if err != nil {
		l.failure = fmt.Errorf("write the log in %q: %w", l.dir, err)
	}
	return l.failure
}

// Seal records that every batch so far is synced, so that damage to the last
// one cannot pass for a torn write. It costs one sync, or nothing if no batch
// has come since the last seal.
func (l *Log) Seal() error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.failure != nil {
		return l.failure
	}
	return l.seal()
}

func (l *Log) seal() error {
	if err := l.syncLocked(); err != nil {
		return err
	}
	end := l.lockedActive().end
	if l.writer.header.synced == end && !l.writer.unsealed {
		return nil
	}
	l.writer.unsealed = false
	if err := l.writer.writeHeader(end); err != nil {
		return l.fail(err)
	}
	return l.fail(l.writer.file.SyncData())
}

// Roll ends the active segment, unless it is empty, so that Compact can reach it.
func (l *Log) Roll() error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.failure != nil || l.lockedActive().end == headerBytes {
		return l.failure
	}
	return l.roll()
}

func (l *Log) roll() error {
	if err := l.awaitSync(); err != nil {
		return err
	}
	old := l.lockedActive()
	ended := old.summary
	if err := l.writer.finish(&ended, old.index); err != nil {
		return l.fail(err)
	}
	next := &segment{summary: ended.successor(l.lastID.Add(1)), index: &index{}}
	w, err := l.createSegment(next.summary, l.takeSpare())
	if err != nil {
		return l.fail(err)
	}
	next.size = w.length

	l.manifestMu.Lock()
	defer l.manifestMu.Unlock()
	l.mu.Lock()
	segments := append(slices.Clip(l.segments), next)
	m := l.manifestOf(segments)
	l.mu.Unlock()
	m.segments[len(segments)-2] = ended
	err = w.file.SyncData()
	if err == nil {
		err = l.writeManifest(m)
	}
	if err != nil {
		return l.fail(errors.Join(err, w.file.Close()))
	}

	l.writer, w = w, l.writer
	w.trim(ended.length)
	l.mu.Lock()
	old.length, old.size = ended.length, w.length
	if old.file == nil {
		old.index = nil
	}
	l.segments, l.newest = segments, span{}
	l.endedSize += old.size
	l.noteEnded(old)
	l.mu.Unlock()
	return l.fail(w.file.Close())
}

// trim gives back the unused end of a file, if there is much of it and the file
// system can. Nothing depends on its success.
func (w *writer) trim(length int64) {
	file, ok := w.file.(interface{ Truncate(int64) error })
	if ok && w.length-length > length/8 && file.Truncate(length) == nil {
		w.length = length
	}
}
