// Package wsconn carries whole WebSocket messages for the server's edges and
// for the Go client. It also carries a protocol that has packets of its own,
// with or without WebSocket frames around them.
//
// It is built for two loads at once. A busy connection moves hundreds of
// kilobytes per system call and copies nothing that it reads. An idle one holds
// no buffer, because buffers come from a pool only while bytes are in flight.
package wsconn

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unicode/utf8"
	"unique"

	"github.com/gobwas/ws"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A Kind says whether a message is Text or Binary.
type Kind = ws.OpCode

// The kinds of message. Read does not check that Text is UTF-8: whoever parses
// it does, in the same pass.
const (
	Text   = ws.OpText
	Binary = ws.OpBinary
)

// A Status is the code in a close frame. Applications own 4000 to 4999.
type Status = ws.StatusCode

// The standard close codes in use.
const (
	StatusNormal        Status = 1000
	StatusGoingAway     Status = 1001
	StatusProtocolError Status = 1002
	StatusNone          Status = 1005 // the peer's close frame had no code
	StatusPolicy        Status = 1008
	StatusTooBig        Status = 1009
	StatusRestart       Status = 1012
	StatusTryLater      Status = 1013
)

// Errors that Read and the writing calls wrap.
var (
	ErrClosed   = errors.New("the connection is closed")
	ErrTooBig   = errors.New("message too big")
	ErrProtocol = errors.New("bad WebSocket frame")
)

// A CloseError is the peer's close frame.
type CloseError struct {
	Status Status
	Reason string
}

func (e *CloseError) Error() string {
	return fmt.Sprintf("closed by the peer with code %d, reason %q", e.Status, e.Reason)
}

const (
	// DefaultReadLimit bounds a message until SetReadLimit is called. It is all
	// that a peer that has not logged on can make us hold.
	DefaultReadLimit = 64 << 10

	interruptGrace = time.Second     // for each write after Interrupt
	closeGrace     = 3 * time.Second // for the whole closing handshake
	maxReasonBytes = ws.MaxControlFramePayloadSize - 2
)

// A Conn is a WebSocket connection. Read, Buffered, SetReadLimit and EndReading
// belong to one goroutine at a time; everything else is safe from any.
type Conn struct {
	// The fields are in an order that needs little padding, since a server has many.
	transport net.Conn        // carries the frames
	records   *records        // what lies under it, if it is TLS
	raw       syscall.RawConn // of the socket; nil if that cannot be used directly
	protocol  unique.Handle[string]

	in         reader
	readMu     sync.Mutex   // held while reading from transport
	waitingAt  atomic.Int64 // on the clock of now; zero while not reading from transport
	bytesRead  atomic.Int64
	evicted    atomic.Pointer[fault.Error] // why the budget has ended the input
	peerStatus atomic.Uint32

	closing     atomic.Bool
	interrupted atomic.Bool
	writing     atomic.Bool
	done        sync.WaitGroup // until the socket is closed

	writeMu      sync.Mutex // held while writing to transport
	writeErr     error      // sticky, since a frame may be half written
	unsent       []byte     // for the socket: the rest of what TryFlush began, which goes before all else
	bytesWritten atomic.Int64
	flushedAt    atomic.Int64 // by a Writer, on the clock of now; zero before the first time
	wrote        bool         // since KeepAlive last looked

	side ws.State
	bare bool // there are no frames

	posting      bool       // guarded by mu
	mu           sync.Mutex // guards the fields below, and orders changes of deadline
	pong         *posted
	beat         *posted
	pinger       *pinger
	readDeadline *time.Time // nil for none
	endWait      func()     // ends the reader's wait for the budget
	inputEnded   func()     // as given to Watch
}

func newConn(transport net.Conn, side ws.State, protocol string, early []byte) *Conn {
	c := &Conn{transport: transport, raw: rawSocket(transport), side: side, protocol: unique.Make(protocol)}
	if t, ok := transport.(*tls.Conn); ok {
		c.records, _ = t.NetConn().(*records)
	}
	if c.records != nil {
		c.raw = c.records.raw
		c.records.gather()
	}
	c.in.init(early)
	c.done.Add(1)
	return c
}

// Socket returns the connection that was accepted or dialed, as the function Socket does.
func (c *Conn) Socket() net.Conn { return Socket(c.transport) }

