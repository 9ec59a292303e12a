package txlog

import (
	"fmt"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// Replay calls fn with every batch whose Index is above after, in order, and
// stops at fn's first error. A batch's memory is valid only during the call.
// It is damage if one of them is gone, or if the log ends before after.
func (l *Log) Replay(after uint64, fn func(message.Batch) error) error {
	l.mu.Lock()
	err := l.checkReplay(l.manifestOf(l.segments), after)
	var views []view
	for _, s := range l.segments {
		if err == nil && s.last > after {
			views = append(views, l.hold(s))
		}
	}
	l.mu.Unlock()

	var whole message.Batch
	for i := range views {
		if err == nil {
			err = l.replayView(&views[i], after, &whole, fn)
		}
		l.release(views[i].segment)
	}
	return err
}

// checkReplay returns nil if m has every batch after the given one.
func (d folder) checkReplay(m manifest, after uint64) error {
	missing := func(from, to uint64) error {
		return &DamageError{File: d.path(manifestName), Offset: disk.NoOffset,
			Reason: fmt.Sprintf("the state needs batches %d to %d, which the log does not have", from, to)}
	}
	if last := m.active().last; after > last {
		return missing(last+1, after)
	}
	for _, s := range m.segments {
		if s.after > after {
			return missing(after+1, s.after)
		}
		after = max(after, s.last)
	}
	return nil
}

// replayView replays one segment. It joins the frames of a batch in whole.
func (l *Log) replayView(v *view, after uint64, whole *message.Batch, fn func(message.Batch) error) error {
	end := v.end
	if err := l.load(v); err != nil {
		return err
	}
	offset := int64(headerBytes)
	if i := v.index.search(func(s *span) bool { return s.batch > after }); i > 0 {
		offset = v.index.at(i - 1).offset
	}
	sc := newScanner(v.identity, v.file, end)
	defer sc.close()
	for ; offset < end; offset += sc.frame.size() {
		f := sc.frameAt(offset)
		if f == nil {
			return l.blame(&sc, offset, badFrame)
		}
		if f.Index <= after {
			continue
		}
		if f.is(opensBatch) {
			*whole = message.Batch{Index: f.Index, Records: append(whole.Records[:0], f.Records...),
				Chunk: message.Chunk{First: f.First, Time: f.Time, Messages: whole.Messages[:0],
					Senders: message.Senders{First: f.First, Runs: whole.Senders.Runs[:0]}}}
		}
		whole.Count += f.Count
		whole.Senders.Runs = append(whole.Senders.Runs, f.Senders.Runs...)
		whole.Messages = append(whole.Messages, f.Messages...)
		if f.is(closesBatch) {
			if err := fn(*whole); err != nil {
				return err
			}
		}
	}
	return nil
}
