package edge

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

const (
	// RequestTimeout is how long a client may take to send a request. Waiting for the
	// budget does not count.
	RequestTimeout = 2 * time.Minute
	// writeTimeout is how long a client may leave writeBytes of a reply unread.
	writeTimeout = time.Minute
	writeBytes   = 64 << 10
	// mostLoanBytes keeps one body from taking all that there is for reading ahead.
	mostLoanBytes = 4 << 20
)

type (
	socketKey   struct{}
	transferKey struct{}
)

// WithSocket is an http.Server's ConnContext. It lets a Transfer see a slow client's
// progress more finely.
func WithSocket(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, socketKey{}, wsconn.Socket(conn))
}

// A Transfer is the body of one HTTP request and its reply, kept to the server's
// budget. What it takes from that is held until the handler returns.
type Transfer struct {
	http.ResponseWriter
	request  *http.Request
	budget   *budget.Budget
	timed    bool
	deadline time.Time // for the body

	readAhead, unread budget.Loan
	input, output     *budget.Grant

	read, written    atomic.Int64
	reading, writing atomic.Bool

	mu      sync.Mutex // orders changes of deadline
	evicted *fault.Error
	over    bool
}

// Metered gives each of next's requests a Transfer.
func Metered(b *budget.Budget, logger *slog.Logger, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t := &Transfer{ResponseWriter: w, budget: b, deadline: time.Now().Add(RequestTimeout)}
		t.request = r.WithContext(context.WithValue(r.Context(), transferKey{}, t))
		defer t.end(logger)
		next.ServeHTTP(t, t.request)
	})
}

// TransferOf returns the Transfer of a request that came through Metered.
func TransferOf(r *http.Request) *Transfer { return r.Context().Value(transferKey{}).(*Transfer) }

func (t *Transfer) end(logger *slog.Logger) {
	t.mu.Lock()
	t.over = true
	t.mu.Unlock()
	if cause := t.eviction(); cause != nil {
		logger.Info("request ended", "address", t.request.RemoteAddr, "cause", cause.Error())
	}
	t.readAhead.Resize(&t.budget.ReadAhead, 0)
	t.unread.Resize(&t.budget.Unread, 0)
	t.input.Release()
	t.output.Release()
}

// Budget returns the server's budget.
func (t *Transfer) Budget() *budget.Budget { return t.budget }

// ReadBody returns the request's body, which may have most bytes. It waits while the
// budget has no room for it, and for the extra memory that handling it takes: as much
// again, up to mostExtra. It may be called once.
func (t *Transfer) ReadBody(most, mostExtra int) ([]byte, *fault.Error) {
	tooBig := func() *fault.Error { return fault.New(fault.Limit, "the request's body may have %d bytes", most) }
	if t.request.ContentLength > int64(most) {
		return nil, tooBig()
	}
	whole := most + 1 // one more than can come, so that the end is seen
	if t.request.ContentLength >= 0 {
		whole = int(t.request.ContentLength) + 1
	}
	in := http.MaxBytesReader(t.ResponseWriter, t.request.Body, int64(most))
	// What a header claims earns no memory before some of the bytes have arrived.
	body, err := t.fill(in, make([]byte, 0, min(whole, budget.Allowance)))
	withExtra := func(size int) int { return size + min(size, mostExtra) }
	for err == nil && cap(body) < whole {
		size := budget.NextBuffer(len(body), whole)
		if t.input != nil || withExtra(size) > mostLoanBytes || !t.readAhead.Resize(&t.budget.ReadAhead, withExtra(size)) {
			if refusal := t.useGrant(size, withExtra(whole)); refusal != nil {
				return nil, refusal
			}
		}
		body, err = t.fill(in, append(make([]byte, 0, size), body...))
	}
	_, overLimit := errors.AsType[*http.MaxBytesError](err)
	switch cause := t.eviction(); {
	case cause != nil:
		return nil, cause
	case overLimit:
		return nil, tooBig()
	case !errors.Is(err, io.EOF):
		return nil, fault.New(fault.BadRequest, "cannot read the request's body: %v", err)
	case t.input != nil:
		return body, t.useGrant(t.input.Bytes(), t.input.Bytes())
	}
	return body, nil
}

