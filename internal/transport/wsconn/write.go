package wsconn

import (
	"cmp"
	"slices"
	"time"

	"github.com/gobwas/ws"

	"github.com/callsign-mq/callsign/internal/base/budget"
)

// maxWriteBytes is how much is written, or encrypted, for one system call.
const maxWriteBytes = 480 << 10

// A Writer gathers messages that leave in one write. It belongs to one goroutine
// at a time. A connection may have several, whose writes never interleave.
// Between Flush and the next message it holds no buffer.
type Writer struct {
	conn   *Conn
	buf    []byte
	recent int  // size of the last flush, as a guess at the next
	begun  bool // TryFlush has left the connection bytes to send

	kind   Kind  // of the message between Begin and End
	header uint8 // bytes left for its header
}

// NewWriter returns an empty Writer.
func (c *Conn) NewWriter() *Writer { return &Writer{conn: c} }

// Append adds a message whose payload is a copy of the parts, joined.
func (w *Writer) Append(kind Kind, parts ...[]byte) {
	w.acquire()
	w.buf = w.conn.appendMessage(w.buf, kind, parts...)
}

// Begin starts a message that is built in place. Append the payload to the
// result, leaving the bytes already there alone, and pass it to End before any
// other call. A good sizeHint saves a copy; a wrong one does no harm. Without
// End, the message is dropped.
func (w *Writer) Begin(kind Kind, sizeHint int) []byte {
	w.acquire()
	if !w.conn.bare {
		w.kind, w.header = kind, uint8(headerBytes(w.conn.side, sizeHint))
	}
	w.buf = growBuffer(w.buf, ws.MaxHeaderSize+sizeHint)
	return w.buf[:len(w.buf)+int(w.header)]
}

// End finishes the message that Begin started.
func (w *Writer) End(b []byte) {
	if w.conn.bare {
		w.buf = b
		return
	}
	start, left := len(w.buf), int(w.header)
	n := len(b) - start - left
	// A length must be written in its shortest form, so the payload may have to move.
	if header := headerBytes(w.conn.side, n); header != left {
		b = growBuffer(b, header-left)
		payload := b[start+left:]
		b = b[:start+header+n]
		copy(b[start+header:], payload)
	}
	seal(b[start:], w.conn.side, w.kind, n)
	w.buf = b
}

func (w *Writer) acquire() {
	if w.buf == nil {
		w.buf = getBuffer(w.recent)
	}
}

// Len returns the number of bytes that wait for Flush.
func (w *Writer) Len() int { return len(w.buf) }

// Flush writes what has been gathered, and blocks while the peer does not read.
// After an error every later write fails too.
func (w *Writer) Flush() error {
	if len(w.buf) == 0 && !w.begun {
		return nil
	}
	if cap(w.buf) > budget.Allowance && len(w.buf) < cap(w.buf)/4 && w.conn.Budget() != nil {
		w.buf = moveBuffer(w.buf, len(w.buf)) // the write may block, and the budget counts only what is sent
	}
	err := w.conn.write(w.buf)
	w.conn.flushedAt.Store(now())
	putBuffer(w.buf)
	w.buf, w.recent, w.begun = nil, len(w.buf), false
	return err
}

// TryFlush writes as much as the socket takes at once. If it reports false, Flush must
// follow, and reports any error.
func (w *Writer) TryFlush() bool {
	c := w.conn
	if c.raw == nil || !c.writeMu.TryLock() {
		return false
	}
	defer c.writeMu.Unlock()
	if c.closing.Load() || c.writeErr != nil || c.unsent != nil {
		return false
	}
	out := w.buf
	if c.records != nil {
		out, c.writeErr = c.records.encrypt(c.transport, w.buf)
		defer putBuffer(out)
		if c.writeErr != nil {
			return false
		}
	}
	rest := writeNow(c.raw, out)
	c.wrote = true
	c.flushedAt.Store(now())
	c.bytesWritten.Add(int64(len(out) - len(rest)))
	if len(rest) > 0 {
		c.unsent, w.begun = slices.Clone(rest), true
	}
	putBuffer(w.buf)
	w.buf, w.recent = nil, len(w.buf)
	return !w.begun
}

