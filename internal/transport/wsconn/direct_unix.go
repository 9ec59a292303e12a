//go:build unix

package wsconn

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/callsign-mq/callsign/internal/transport/sockio"
)

// A directReader waits for a socket without holding a buffer, and takes one only
// for the system call itself.
type directReader struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // made once, so that a read allocates nothing
	share   *share                // covers the buffer
	size    int
	noWait  bool
	buf     []byte
	err     error
}

func newDirectReader(conn net.Conn, s *share) *directReader {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil
	}
	d := &directReader{raw: raw, share: s}
	d.attempt = d.tryRead
	return d
}

// read waits for input and returns it in a pooled buffer of size bytes, or of as
// many as the budget has.
func (d *directReader) read(size int) ([]byte, error) {
	d.size = size
	if err := d.raw.Read(d.attempt); err != nil {
		return nil, err
	}
	buf, err := d.buf, d.err
	d.buf, d.err = nil, nil
	return buf, err
}

// readNow is read that fails with errIdle rather than wait.
func (d *directReader) readNow(size int) ([]byte, error) {
	d.noWait = true
	defer func() { d.noWait = false }()
	return d.read(size)
}

// tryRead reports false if the socket has nothing yet.
func (d *directReader) tryRead(fd uintptr) bool {
	buf := getBuffer(d.share.borrowUpTo(d.size))
	n, err := sockio.Read(fd, buf[:cap(buf)])
	for errors.Is(err, syscall.EINTR) {
		n, err = sockio.Read(fd, buf[:cap(buf)])
	}
	if n > 0 {
		d.buf = buf[:n]
		return true
	}
	putBuffer(buf)
	d.share.borrow(0)
	switch {
	case err == nil:
		d.err = io.EOF
	case errors.Is(err, syscall.EAGAIN) && d.noWait:
		d.err = errIdle
	case errors.Is(err, syscall.EAGAIN):
		return false
	default:
		d.err = os.NewSyscallError("read", err)
	}
	return true
}

// A directWriter writes what a socket takes at once.
type directWriter struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // made once, so that a write allocates nothing
	rest    []byte
}

// newDirectWriter returns a writer for r's socket, or nil if r is nil.
func newDirectWriter(r *directReader) *directWriter {
	if r == nil {
		return nil
	}
	d := &directWriter{raw: r.raw}
	d.attempt = d.tryWrite
	return d
}

// writeNow returns what is left of b. An error leaves all, for a blocking write to report.
func (d *directWriter) writeNow(b []byte) (rest []byte) {
	d.rest = b
	_ = d.raw.Write(d.attempt)
	rest, d.rest = d.rest, nil
	return rest
}

func (d *directWriter) tryWrite(fd uintptr) bool {
	if n, err := sockio.Write(fd, d.rest); err == nil {
		d.rest = d.rest[n:]
	}
	return true
}
