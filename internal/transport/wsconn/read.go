package wsconn

import (
	"bytes"
	"fmt"
	"net"

	"github.com/gobwas/ws"

	"github.com/callsign-mq/callsign/internal/base/budget"
)

// maxReadBytes is how much a busy connection asks for in one system call.
const maxReadBytes = 1 << 20

// A reader holds the input that Read has not returned yet. Its buffer grows with
// the bytes that have arrived, never with the size that a header claims, unless the
// budget has granted that.
type reader struct {
	buf         []byte // pooled, or nil; the unread part is buf[next:]
	next        int
	want        int   // size of the next buffer, which follows the recent reads
	silentSince int64 // when the wait for anything but a pong began; zero if it has not
	limit       int
	err         error // sticky, once the frames can no longer be followed

	joined     []byte // pooled; the fragments of one message
	joinedKind Kind   // zero unless more fragments are due
	returned   bool   // the last Read returned a message

	packets *packets // nil but after ReadPackets
	share   share
}

func (r *reader) init(early []byte) {
	r.want, r.limit = minBufferBytes, DefaultReadLimit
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
func (c *Conn) Read() (Kind, []byte, error) { return c.read(nil, nil) }

// ReadWithProgress is Read that calls progress whenever a message has arrived only in part.
func (c *Conn) ReadWithProgress(progress func()) (Kind, []byte, error) { return c.read(nil, progress) }

// read is Poll if beforeWait is not nil, and else Read.
func (c *Conn) read(beforeWait, progress func()) (Kind, []byte, error) {
	r := &c.in
	if r.joined != nil && r.joinedKind == 0 {
		putBuffer(r.joined)
		r.joined = nil
	}
	if r.share.grant != nil && r.returned {
		r.endGrant()
	}
	r.returned = false
	if r.packets != nil {
		whole, err := c.readPackets(beforeWait)
		return Binary, whole, err
	}
	for r.err == nil {
		if c.closing.Load() {
			return 0, nil, ErrClosed
		}
		h, payload, ok := c.nextFrame()
		switch {
		case r.err != nil:
		case !ok && beforeWait != nil:
			if err := c.poll(beforeWait); err != nil {
				return 0, nil, err
			}
		case !ok:
			if progress != nil && (r.next < len(r.buf) || r.joinedKind != 0) {
				progress()
			}
			if err := c.fill(); err != nil {
				return 0, nil, err
			}
		case h.OpCode.IsControl():
			r.err = c.control(h.OpCode, payload)
		case h.Fin && r.joinedKind == 0:
			r.returned = true
			return h.OpCode, payload, nil
		default:
			r.joined = append(growBuffer(r.joined, len(payload)), payload...)
			if kind := r.joinedKind; h.Fin {
				r.joinedKind, r.returned = 0, true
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
	if h.OpCode != ws.OpPong {
		r.silentSince = 0
	}
	if r.err = c.checkHeader(h, r.joinedKind != 0); r.err != nil {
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

func (c *Conn) checkHeader(h ws.Header, fragmentDue bool) error {
	state := c.side
	if fragmentDue {
		state = state.Set(ws.StateFragmented)
	}
	if err := ws.CheckHeader(h, state); err != nil {
		return fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return nil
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
	if c.in.packets != nil {
		return false // Read returns all that are whole
	}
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
	end, err := c.makeRoom()
	if err != nil {
		return err
	}
	held := len(r.buf)

	c.beginWait()
	switch {
	case r.buf != nil:
		r.buf, err = readInto(c.transport, r.buf, end)
	case c.raw != nil && c.records == nil:
		r.buf, err = readDirect(c.raw, &r.share, r.want)
	default:
		err = c.readBetweenFrames()
		end = cap(r.buf)
	}
	if err == nil && c.records != nil {
		r.buf = c.records.readArrived(c.transport, r.buf, end)
	}
	return c.finishRead(held, err)
}

// beginWait starts the count of Silence, or resumes it after a pong.
func (c *Conn) beginWait() {
	if c.in.silentSince == 0 {
		c.in.silentSince = now()
	}
	c.waitingAt.Store(c.in.silentSince)
}

// finishRead follows a read from the socket, before which the buffer had held bytes.
func (c *Conn) finishRead(held int, err error) error {
	r := &c.in
	c.waitingAt.Store(0)
	if cause := c.evicted.Load(); cause != nil {
		r.err = cause
		c.EndReading()
		return cause
	}
	if len(r.buf) == held {
		if err != nil && c.closing.Load() {
			return ErrClosed
		}
		return err
	}
	c.bytesRead.Add(int64(len(r.buf) - held))
	r.want = nextWant(r.want, r.buf)
	return nil
}

// readBetweenFrames waits with the smallest buffer, since the wait may be long. Under
// TLS it then makes room for the rest of what has arrived.
func (c *Conn) readBetweenFrames() (err error) {
	r := &c.in
	r.buf, err = readInto(c.transport, getBuffer(minBufferBytes), minBufferBytes)
	if err == nil && c.records != nil && (len(r.buf) == cap(r.buf) || c.records.arrived() > 0) {
		const recordBytes = 16 << 10 // which TLS may hold itself
		r.buf = moveBuffer(r.buf, r.share.borrowUpTo(c.records.arrived()+recordBytes))
	}
	return err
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

// makeRoom drops what has been read. It gives the buffer up if no message is under
// way. Otherwise it leaves room after the incomplete frame, for which it may have to
// wait, and returns the length up to which the buffer may be filled.
func (c *Conn) makeRoom() (end int, err error) {
	r := &c.in
	unread := r.buf[r.next:]
	if len(unread) == 0 && r.joinedKind == 0 {
		r.dropBuffer()
		return 0, nil
	}
	frameBytes, fragmented := 0, r.joinedKind != 0
	if r.packets != nil {
		frameBytes = r.packets.next
	} else if h, headerBytes := parseHeader(unread); headerBytes > 0 { // nextFrame has checked it
		frameBytes, fragmented = headerBytes+int(h.Length), fragmented || !h.Fin
	}
	// covered returns the memory that is needed with a buffer of this size.
	covered := func(size int) int {
		if fragmented {
			return size + bufferBytes(len(r.joined)+size)
		}
		return size
	}

	if r.share.grant == nil {
		size := bufferBytes(max(r.want, cap(r.buf), len(unread)+1))
		if r.share.borrow(covered(size)) {
			r.resize(size)
			return size, nil
		}
		if len(unread) < budget.Allowance && len(r.joined) <= budget.Allowance {
			r.resize(budget.Allowance)
			r.share.borrow(0)
			return budget.Allowance, nil
		}
	}
	// What is read beyond the message must fit in the allowance when the grant ends.
	end = budget.NextBuffer(len(unread), max(frameBytes, budget.Allowance))
	size := bufferBytes(max(end, len(unread)))
	if err := c.useGrant(covered(size), frameBytes, fragmented); err != nil {
		return 0, err
	}
	r.resize(size)
	return end, nil
}

// dropBuffer gives up the memory of input that has all been read.
func (r *reader) dropBuffer() {
	putBuffer(r.buf)
	r.buf, r.next = nil, 0
	r.share.release()
}

// resize moves the unread input to the start of a buffer of this size.
func (r *reader) resize(size int) {
	unread := r.buf[r.next:]
	switch {
	case cap(r.buf) != size:
		moved := append(getBuffer(size), unread...)
		putBuffer(r.buf)
		r.buf = moved
	case r.next > 0:
		r.buf = r.buf[:copy(r.buf, unread)]
	}
	r.next = 0
}

// endGrant follows the message for which the grant was.
func (r *reader) endGrant() {
	r.resize(bufferBytes(len(r.buf) - r.next))
	r.share.release()
}

// readInto appends one read to buf, up to the length end.
func readInto(transport net.Conn, buf []byte, end int) ([]byte, error) {
	n, err := transport.Read(buf[len(buf):end])
	return buf[:len(buf)+n], err
}
