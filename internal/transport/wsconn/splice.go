package wsconn

import (
	"sync"
	"time"
)

const (
	// A spliced direction waits with a small buffer, and takes the larger one while
	// input keeps filling it.
	spliceIdleBytes, spliceBusyBytes = 2 << 10, 32 << 10
	// spliceWriteTimeout is how long a spliced client may read nothing. The server
	// will have given it up by then, but cannot say so past the frames that wait.
	spliceWriteTimeout = 15 * time.Minute
)

// Splice passes bytes between a client and a server until either is gone, and closes
// both. Neither may have been read from. No message is ever held whole, so the
// limits, pings and time-outs are the server's.
//
// If the server goes without a close frame, the client gets one with status and
// reason. In the middle of a frame, where none can be sent, its socket is closed.
// Both or neither must be bare.
func Splice(client, server *Conn, status Status, reason string) {
	var upstream sync.WaitGroup
	upstream.Go(func() {
		client.eachInput(func(input []byte) bool {
			_ = server.write(input) // reading on keeps a reset from destroying its last frames
			return true
		})
		closeWrite(server.underTLS())
	})
	if passedClose := passFrames(server, client); passedClose {
		client.closeWrite()
		client.SetReadDeadline(time.Now().Add(closeGrace))
		server.SetWriteDeadline(time.Now().Add(closeGrace))
		upstream.Wait()
		client.Abort()
	} else {
		client.Close(status, reason)
	}
	server.Abort()
	upstream.Wait()
}

// passFrames copies from's input to the other connection, and reports whether that
// included a close frame. It holds to.writeMu from a frame's first byte to its last,
// so that a Close cannot put its own frame inside.
func passFrames(from, to *Conn) (passedClose bool) {
	var frames frameTracker
	locked := false
	from.eachInput(func(input []byte) bool {
		to.SetWriteDeadline(time.Now().Add(spliceWriteTimeout))
		if !locked {
			to.writeMu.Lock()
			locked = true
		}
		if to.closing.Load() || to.writeLocked(input) != nil {
			return false
		}
		if !to.bare {
			frames.advance(input)
		}
		if frames.atBoundary() {
			to.writeMu.Unlock()
			locked = false
		}
		return true
	})
	if !locked {
		to.writeMu.Lock()
	}
	defer to.writeMu.Unlock()
	if frames.sawClose || !frames.atBoundary() {
		to.writeErr = ErrClosed
	}
	return frames.sawClose
}

// eachInput passes on bytes as they arrive, until there are no more or use returns false.
func (c *Conn) eachInput(use func([]byte) bool) {
	if early := c.in.buf[c.in.next:]; len(early) > 0 && !use(early) {
		return
	}
	for size := spliceIdleBytes; ; {
		buf := getBuffer(size)[:size]
		n, err := c.readUnlessClosing(buf)
		more := (n == 0 || use(buf[:n])) && err == nil
		putBuffer(buf)
		if !more {
			return
		}
		size = spliceIdleBytes
		if n >= spliceIdleBytes {
			size = spliceBusyBytes
		}
	}
}

func (c *Conn) readUnlessClosing(buf []byte) (int, error) {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	if c.closing.Load() {
		return 0, ErrClosed
	}
	return c.transport.Read(buf)
}

func closeWrite(conn interface{ Close() error }) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // it fails only if the peer is gone
	}
}