// fill reads until buf is full, or there is an error.
func (t *Transfer) fill(in io.Reader, buf []byte) ([]byte, error) {
	t.reading.Store(true)
	defer t.reading.Store(false)
	for len(buf) < cap(buf) {
		n, err := in.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		t.read.Add(int64(n))
		if err != nil {
			return buf, err
		}
	}
	return buf, nil
}

// useGrant returns once a grant of the whole size covers so many bytes.
func (t *Transfer) useGrant(bytes, whole int) *fault.Error {
	ctx, began := t.request.Context(), time.Now()
	var err error
	if t.input == nil {
		t.input, err = t.budget.Input(ctx, whole, upload{t})
	}
	if err != nil || t.input.Use(ctx, bytes) != nil {
		return fault.New(fault.Unavailable, "the request ended while it waited for memory")
	}
	t.readAhead.Resize(&t.budget.ReadAhead, 0)
	t.deadline = t.deadline.Add(time.Since(began))
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.evicted == nil && bytes < whole {
		_ = t.controller().SetReadDeadline(t.deadline) // it fails only on a closed socket
	}
	return nil
}

// ReserveReply waits for the memory to build and write a large reply. It may be called once.
func (t *Transfer) ReserveReply(bytes int) (err error) {
	if !t.unread.Resize(&t.budget.Unread, bytes) {
		t.output, err = t.budget.Output(t.request.Context(), bytes, t)
	}
	return err
}

// LimitWrites makes the reply fail if the client stops reading it.
func (t *Transfer) LimitWrites() { t.timed = true }

func (t *Transfer) controller() *http.ResponseController {
	return http.NewResponseController(t.ResponseWriter)
}

// Unwrap is for http.ResponseController.
func (t *Transfer) Unwrap() http.ResponseWriter { return t.ResponseWriter }

func (t *Transfer) Write(p []byte) (written int, err error) {
	defer t.writing.Store(false)
	for part := range slices.Chunk(p, writeBytes) {
		t.beginWrite()
		n, err := t.ResponseWriter.Write(part)
		written += n
		t.written.Add(int64(n))
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// FlushError is for http.ResponseController.
func (t *Transfer) FlushError() error {
	defer t.writing.Store(false)
	t.beginWrite()
	return t.controller().Flush()
}

func (t *Transfer) beginWrite() {
	t.writing.Store(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timed && t.evicted == nil {
		_ = t.controller().SetWriteDeadline(time.Now().Add(writeTimeout)) // the write reports a closed socket
	}
}

// Flow implements budget.Peer, for the reply.
func (t *Transfer) Flow() budget.Flow {
	socket, _ := t.request.Context().Value(socketKey{}).(net.Conn)
	return budget.Outflow(socket, t.written.Load(), t.writing.Load())
}

// Evict implements budget.Peer. Reading fails at once, and writing after a second, in
// which the client can be told why.
func (t *Transfer) Evict(cause *fault.Error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.evicted == nil && !t.over {
		t.evicted = cause
		_ = t.controller().SetReadDeadline(time.Unix(1, 0)) // these fail only on a closed socket
		_ = t.controller().SetWriteDeadline(time.Now().Add(time.Second))
	}
}

func (t *Transfer) eviction() *fault.Error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.evicted
}

// upload is a Transfer as the holder of a grant for its body. That lasts until the
// reply is written, so the client can keep it waiting in either direction.
type upload struct{ *Transfer }

func (u upload) Flow() budget.Flow {
	return budget.Flow{Bytes: u.read.Load() + u.written.Load(), Blocked: u.reading.Load() || u.writing.Load()}
}
