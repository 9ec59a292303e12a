package txlog

import "errors"

// maxSpares bounds the files kept for reuse. Writing over one is about twice as
// fast as growing a new one.
const maxSpares = 4

// A spare is the file of a retired segment, waiting to become a new one.
type spare struct {
	path string
	size int64
}

// wantsSpare reports whether a file of this size is worth keeping.
func (l *Log) wantsSpare(size int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	usual := l.segmentBytes.Load()
	return len(l.spares) < maxSpares && size >= usual/2 && size/2 <= usual
}

func (l *Log) addSpare(s spare) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spares = append(l.spares, s)
}

// takeSpare returns the path of a spare file, or "".
func (l *Log) takeSpare() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.spares) == 0 {
		return ""
	}
	s := l.spares[0]
	l.spares = l.spares[1:]
	return s.path
}

// dispose deletes a retired segment's file, or keeps it as a spare. If it
// cannot, the next Open does.
func (l *Log) dispose(s *segment) {
	var err error
	if path := l.path(fileName(s.id, spareSuffix)); !l.wantsSpare(s.size) {
		if s.size >= minEvictBytes { // removing the file would free all of its pages in one go
			l.uncache(s)
		}
		err = l.fs.Remove(l.segmentPath(s.id))
	} else if err = l.fs.Rename(l.segmentPath(s.id), path); err == nil {
		l.addSpare(spare{path, s.size})
	}
	if err != nil {
		l.logger.Warn("cannot remove a compacted segment", "file", l.segmentPath(s.id), "error", err)
	}
}

// adopt keeps a spare file that Open found, and deletes any other stray.
func (l *Log) adopt(name string) error {
	if id, ok := fileID(name, spareSuffix); ok {
		info, err := l.fs.Stat(l.path(name))
		if err != nil {
			return err
		}
		if l.wantsSpare(info.Size()) {
			// Its frames would pass in a new segment with the same number.
			l.lastID.Store(max(l.lastID.Load(), id))
			l.addSpare(spare{l.path(name), info.Size()})
			return nil
		}
	}
	return l.fs.Remove(l.path(name))
}

// DropSpares deletes the files that were kept for reuse.
func (l *Log) DropSpares() error {
	var err error
	for path := l.takeSpare(); path != ""; path = l.takeSpare() {
		err = errors.Join(err, l.fs.Remove(path))
	}
	return err
}