// underTLS returns the transport, or what lies under TLS.
func (c *Conn) underTLS() net.Conn {
	if t, ok := c.transport.(*tls.Conn); ok {
		return t.NetConn()
	}
	return c.transport
}

// Protocol returns the subprotocol that was agreed, or "".
func (c *Conn) Protocol() string { return c.protocol.Value() }

// SetReadDeadline makes Read fail with os.ErrDeadlineExceeded from t on. Nothing
// is lost, and Read may be called again. The zero time means never.
func (c *Conn) SetReadDeadline(t time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closing.Load() {
		c.readDeadline = nil
		if !t.IsZero() {
			c.readDeadline = new(t)
		}
		_ = c.transport.SetReadDeadline(t) // fails only on a closed socket, which Read reports
	}
}

// SetWriteDeadline makes writes fail from t on. A failed write is final.
func (c *Conn) SetWriteDeadline(t time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.interrupted.Load() {
		_ = c.transport.SetWriteDeadline(t)
	}
}

// Interrupt gives the write in progress, and each later one, a second to finish.
// A peer that reads still gets its goodbye; one that does not holds nobody up.
// It does not block.
func (c *Conn) Interrupt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.interrupted.Swap(true) {
		_ = c.transport.SetWriteDeadline(time.Now().Add(interruptGrace))
	}
}

// Close ends the connection with a close frame, whose reason is cut to fit. It
// does not block: Read and later writes fail at once, and the socket is closed
// within three seconds. Only the first Close or Abort counts. If the peer closed
// first, its own code is echoed instead.
func (c *Conn) Close(status Status, reason string) {
	c.Interrupt()
	if !c.beginClosing() {
		return
	}
	if echo := Status(c.peerStatus.Load()); echo != 0 {
		status, reason = echo, ""
	}
	go c.sayGoodbye(status, reason)
}

// Abort closes the socket at once, with no close frame.
func (c *Conn) Abort() {
	first := c.beginClosing()
	_ = c.underTLS().Close()
	if first {
		c.done.Done()
	}
}

// Wait returns once Close or Abort has closed the socket.
func (c *Conn) Wait() { c.done.Wait() }

// beginClosing wakes the reader, and reports whether this is the first call.
func (c *Conn) beginClosing() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing.Swap(true) {
		return false
	}
	_ = c.transport.SetReadDeadline(time.Unix(1, 0))
	if c.endWait != nil {
		c.endWait()
	}
	c.stopPings()
	c.notifyWatcher()
	return true
}

// sayGoodbye sends the close frame, then reads until the peer hangs up. Closing
// a socket with unread input sends a reset, which can destroy the close frame
// before the peer has read it.
func (c *Conn) sayGoodbye(status Status, reason string) {
	defer c.done.Done()
	defer c.underTLS().Close()
	defer time.AfterFunc(closeGrace, func() { _ = c.underTLS().Close() }).Stop()

	var body []byte
	if status != StatusNone {
		body = ws.NewCloseFrameBody(status, cut(reason, maxReasonBytes))
	}
	var goodbye []byte
	if !c.bare {
		goodbye = appendFrame(nil, c.side, ws.OpClose, body)
	}
	c.writeMu.Lock()
	err := c.writeLocked(goodbye)
	c.writeMu.Unlock()
	if err != nil {
		return
	}
	c.closeWrite()

	c.readMu.Lock()
	defer c.readMu.Unlock()
	socket := Socket(c.transport) // not records, whose buffer and loan are the reader's
	_ = socket.SetReadDeadline(time.Time{})
	if _, err := socket.Read(make([]byte, 1)); err == nil { // a silent peer is not worth a buffer
		_, _ = io.Copy(io.Discard, socket)
	}
}

// cut shortens s to at most n bytes, between characters.
func cut(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

var clockStart = time.Now()

// now is a monotonic clock that is never zero.
func now() int64 { return int64(time.Since(clockStart)) | 1 }

// Silence returns how long Read has been waiting for the peer's next byte. It is
// zero while the caller is busy with a message, so our own delays never count
// against the peer. Pongs do not end it, since a library sends them even while its
// program hangs.
func (c *Conn) Silence() time.Duration {
	since := c.waitingAt.Load()
	if since == 0 {
		return 0
	}
	return time.Duration(now() - since)
}
