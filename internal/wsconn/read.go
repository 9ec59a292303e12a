package wsconn

import (
	"bytes"
	"fmt"
	"net"

	"github.com/gobwas/ws"
)

// maxReadBytes is how much a busy connection asks for in one system call.
const maxReadBytes = 1 << 20

// A reader holds the input that Read has not returned yet. Its buffer grows with
// the bytes that have arrived, never with the size that a header claims.
type reader struct {
	buf   []byte // pooled, or nil; the unread part is buf[next:]
	next  int
	want  int // size of the next buffer, which follows the recent reads
	limit int
	err   error // sticky, once the frames can no longer be followed

	joined     []byte // pooled; the fragments of one message
	joinedKind Kind   // zero unless more fragments are due

	direct *directReader // nil where the socket cannot be read directly
}

func (r *reader) init(stream net.Conn, early []byte) {
	r.want, r.limit = minBufferBytes, DefaultReadLimit
	r.direct = newDirectReader(stream)
	if len(early) > 0 {
		r.buf = append(getBuffer(len(early)), early...)
	}
}

// SetReadLimit bounds the messages that Read returns from now on.
func (c *Conn) SetReadLimit(bytes int) { c.in.limit = bytes }

// Read returns the next message, and answers pings on the way. The payload may be
// changed in place, and is valid until the next Read.
//
// The error is a *CloseError, wraps ErrTooBig, ErrProtocol or ErrClosed, or comes
// from the socket. The caller must still Close.
func (c *Conn) Read() (Kind, []byte, error) {
	r := &c.in
	if r.joined != nil && r.joinedKind == 0 {
		putBuffer(r.joined)
		r.joined = nil
	}
	for r.err == nil {
		if c.closing.Load() {
			return 0, nil, ErrClosed
		}
		h, payload, ok := c.nextFrame()
		switch {
		case r.err != nil:
		case !ok:
			if err := c.fill(); err != nil {
				return 0, nil, err
			}
		case h.OpCode.IsControl():
			r.err = c.control(h.OpCode, payload)
		case h.Fin && r.joinedKind == 0:
			return h.OpCode, payload, nil
		default:
			r.joined = append(growBuffer(r.joined, len(payload)), payload...)
			if kind := r.joinedKind; h.Fin {
				r.joinedKind = 0
				return kind, r.joined, nil
			} else if kind == 0 {
				r.joinedKind = h.OpCode
			}
		}
	}
	return 0, nil, r.err
}

// nextFrame takes one frame out of the buffer, if all of it is there. A bad
// header sets c.in.err without waiting for the payload.
func (c *Conn) nextFrame() (h ws.Header, payload []byte, ok bool) {
	r := &c.in
	unread := r.buf[r.next:]
	h, size := parseHeader(unread)
	if size == 0 {
		return h, nil, false
	}
	state := c.side
	if r.joinedKind != 0 {
		state = state.Set(ws.StateFragmented)
	}
	if err := ws.CheckHeader(h, state); err != nil {
		r.err = fmt.Errorf("%w: %w", ErrProtocol, err)
		return h, nil, false
	}
	if h.OpCode.IsData() && h.Length > int64(r.limit-len(r.joined)) {
		r.err = fmt.Errorf("%w: the limit is %d bytes", ErrTooBig, r.limit)
		return h, nil, false
	}
	if h.Length > int64(len(unread)-size) {
		return h, nil, false
	}
	end := size + int(h.Length)
	payload = unread[size:end:end]
	r.next += end
	if h.Masked {
		ws.Cipher(payload, h.Mask, 0)
	}
	return h, payload, true
}

func (c *Conn) control(op ws.OpCode, payload []byte) error {
	switch op {
	case ws.OpPing:
		c.post(&c.pong, ws.OpPong, bytes.Clone(payload))
	case ws.OpClose:
		closed := &CloseError{Status: StatusNone}
		if len(payload) > 0 {
			closed.Status, closed.Reason = ws.ParseCloseFrameData(payload)
			// The library predates the registered codes 1012 to 1014.
			checked := closed.Status
			if checked >= StatusRestart && checked <= 1014 {
				checked = StatusNormal
			}
			if err := ws.CheckCloseFrameData(checked, closed.Reason); err != nil {
				return fmt.Errorf("%w: close frame: %w", ErrProtocol, err)
			}
		}
		c.peerStatus.Store(uint32(closed.Status))
		return closed
	}
	return nil
}

// Buffered reports whether another whole message has arrived, so that Read will
// not wait for the network. It leaves the last payload valid.
func (c *Conn) Buffered() bool {
	for unread := c.in.buf[c.in.next:]; ; {
		h, size := parseHeader(unread)
		if size == 0 || h.Length > int64(len(unread)-size) || h.OpCode == ws.OpClose {
			return false
		}
		if h.Fin && h.OpCode.IsData() {
			return true
		}
		unread = unread[size+int(h.Length):]
	}
}

// fill waits for more input.
func (c *Conn) fill() error {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	if c.closing.Load() {
		return ErrClosed
	}
	r := &c.in
	r.makeRoom()
	held := len(r.buf)

	var err error
	c.waitingAt.Store(now())
	if r.buf == nil && r.direct != nil {
		r.buf, err = r.direct.read(r.want)
	} else {
		r.buf, err = readInto(c.stream, r.buf)
		if err == nil && c.records != nil {
			r.buf = c.records.readArrived(c.stream, r.buf)
		}
	}
	c.waitingAt.Store(0)

	if len(r.buf) == held {
		if err != nil && c.closing.Load() {
			return ErrClosed
		}
		return err
	}
	r.want = nextWant(r.want, r.buf)
	return nil
}

// nextWant grows quickly when a read has filled buf, and shrinks slowly.
func nextWant(want int, buf []byte) int {
	switch {
	case len(buf) == cap(buf):
		return min(max(want, 4*cap(buf)), maxReadBytes)
	case len(buf) < want/8:
		return max(want/2, minBufferBytes)
	}
	return want
}

// makeRoom drops what has been read. It gives the buffer up if nothing is left,
// and otherwise leaves room after the incomplete frame.
func (r *reader) makeRoom() {
	unread := r.buf[r.next:]
	switch {
	case len(unread) == 0:
		putBuffer(r.buf)
		r.buf = nil
	case cap(r.buf) < r.want || len(unread) == cap(r.buf):
		grown := append(getBuffer(max(r.want, len(unread)+1)), unread...)
		putBuffer(r.buf)
		r.buf = grown
	case r.next > 0:
		r.buf = r.buf[:copy(r.buf, unread)]
	}
	r.next = 0
}

// readInto appends one read to buf. Between frames, where the wait may be long,
// buf is nil and the smallest buffer is used.
func readInto(stream net.Conn, buf []byte) ([]byte, error) {
	buf = growBuffer(buf, 1)
	n, err := stream.Read(buf[len(buf):cap(buf)])
	return buf[:len(buf)+n], err
}
