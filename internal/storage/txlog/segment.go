package txlog

import (
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/codec"
)

// maxIdleFiles bounds the files, and the indexes, kept for reads to come.
const maxIdleFiles = 16

// A segment is a summary and what readers share. Log.mu guards all of it.
type segment struct {
	summary
	size    int64    // of the file
	file    vfs.File // for reading; nil unless the segment is in Log.opened
	index   *index   // nil if the segment has ended and is not loaded
	users   int      // while there are any, the file is neither closed nor reused
	retired bool     // compaction has replaced it; the last user disposes of it

	// What Compact found when it last looked. Log.compactMu guards these.
	keptCount int
	keptBytes int64
}

// A view is one reader's hold on a segment, as it was when the hold began.
type view struct {
	summary
	segment *segment
	file    vfs.File
	index   index
}

// hold keeps s's file from being removed until release. The caller holds mu.
func (l *Log) hold(s *segment) view {
	s.users++
	return view{summary: s.summary, segment: s}
}

// load gives v its file and its index.
func (l *Log) load(v *view) error {
	s := v.segment
	l.mu.Lock()
	err := l.touch(s)
	loaded := s.index != nil
	v.file = s.file
	if loaded {
		v.summary, v.index = s.summary, *s.index
	} else {
		v.summary = s.summary
	}
	l.mu.Unlock()
	if err != nil || loaded {
		return err
	}

	x, err := l.readIndex(v.file, v.summary)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.index, v.index = x, *x
	return nil
}

// touch opens s's file if need be, and makes it the most recently used.
func (l *Log) touch(s *segment) error {
	if l.closed {
		return ErrClosed
	}
	if s.file == nil {
		file, err := l.openSegment(s.id)
		if err != nil {
			return err
		}
		s.file = file
	} else if i := slices.Index(l.opened, s); i >= 0 {
		l.opened = slices.Delete(l.opened, i, i+1)
	}
	l.opened = append(l.opened, s)
	return nil
}

func (d folder) readIndex(file vfs.File, s summary) (*index, error) {
	sc := newScanner(s.identity, file, s.length)
	defer sc.close()
	if f := sc.frameAt(s.end); f != nil && f.is(holdsIndex) {
		x, c := new(index), codec.Decoder(f.Records)
		x.code(c)
		if c.Err() == nil {
			return x, nil
		}
	}
	return nil, d.blame(&sc, s.end, "the index fails its checksum or is cut short")
}

// release ends a hold.
func (l *Log) release(s *segment) {
	l.mu.Lock()
	s.users--
	last := s.retired && s.users == 0
	if last {
		l.endedSize -= s.size
	}
	if l.closed {
		last = false // the folder may be another Log's by now, which removes strays itself
		l.closeIdle(0)
	} else if last || len(l.opened) > maxIdleFiles {
		l.closeIdle(maxIdleFiles)
	}
	l.mu.Unlock()
	if last {
		l.dispose(s)
	}
}

// closeIdle closes the unused files of retired segments, and those of the least
// recently used others beyond keep. The caller holds mu.
func (l *Log) closeIdle(keep int) {
	excess := len(l.opened) - keep
	l.opened = slices.DeleteFunc(l.opened, func(s *segment) bool {
		if s.users > 0 || excess <= 0 && !s.retired {
			return false
		}
		excess--
		_ = s.file.Close() // it was only read
		s.file = nil
		if s != l.active() {
			s.index = nil
		}
		return true
	})
}
