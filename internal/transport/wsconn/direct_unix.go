//go:build unix

package wsconn

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/callsign-mq/callsign/internal/transport/sockio"
)

// rawSocket returns nil if conn cannot be read and written directly.
func rawSocket(conn net.Conn) syscall.RawConn {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil
	}
	return raw
}

// A directCall is one read or write. They are pooled, so that a call allocates nothing
// and an idle connection holds nothing.
type directCall struct {
	read, write func(fd uintptr) bool // tryRead and tryWrite
	directState
}

type directState struct {
	share  *share // covers the buffer
	size   int
	noWait bool
	buf    []byte
	err    error
}

var directCalls = sync.Pool{New: func() any {
	d := new(directCall)
	d.read, d.write = d.tryRead, d.tryWrite
	return d
}}

func beginDirect(state directState) *directCall {
	d := directCalls.Get().(*directCall)
	d.directState = state
	return d
}

func (d *directCall) end() {
	d.directState = directState{}
	directCalls.Put(d)
}

// readDirect waits for input without holding a buffer, and returns it in a pooled one of
// size bytes, or of as many as the budget has.
func readDirect(raw syscall.RawConn, s *share, size int) ([]byte, error) {
	return beginDirect(directState{share: s, size: size}).finishRead(raw)
}

// readNow is readDirect that fails with errIdle rather than wait.
func readNow(raw syscall.RawConn, s *share, size int) ([]byte, error) {
	return beginDirect(directState{share: s, size: size, noWait: true}).finishRead(raw)
}

func (d *directCall) finishRead(raw syscall.RawConn) ([]byte, error) {
	defer d.end()
	if err := raw.Read(d.read); err != nil {
		return nil, err
	}
	return d.buf, d.err
}

// tryRead reports false if the socket has nothing yet.
func (d *directCall) tryRead(fd uintptr) bool {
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

// writeNow writes what the socket takes at once, and returns what is left of b. An error
// leaves all, for a blocking write to report.
func writeNow(raw syscall.RawConn, b []byte) (rest []byte) {
	d := beginDirect(directState{buf: b})
	defer d.end()
	_ = raw.Write(d.write)
	return d.buf
}

func (d *directCall) tryWrite(fd uintptr) bool {
	if n, err := sockio.Write(fd, d.buf); err == nil {
		d.buf = d.buf[n:]
	}
	return true
}
