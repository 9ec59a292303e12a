package txlog

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// A sparse segment below 1/smallShare of the segment size is merged with its
// neighbours, which bounds both the number of files and the repeated copying.
const smallShare = 16

// chunksPerTurn are copied before other threads get a turn. The kernel would let a
// compaction keep the processor for milliseconds, while a commit waits for one.
const chunksPerTurn = 16

// Horizon returns the segment boundary below which all messages are outside
// retention: stored before oldestMicro, or not among the newest retainBytes.
// It is never below Floor, nor inside the active segment.
func (l *Log) Horizon(oldestMicro, retainBytes int64) message.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	newer, horizon := l.active().end-headerBytes, max(l.floor, l.expiredBelow(oldestMicro))
	for _, s := range slices.Backward(l.segments[:len(l.segments)-1]) {
		if s.To <= horizon {
			break
		}
		if newer >= retainBytes {
			return s.To
		}
		newer += s.end
	}
	return horizon
}

// A candidate is an ended segment and what must survive of it.
type candidate struct {
	*segment
	kept message.Ranges
}

// wasteful reports whether rewriting c would at least halve it.
func (c candidate) wasteful() bool {
	if c.sparse {
		return c.keptBytes < (c.end-headerBytes)/2
	}
	return c.keptBytes < c.size/2
}

// Compact frees the space of messages below the given position, except those
// that keep returns when it is asked about a segment's range. It touches only
// ended segments whose batches are all at or below checkpointed, and removes
// those of them that hold no message wherever they are.
//
// A segment with nothing kept is removed. One that is mostly not kept is
// replaced by a sparse one, which has the kept messages and no records. Each
// step is atomic, and appends and reads carry on meanwhile.
func (l *Log) Compact(below message.Position, checkpointed uint64, keep func(message.Range) message.Ranges) error {
	l.compactMu.Lock()
	defer l.compactMu.Unlock()
	l.mu.Lock()
	ended, closed := l.segments[:len(l.segments)-1], l.closed
	l.mu.Unlock()
	if closed {
		return ErrClosed
	}
	if l.readOnly {
		return errReadOnly
	}

	var unwanted []*segment
	var candidates []candidate
	for _, s := range ended {
		switch {
		case s.last > checkpointed:
		case s.count == 0:
			unwanted = append(unwanted, s)
		case s.To <= below:
			if kept := clip(keep(s.Range), s.Range); len(kept) > 0 {
				candidates = append(candidates, candidate{s, kept})
			} else {
				unwanted = append(unwanted, s)
			}
		}
	}
	// Removing comes first because it makes the room that rewriting needs.
	err := l.replace(unwanted, nil)
	if err == nil {
		err = l.rewriteWasteful(candidates)
	}
	if err != nil {
		return fmt.Errorf("compact the log: %w", err)
	}
	return nil
}

// clip returns, in memory of its own, the part of rs that is in r.
func clip(rs message.Ranges, r message.Range) (clipped message.Ranges) {
	for _, x := range rs {
		clipped = clipped.Add(message.Range{From: max(x.From, r.From), To: min(x.To, r.To)})
	}
	return clipped
}

// rewriteWasteful rewrites runs of neighbours that are wasteful or small. A run
// that fails does not hold up the others.
func (l *Log) rewriteWasteful(candidates []candidate) (err error) {
	limit := l.segmentBytes.Load()
	var run []candidate
	var runBytes int64
	flush := func() {
		if len(run) > 1 || len(run) == 1 && run[0].wasteful() {
			err = errors.Join(err, l.rewrite(run))
		}
		run, runBytes = nil, 0
	}
	for _, c := range candidates {
		weighErr := l.weigh(c)
		if weighErr != nil || !c.wasteful() && (!c.sparse || c.end >= limit/smallShare) {
			err = errors.Join(err, weighErr)
			flush()
			continue
		}
		if len(run) > 0 && c.time < run[len(run)-1].time { // the clock went back between them
			flush()
		}
		run = append(run, c)
		runBytes += c.keptBytes
		if runBytes >= limit {
			flush()
		}
	}
	flush()
	return err
}

