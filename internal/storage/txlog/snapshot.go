package txlog

import (
	"bytes"
	"errors"
	"io"
)

// A Snapshot is the log as it was at one instant. Until it is copied or closed,
// the segments that compaction replaces stay on disk. It is for one goroutine.
type Snapshot struct {
	log      *Log
	manifest manifest
	held     []*segment
}

// Snapshot returns the log as it is now, without any I/O.
func (l *Log) Snapshot() *Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		s.users++
	}
	return &Snapshot{log: l, manifest: l.manifestOf(l.segments), held: l.segments}
}

// LastIndex returns the index of the snapshot's last batch.
func (s *Snapshot) LastIndex() uint64 { return s.manifest.active().last }

// Bytes returns roughly the size of the files that Copy yields.
func (s *Snapshot) Bytes() (n int64) {
	for _, segment := range s.manifest.segments {
		n += max(segment.end, segment.length)
	}
	return n
}

// Continues returns damage unless the snapshot has every batch after the given one.
func (s *Snapshot) Continues(after uint64) error { return s.log.checkReplay(s.manifest, after) }

// Close releases the segments that have not been copied.
func (s *Snapshot) Close() {
	for len(s.held) > 0 {
		s.releaseFirst()
	}
}

func (s *Snapshot) releaseFirst() {
	s.log.release(s.held[0])
	s.held = s.held[1:]
}

// Copy writes the files of a sealed log that equals the snapshot, each to the
// writer that create returns. Every frame is checked on its way. Copy works
// once, and fails if the log is closed meanwhile.
func (s *Snapshot) Copy(create func(name string, size int64) (io.Writer, error)) error {
	if len(s.held) < len(s.manifest.segments) {
		return errors.New("the snapshot has been used")
	}
	for _, summary := range s.manifest.segments {
		err := s.log.withView(s.held[0], func(v *view) error { return s.log.copySegment(summary, v.file, create) })
		if err != nil {
			return err
		}
		s.releaseFirst()
	}
	data := manifestNote.Encode(s.manifest.stored().code)
	w, err := create(manifestName, int64(len(data)))
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

func (d folder) copySegment(s summary, file io.ReaderAt, create func(string, int64) (io.Writer, error)) error {
	end, suffix := s.length, []byte(nil)
	if s.length == 0 { // it was active
		end, suffix = s.end, bytes.Clone(endMark[:])
	}
	h := header{mark: s.mark, sparse: s.sparse, synced: s.end, length: end + int64(len(suffix))}
	w, err := create(fileName(s.id, segmentSuffix), h.length)
	if err != nil {
		return err
	}
	if _, err := w.Write(h.append(nil, s.id)); err != nil {
		return err
	}
	sc := newScanner(s.identity, file, end)
	defer sc.close()
	for offset := int64(headerBytes); offset < end; offset += sc.frame.size() {
		if sc.frameAt(offset) == nil {
			return d.blame(&sc, offset, badFrame)
		}
		if _, err := w.Write(sc.peek(offset, sc.frame.size())[:sc.frame.size()]); err != nil {
			return err
		}
	}
	_, err = w.Write(suffix)
	return err
}

// IsCopied reports whether Copy could yield a file of this name.
func IsCopied(name string) bool {
	_, ok := fileID(name, segmentSuffix)
	return ok || name == manifestName
}
