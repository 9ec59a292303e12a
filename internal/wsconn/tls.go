package wsconn

import (
	"crypto/tls"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
)

// maxWriteBytes is how much is encrypted for one system call.
const maxWriteBytes = 480 << 10

// records is the socket under TLS. Left alone, crypto/tls moves one 16 KiB record
// per system call and per Read, and every Read that ends a batch costs a sync.
type records struct {
	net.Conn

	direct *directReader
	in     []byte // pooled, or nil; the unread part is in[next:]
	next   int
	want   int
	noWait bool // Read fails instead of going to the socket

	mu     sync.Mutex // TLS also writes while it reads, to answer the peer
	corked bool
	out    []byte
}

func newRecords(socket net.Conn) *records {
	return &records{Conn: socket, direct: newDirectReader(socket), want: minBufferBytes}
}

// ServerTLS is tls.Server for a socket that may be upgraded later.
func ServerTLS(socket net.Conn, config *tls.Config) *tls.Conn {
	return tls.Server(newRecords(socket), config)
}

func tlsClient(socket net.Conn, host string, config *tls.Config) *tls.Conn {
	if config = config.Clone(); config == nil {
		config = new(tls.Config)
	}
	if config.ServerName == "" {
		config.ServerName = strings.Trim(host, "[]")
	}
	return tls.Client(newRecords(socket), config)
}

func (r *records) Read(p []byte) (int, error) {
	if r.in == nil {
		if r.noWait {
			return 0, os.ErrDeadlineExceeded // the kind of error that TLS survives
		}
		if r.direct == nil {
			return r.Conn.Read(p)
		}
		var err error
		if r.in, err = r.direct.read(r.want); err != nil {
			return 0, err
		}
		r.want = nextWant(r.want, r.in)
	}
	n := copy(p, r.in[r.next:])
	if r.next += n; r.next == len(r.in) {
		putBuffer(r.in)
		r.in, r.next = nil, 0
	}
	return n, nil
}

// readArrived appends to buf all that stream can decrypt without waiting. An error
// is left for the next read, to which TLS repeats it.
func (r *records) readArrived(stream net.Conn, buf []byte) []byte {
	r.noWait = true
	buf = growBuffer(buf, len(r.in)-r.next)
	for err := error(nil); err == nil; {
		buf, err = readInto(stream, buf)
	}
	r.noWait = false
	return buf
}

func (r *records) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.corked {
		return r.Conn.Write(p)
	}
	r.out = append(growBuffer(r.out, len(p)), p...)
	return len(p), nil
}

// writeTogether writes frames to stream, with many records to a system call.
func (r *records) writeTogether(stream net.Conn, frames []byte) error {
	for part := range slices.Chunk(frames, maxWriteBytes) {
		r.mu.Lock()
		r.corked, r.out = true, getBuffer(len(part)+len(part)/32)
		r.mu.Unlock()

		_, err := stream.Write(part)

		r.mu.Lock()
		if err == nil {
			_, err = r.Conn.Write(r.out)
		}
		putBuffer(r.out)
		r.corked, r.out = false, nil
		r.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}