// withView calls fn with a loaded view of s.
func (l *Log) withView(s *segment, fn func(*view) error) error {
	l.mu.Lock()
	v := l.hold(s)
	l.mu.Unlock()
	defer l.release(s)
	if err := l.load(&v); err != nil {
		return err
	}
	return fn(&v)
}

// weigh estimates, from its index alone, how large c would be if rewritten.
func (l *Log) weigh(c candidate) error {
	count := c.kept.Len()
	if count == c.keptCount {
		return nil
	}
	return l.withView(c.segment, func(v *view) error {
		c.keptCount, c.keptBytes = count, 0
		rest := newCursor(c.kept)
		for i := range v.index.len() {
			s, kept := v.index.at(i), 0
			for rest.reaches(s.Range) {
				to := min(rest.To, s.To)
				kept += int(to - rest.From)
				rest.skipTo(to)
			}
			c.keptBytes += (s.end - s.offset) * int64(min(kept, s.count)) / int64(s.count)
		}
		if !c.sparse {
			c.keptBytes += int64(len(c.kept)) * frameHeadBytes
		}
		return nil
	})
}

// rewrite replaces a run of neighbours by one sparse segment.
func (l *Log) rewrite(run []candidate) error {
	start := run[0].From
	b, err := l.build(summary{identity: newIdentity(l.lastID.Add(1)), sparse: true,
		Range: message.Range{From: start, To: start}, end: headerBytes})
	if err != nil {
		return err
	}
	old, chunks := make([]*segment, len(run)), 0
	for i := 0; i < len(run) && err == nil; i++ {
		old[i] = run[i].segment
		err = l.withView(old[i], func(v *view) (putErr error) {
			c := newCursor(run[i].kept)
			_, err := l.readView(v, &c, func(chunk message.Chunk) bool {
				chunks++
				if chunks%chunksPerTurn == 0 {
					yieldProcessor()
				}
				putErr = b.put(&frame{Batch: message.Batch{Chunk: chunk}})
				return putErr == nil
			})
			return errors.Join(err, putErr)
		})
	}
	if err := b.close(err); err != nil {
		return errors.Join(err, l.fs.Remove(l.segmentPath(b.id)))
	}
	return l.replace(old, &segment{summary: b.summary, size: b.writer.length})
}

// replace takes old out of the log, and puts with, if not nil, in its place.
// After an error the manifest on disk may be either, so no file is removed.
func (l *Log) replace(old []*segment, with *segment) error {
	if len(old) == 0 {
		return nil
	}
	l.manifestMu.Lock()
	l.mu.Lock()
	var segments []*segment
	rest := old
	for _, s := range l.segments {
		if len(rest) == 0 || s != rest[0] {
			segments = append(segments, s)
		} else if rest = rest[1:]; len(rest) == 0 && with != nil {
			segments = append(segments, with)
		}
	}
	m := l.manifestOf(segments)
	l.mu.Unlock()
	for _, s := range old {
		if s.count > 0 {
			now := time.Now().Add(message.ClockTolerance).UnixMicro() // no message was stored later, whatever its time says
			m.floor, m.floorTime = max(m.floor, s.To), min(max(m.floorTime, s.time), now)
		}
	}
	err := l.commitReplacement(m)
	if err == nil {
		l.mu.Lock()
		l.segments, l.floor, l.floorTime = segments, m.floor, m.floorTime
		if with != nil {
			l.endedSize += with.size
		}
		for _, s := range old {
			s.retired = true
			s.users++
		}
		l.mu.Unlock()
	}
	l.manifestMu.Unlock()
	if err != nil {
		return err
	}
	for _, s := range old {
		l.release(s)
	}
	return nil
}

// commitReplacement writes m. If it cannot, the disk may be full, so it gives
// up the spare files and tries once more.
func (l *Log) commitReplacement(m manifest) error {
	err := l.writeManifest(m)
	if err != nil && l.DropSpares() == nil {
		return l.writeManifest(m)
	}
	return err
}
