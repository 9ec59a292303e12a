package sockio

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A socket is a TCP connection that can leave the runtime's poller: see LeaveRuntimePoller. It comes
// back by itself when a call has to wait, or a deadline is set.
type socket struct {
	mu        sync.Mutex // held during a call on fd, which never waits
	inRuntime *inRuntime // nil while the runtime does not know the socket
	fd        int32      // valid unless inRuntime or closed
	closed    bool
}

// inRuntime is a socket in the runtime's poller. The socket's mu guards the counts and flags.
type inRuntime struct {
	descriptor
	raw                         syscall.RawConn
	calls                       int // under way
	readDeadline, writeDeadline bool
}

// A descriptor is a *net.TCPConn or an *os.File.
type descriptor interface {
	io.ReadWriteCloser
	syscall.Conn
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

func newInRuntime(d descriptor) *inRuntime {
	raw, _ := d.SyscallConn() // it fails only for nil
	return &inRuntime{descriptor: d, raw: raw}
}

// Wrap returns conn in a form that LeaveRuntimePoller works on. Nothing else may use conn afterwards.
func Wrap(conn *net.TCPConn) net.Conn { return &socket{inRuntime: newInRuntime(conn)} }

// LeaveRuntimePoller takes a socket out of the runtime's poller, for a caller that is about to wait for
// it in one of its own. Otherwise each packet would wake a thread that has nothing to do.
// The socket gets another descriptor. LeaveRuntimePoller does nothing if raw does not come from Wrap,
// or the socket is in use or has a deadline.
func LeaveRuntimePoller(raw syscall.RawConn) {
	s, ok := raw.(*rawSocket)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.inRuntime
	if p == nil || p.calls > 0 || p.readDeadline || p.writeDeadline {
		return
	}
	fd := -1
	_ = p.raw.Control(func(old uintptr) { fd, _ = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) })
	if fd >= 0 {
		_ = p.Close() // the connection stays open
		s.inRuntime, s.fd = nil, int32(fd)
	}
}

// enterRuntimePoller returns the socket in the runtime's poller, or nil if it was closed outside that.
// The caller holds mu.
func (s *socket) enterRuntimePoller() *inRuntime {
	if s.inRuntime == nil && !s.closed {
		s.inRuntime = newInRuntime(os.NewFile(uintptr(s.fd), "tcp"))
	}
	return s.inRuntime
}

// call first tries attempt, if that is not nil and the socket is outside the runtime's poller.
// Unless that reports true, it runs wait.
func (s *socket) call(op string, attempt func(fd uintptr) bool, wait func(*inRuntime) error) error {
	s.mu.Lock()
	if attempt != nil && s.inRuntime == nil && !s.closed {
		done := attempt(uintptr(s.fd))
		if done {
			s.mu.Unlock()
			return nil
		}
	}
	p := s.enterRuntimePoller()
	if p == nil {
		s.mu.Unlock()
		return describe(op, net.ErrClosed)
	}
	p.calls++
	s.mu.Unlock()

	err := wait(p)

	s.mu.Lock()
	defer s.mu.Unlock()
	p.calls--
	if err != nil && s.closed {
		err = net.ErrClosed
	}
	return describe(op, err)
}

// describe makes a file's error read like package net's.
func describe(op string, err error) error {
	if _, described := errors.AsType[*net.OpError](err); described || err == nil || errors.Is(err, io.EOF) {
		return err
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	return &net.OpError{Op: op, Net: "tcp", Err: err}
}

func (s *socket) Read(b []byte) (n int, err error) {
	err = s.call("read", nil, func(p *inRuntime) error {
		n, err = p.Read(b)
		return err
	})
	return n, err
}

func (s *socket) Write(b []byte) (n int, err error) {
	err = s.call("write", nil, func(p *inRuntime) error {
		n, err = p.Write(b)
		return err
	})
	return n, err
}

func (s *socket) Close() error {
	s.mu.Lock()
	wasClosed, p := s.closed, s.inRuntime
	s.closed = true
	s.mu.Unlock()
	switch {
	case wasClosed:
		return describe("close", net.ErrClosed)
	case p != nil:
		return describe("close", p.Close())
	}
	return describe("close", unix.Close(int(s.fd)))
}

// CloseWrite is that of a *net.TCPConn.
func (s *socket) CloseWrite() (err error) {
	failure := (*rawSocket)(s).Control(func(fd uintptr) { err = unix.Shutdown(int(fd), unix.SHUT_WR) })
	return errors.Join(failure, describe("close", err))
}

func (s *socket) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

func (s *socket) SetReadDeadline(t time.Time) error {
	return s.setDeadline(t, func(p *inRuntime) error {
		p.readDeadline = !t.IsZero()
		return p.SetReadDeadline(t)
	})
}

func (s *socket) SetWriteDeadline(t time.Time) error {
	return s.setDeadline(t, func(p *inRuntime) error {
		p.writeDeadline = !t.IsZero()
		return p.SetWriteDeadline(t)
	})
}

func (s *socket) setDeadline(t time.Time, set func(*inRuntime) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return describe("set", net.ErrClosed)
	case s.inRuntime == nil && t.IsZero():
		return nil
	}
	return describe("set", set(s.enterRuntimePoller()))
}

func (s *socket) LocalAddr() net.Addr  { return s.address(net.Conn.LocalAddr, unix.Getsockname) }
func (s *socket) RemoteAddr() net.Addr { return s.address(net.Conn.RemoteAddr, unix.Getpeername) }

// address asks the system once the accepted connection, which remembers it, is gone. The
// address is zero if the system no longer knows it.
func (s *socket) address(remembered func(net.Conn) net.Addr, ask func(fd int) (unix.Sockaddr, error)) net.Addr {
	s.mu.Lock()
	p := s.inRuntime
	s.mu.Unlock()
	if p != nil {
		if accepted, ok := p.descriptor.(net.Conn); ok {
			return remembered(accepted)
		}
	}
	var answer unix.Sockaddr
	_ = (*rawSocket)(s).Control(func(fd uintptr) { answer, _ = ask(int(fd)) })
	switch a := answer.(type) {
	case *unix.SockaddrInet4:
		return &net.TCPAddr{IP: a.Addr[:], Port: a.Port}
	case *unix.SockaddrInet6:
		return &net.TCPAddr{IP: a.Addr[:], Port: a.Port}
	}
	return new(net.TCPAddr)
}

// SyscallConn implements syscall.Conn. The functions that its result is given must not use the socket.
func (s *socket) SyscallConn() (syscall.RawConn, error) { return (*rawSocket)(s), nil }

// A rawSocket is a socket as a syscall.RawConn.
type rawSocket socket

func (r *rawSocket) Control(f func(fd uintptr)) error {
	attempt := func(fd uintptr) bool {
		f(fd)
		return true
	}
	return (*socket)(r).call("raw-control", attempt, func(p *inRuntime) error { return p.raw.Control(f) })
}

func (r *rawSocket) Read(f func(fd uintptr) bool) error {
	return (*socket)(r).call("raw-read", f, func(p *inRuntime) error { return p.raw.Read(f) })
}

func (r *rawSocket) Write(f func(fd uintptr) bool) error {
	return (*socket)(r).call("raw-write", f, func(p *inRuntime) error { return p.raw.Write(f) })
}
