package txlog

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"
)

// bufferBytes is the usual size of one read or write: large enough to hide the
// system call, small enough to stay in the processor's cache.
const bufferBytes = 256 << 10

var buffers = sync.Pool{New: func() any {
	buf := make([]byte, 0, bufferBytes+2*blockBytes)
	return &buf
}}

// A scanner reads the frames of one segment through a pooled window. What it
// returns is valid until its next call. An I/O error is kept in err and makes
// everything after it look absent, so check err before blaming the data.
type scanner struct {
	identity
	file   io.ReaderAt
	limit  int64 // nothing at or beyond this offset is read
	window *[]byte
	start  int64 // the window's offset
	frame  frame
	err    error
}

func newScanner(d identity, file io.ReaderAt, limit int64) scanner {
	window := buffers.Get().(*[]byte)
	*window = (*window)[:0]
	return scanner{identity: d, file: file, limit: limit, window: window}
}

func (s *scanner) close() { buffers.Put(s.window) }

// peek returns the bytes from offset on: at least n, unless the file or the
// limit ends sooner.
func (s *scanner) peek(offset, n int64) []byte {
	if offset >= s.start && offset+n <= s.start+int64(len(*s.window)) {
		return (*s.window)[offset-s.start:]
	}
	n = min(max(n, bufferBytes), s.limit-offset)
	if n <= 0 || s.err != nil {
		return nil
	}
	buf := slices.Grow((*s.window)[:0], int(n))[:n]
	got, err := s.file.ReadAt(buf, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		got, s.err = 0, err
	}
	*s.window, s.start = buf[:got], offset
	return *s.window
}

// frameAt returns the frame at offset, or nil if there is no sound one.
func (s *scanner) frameAt(offset int64) *frame {
	head := s.peek(offset, frameHeadBytes)
	if len(head) < frameHeadBytes || !s.marks(head) {
		return nil
	}
	size := claimedSize(head)
	if offset+size > s.limit || !s.parseFrame(&s.frame, s.peek(offset, size), offset) {
		return nil
	}
	return &s.frame
}

// find returns the first sound frame at or after offset, and where it is.
func (s *scanner) find(offset int64) (*frame, int64) {
	mark := le.AppendUint32(nil, s.mark)
	for {
		window := s.peek(offset, frameHeadBytes)
		if len(window) < frameHeadBytes {
			return nil, s.limit
		}
		i := bytes.Index(window[markOffset:], mark)
		if i < 0 {
			offset += int64(len(window) - markOffset - len(mark) + 1)
			continue
		}
		offset += int64(i)
		if f := s.frameAt(offset); f != nil {
			return f, offset
		}
		offset++
	}
}

// header returns the segment's header, if it is sound.
func (s *scanner) header() (header, bool) { return parseHeader(s.peek(0, headerBytes), s.id) }

// blame returns the scanner's I/O error or, without one, damage at offset.
func (d folder) blame(s *scanner, offset int64, reason string) error {
	if s.err != nil {
		return s.err
	}
	return d.damage(s.id, offset, reason)
}

const (
	badFrame  = "a frame fails its checksum or is cut short"
	badHeader = "the header fails its checksum or belongs to another file"
	cutShort  = "the file has been cut short"
)
