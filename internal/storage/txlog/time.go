package txlog

import (
	"cmp"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// Times rise within a segment, and from one to the next unless the clock has gone
// back. Messages that were stored before that step now lie in the future, and their
// age is unknown. They count as old only once a later message does.

// inFuture reports whether a stored time cannot be right.
func inFuture(unixMicro int64) bool {
	return unixMicro > time.Now().Add(message.ClockTolerance).UnixMicro()
}

// PositionAt returns the first position in the log that may have been stored at or
// after the given time, or else Head.
func (l *Log) PositionAt(unixMicro int64) (message.Position, error) {
	var undated message.Position // the first of a run that lies in the future
	for from := message.Position(0); ; {
		v, skipped, head := l.holdTime(from, unixMicro)
		if skipped {
			undated = 0
		}
		if v.segment == nil {
			return cmp.Or(undated, head), nil
		}
		found, err := l.findTime(&v, unixMicro)
		if err != nil {
			return 0, err
		}
		if undated == 0 || found.First > v.index.at(0).From {
			undated = found.First
		}
		if !inFuture(found.Time) {
			return undated, nil
		}
		from = v.To
	}
}

// holdTime holds the first segment, of those after a position, that has a message
// stored at or after a time. It reports whether it passed over older messages.
func (l *Log) holdTime(from message.Position, unixMicro int64) (v view, skipped bool, head message.Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		switch {
		case s.count == 0 || s.To <= from:
		case s.time >= unixMicro:
			return l.hold(s), skipped, l.active().To
		default:
			skipped = true
		}
	}
	return view{}, skipped, l.active().To
}

// findTime returns the position and time of v's first message at or after a time, and
// releases v.
func (l *Log) findTime(v *view, unixMicro int64) (found message.Chunk, err error) {
	defer l.release(v.segment)
	if err := l.load(v); err != nil {
		return found, err
	}
	s := v.index.at(v.index.search(func(s *span) bool { return s.time >= unixMicro }))
	c := cursor{Range: s.Range}
	_, err = l.readView(v, &c, func(chunk message.Chunk) bool {
		found = message.Chunk{First: chunk.First, Time: chunk.Time}
		return chunk.Time < unixMicro
	})
	return found, err
}

// expiredBelow returns the end of the last segment that is wholly older than a time,
// with no younger one before it. The caller holds mu.
func (l *Log) expiredBelow(unixMicro int64) (end message.Position) {
	for _, s := range l.segments[:len(l.segments)-1] {
		switch {
		case s.count == 0:
		case s.time < unixMicro:
			end = s.To
		case !inFuture(s.time):
			return end
		}
	}
	return end
}
