package wsconn

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/callsign-mq/callsign/internal/base/budget"
)

// records is the socket under TLS. Left alone, crypto/tls moves one 16 KiB record
// per system call and per Read, and every Read that ends a batch costs a sync.
type records struct {
	net.Conn

	raw       syscall.RawConn // may be nil
	in        []byte          // pooled, or nil; the unread part is in[next:]
	next      int
	want      int
	mostBytes int   // bounds want
	share     share // covers in
	access    socketAccess

	mu       sync.Mutex // TLS also writes while it reads, to answer the peer
	gathered bool       // Write only adds to out, for the Conn to send
	writing  bool       // the Conn is encrypting
	out      []byte     // pooled, or nil
}

// A socketAccess says what Read does when it has no input.
type socketAccess uint8

const (
	waitForSocket  socketAccess = iota
	readSocketOnce              // without waiting, and then bufferedOnly
	bufferedOnly
)

// errNoInput is the kind of error that TLS survives.
var errNoInput = os.ErrDeadlineExceeded

// errUnsentReplies ends a peer that keeps asking for new keys while it is sent nothing.
var errUnsentReplies = errors.New("too many TLS messages wait to be sent")

func newRecords(socket net.Conn, mostBytes int) *records {
	return &records{Conn: socket, raw: rawSocket(socket), want: minBufferBytes, mostBytes: mostBytes}
}

// ServerTLS is tls.Server for a socket that may be upgraded later. It reads little
// ahead until it has a budget.
func ServerTLS(socket net.Conn, config *tls.Config) *tls.Conn {
	return tls.Server(newRecords(socket, 2*budget.Allowance), config)
}

func tlsClient(socket net.Conn, host string, config *tls.Config) *tls.Conn {
	config = config.Clone()
	if config == nil {
		config = new(tls.Config)
	}
	if config.ServerName == "" {
		config.ServerName = strings.Trim(host, "[]")
	}
	return tls.Client(newRecords(socket, maxReadBytes), config)
}

func (r *records) Read(p []byte) (int, error) {
	if r.in == nil {
		if r.access == bufferedOnly {
			return 0, errNoInput
		}
		if r.raw == nil {
			return r.Conn.Read(p)
		}
		if err := r.receive(); err != nil {
			return 0, err
		}
		r.want = min(nextWant(r.want, r.in), r.mostBytes)
	}
	n := copy(p, r.in[r.next:])
	r.next += n
	if r.next == len(r.in) {
		putBuffer(r.in)
		r.in, r.next = nil, 0
		r.share.borrow(0)
	}
	return n, nil
}

func (r *records) receive() (err error) {
	if r.access == waitForSocket {
		r.in, err = readDirect(r.raw, &r.share, r.want)
		return err
	}
	r.access = bufferedOnly
	r.in, err = readNow(r.raw, &r.share, r.want)
	if errors.Is(err, errIdle) {
		return errNoInput
	}
	return err
}

// arrived returns how many bytes have been read from the socket and not yet decrypted.
func (r *records) arrived() int { return len(r.in) - r.next }

// readArrived appends to buf, up to the length end, what transport can decrypt without
// waiting. An error is left for the next read, to which TLS repeats it.
func (r *records) readArrived(transport net.Conn, buf []byte, end int) []byte {
	r.access = bufferedOnly
	for err := error(nil); err == nil && len(buf) < end; {
		buf, err = readInto(transport, buf, end)
	}
	r.access = waitForSocket
	return buf
}

// Socket returns what lies under conn, if that comes from ServerTLS or Unread, and else conn.
func Socket(conn net.Conn) net.Conn {
	conn = unwrap(conn)
	if t, ok := conn.(*tls.Conn); ok {
		if r, ok := t.NetConn().(*records); ok {
			return r.Conn
		}
	}
	return conn
}

// Write never waits once a Conn has the socket, so neither does anything that TLS holds
// its locks for. What TLS says by itself leaves with the Conn's next write.
func (r *records) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !r.gathered:
		return r.Conn.Write(p)
	case !r.writing && len(r.out) > budget.Allowance:
		return 0, errUnsentReplies
	}
	r.out = append(growBuffer(r.out, len(p)), p...)
	return len(p), nil
}

// gather leaves all further writing to the callers of encrypt.
func (r *records) gather() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gathered = true
}

// encrypt writes frames to transport, and returns all the records that are to be sent, in
// a pooled buffer. With an error, they may be the alert that explains it.
func (r *records) encrypt(transport net.Conn, frames []byte) (out []byte, err error) {
	const recordOverhead = 64
	r.mu.Lock()
	r.writing, r.out = true, growBuffer(r.out, len(frames)+len(frames)/32+recordOverhead)
	r.mu.Unlock()

	_, err = transport.Write(frames)

	r.mu.Lock()
	defer r.mu.Unlock()
	out, r.out, r.writing = r.out, nil, false
	return out, err
}

// takeUnsent returns what TLS has said by itself since the last encrypt.
func (r *records) takeUnsent() (out []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	out, r.out = r.out, nil
	return out
}
