// Package connloop runs the protocols' handlers. It knows no framing and no protocol.
//
// Where the system allows, a connection that waits for input has no goroutine. One
// loop waits for many sockets, and in each round gives those that are readable a turn.
//
// The loop never waits for a client. Code that is about to wait calls Conn.Detach, which
// moves the loop to a new goroutine and leaves the current one to the connection. So a
// handler is plain blocking code, the same on and off the loop. Between rounds the loop
// may wait briefly for a Job.
package connloop

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// detachedTime is how long a connection keeps its goroutine after Detach. One that
// had to wait, or sent much, is likely to do so again soon.
const detachedTime = 100 * time.Millisecond

// A Frame is one unit of a protocol. Its payload is valid until the next is read.
type Frame struct {
	Kind    byte // as the framing defines it
	Payload []byte
}

// An Input cuts a connection's bytes into frames.
type Input interface {
	// Read waits for the next frame.
	Read() (Frame, error)
	// Poll is Read that reports false, and holds no input, rather than wait for a frame
	// to begin. It also does so between two reads from the socket, so that others get a
	// turn. It calls beforeWait before any other wait, and before it returns much input.
	// While a read deadline is set, it waits like Read.
	Poll(beforeWait func()) (frame Frame, ok bool, err error)
	// Buffered reports whether another whole frame has been read from the socket.
	Buffered() bool
	// SetReadDeadline makes Read and Poll fail from t on, with os.ErrDeadlineExceeded
	// and without losing input.
	SetReadDeadline(t time.Time)
	// Watch returns the socket, or nil if its being readable does not tell whether there
	// is input. From then on, ended is called when our side ends the input.
	Watch(ended func()) syscall.RawConn
}

// A Handler speaks a protocol on one connection. Its methods are called one at a time.
type Handler interface {
	// Open comes first, and may block. A read deadline that it sets keeps the connection
	// off the loop until the handler clears it. The handler must set no later one.
	Open(*Conn)
	// Frame handles a frame. An error ends the connection.
	Frame(Frame) error
	// Drained follows the last of the frames that arrived together.
	Drained()
	// Closed comes last, with the error of the input or of Frame. It may block.
	Closed(error)
}

// A Conn is a handler's place on the loop. Only that handler's calls may use it.
type Conn struct {
	input   Input
	handler Handler
	done    func()
	detach  func() // Detach, made once so that a turn allocates nothing

	poller   *poller // nil if the connection keeps its goroutine
	socket   syscall.RawConn
	id       uint64
	onLoop   bool // the loop's goroutine is serving it
	detached bool // the read deadline is the one that Detach has set

	// The poller's mu guards these.
	idle  bool // no goroutine is serving it
	ended bool // it must not become idle again
}

// OnLoop reports whether the caller is on the loop, and so must not wait.
func (c *Conn) OnLoop() bool { return c.onLoop }

// Detach lets the caller wait, by having another goroutine go on with the loop.
// Off the loop it does nothing.
func (c *Conn) Detach() {
	if !c.onLoop {
		return
	}
	c.onLoop, c.detached = false, true
	c.poller.remove(c)
	c.poller.start()
	c.input.SetReadDeadline(time.Now().Add(detachedTime))
}

// AfterRound has the loop do a job once all connections that were readable have had their
// turn. The caller must be on the loop.
func (c *Conn) AfterRound(job Job) {
	p := c.poller
	if n := len(p.jobs); n == 0 || p.jobs[n-1] != job {
		p.jobs = append(p.jobs, job)
	}
}

// serve handles frames until the connection is idle or over. It reports whether the
// calling goroutine is still the loop's.
func (c *Conn) serve() (onLoop bool) {
	for mayIdle := c.poller != nil; ; {
		frame, ok, err := c.next(mayIdle)
		switch {
		case c.detached && errors.Is(err, os.ErrDeadlineExceeded):
			c.detached = false
			c.input.SetReadDeadline(time.Time{})
			continue
		case err != nil:
		case ok:
			err = c.handle(frame)
		default:
			onLoop = c.onLoop
			if c.poller.makeIdle(c) {
				return onLoop
			}
			c.Detach()
			mayIdle = false
		}
		if err != nil {
			c.close(err)
			return false
		}
	}
}

func (c *Conn) next(mayIdle bool) (frame Frame, ok bool, err error) {
	if mayIdle {
		return c.input.Poll(c.detach)
	}
	frame, err = c.input.Read()
	return frame, err == nil, err
}

func (c *Conn) handle(frame Frame) error {
	err := c.handler.Frame(frame)
	if err == nil && !c.input.Buffered() {
		c.handler.Drained()
	}
	return err
}

func (c *Conn) close(err error) {
	c.Detach()
	c.handler.Closed(err)
	c.done()
}