// Send writes one message, whose payload is the parts joined. It blocks like Flush.
func (c *Conn) Send(kind Kind, parts ...[]byte) error {
	frame := c.appendMessage(nil, kind, parts...)
	defer putBuffer(frame)
	return c.write(frame)
}

// appendMessage adds one message, whose payload is the parts joined, to a pooled buffer.
func (c *Conn) appendMessage(b []byte, kind Kind, parts ...[]byte) []byte {
	if !c.bare {
		return appendFrame(b, c.side, kind, parts...)
	}
	for _, part := range parts {
		b = append(growBuffer(b, len(part)), part...)
	}
	return b
}

// Beat sends a heartbeat without blocking, and keeps payload until then. One that
// is still waiting for the socket is replaced.
func (c *Conn) Beat(kind Kind, payload []byte) { c.post(&c.beat, kind, payload) }

// BeatIfQuiet is Beat for a peer to which any message is a sign of life. It sends nothing
// if a Writer has flushed within the interval. It returns when to call it again.
func (c *Conn) BeatIfQuiet(kind Kind, payload []byte, interval time.Duration) (pause time.Duration) {
	if at := c.flushedAt.Load(); at != 0 {
		pause = interval - time.Duration(now()-at)
	}
	if pause > 0 {
		return pause
	}
	c.Beat(kind, payload)
	return interval
}

// A posted frame is written by a goroutine of its own, so that neither a timer
// nor the reader ever waits behind a blocked writer.
type posted struct {
	op      ws.OpCode
	payload []byte
}

func (c *Conn) post(slot **posted, op ws.OpCode, payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing.Load() {
		return
	}
	*slot = &posted{op, payload}
	if !c.posting {
		c.posting = true
		c.done.Go(c.writePosted)
	}
}

func (c *Conn) writePosted() {
	for {
		c.mu.Lock()
		frames := [...]*posted{c.pong, c.beat}
		more := c.pong != nil || c.beat != nil
		c.pong, c.beat, c.posting = nil, nil, more
		c.mu.Unlock()
		if !more {
			return
		}
		for _, f := range frames {
			if f != nil {
				_ = c.Send(f.op, f.payload) // the next Read or Flush reports a broken socket
			}
		}
	}
}

func (c *Conn) write(frames []byte) error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if c.closing.Load() {
		return ErrClosed
	}
	return c.writeLocked(frames)
}

func (c *Conn) writeLocked(frames []byte) error {
	if c.writeErr != nil {
		return c.writeErr
	}
	if c.interrupted.Load() {
		_ = c.transport.SetWriteDeadline(time.Now().Add(interruptGrace))
	}
	c.wrote = true
	c.writing.Store(true)
	defer c.writing.Store(false)
	c.writeErr, c.unsent = c.writeSocket(c.unsent), nil
	for part := range slices.Chunk(frames, maxWriteBytes) {
		switch {
		case c.writeErr != nil:
		case c.records != nil:
			c.writeErr = c.writeEncrypted(part)
		default:
			c.writeErr = c.writeSocket(part)
		}
	}
	return c.writeErr
}

// writeEncrypted sends all the records of frames in one system call.
func (c *Conn) writeEncrypted(frames []byte) error {
	out, err := c.records.encrypt(c.transport, frames)
	defer putBuffer(out)
	return cmp.Or(c.writeSocket(out), err)
}

// writeSocket blocks until b, which is already encrypted if need be, is written.
func (c *Conn) writeSocket(b []byte) (err error) {
	rest := b
	if c.raw != nil && len(b) > 0 {
		rest = writeNow(c.raw, b)
	}
	switch {
	case len(rest) == 0:
	case c.records != nil:
		_, err = c.records.Conn.Write(rest)
	default:
		_, err = c.transport.Write(rest)
	}
	if err == nil {
		c.bytesWritten.Add(int64(len(b)))
	}
	return err
}

// closeWrite tells the peer that nothing more comes.
func (c *Conn) closeWrite() {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	closeWrite(c.transport)
	if c.records != nil {
		// TLS has left a deadline that has passed.
		_ = c.transport.SetWriteDeadline(time.Now().Add(closeGrace))
		_ = c.writeSocket(c.records.takeUnsent()) // it fails only if the peer is gone
	}
}
