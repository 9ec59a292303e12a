//go:build linux

package main

import (
	"cmp"
	"errors"
	"io"
	"net"
	"syscall"

	"github.com/callsign-mq/callsign/internal/transport/sockio"
)

// A leanConn makes its system calls as Callsign's Go client does. That leaves more of the
// cores to the server, whichever it is.
type leanConn struct {
	net.Conn
	raw syscall.RawConn
}

func dialLean(address string) net.Conn {
	conn := must(net.Dial("tcp", address))
	return leanConn{conn, must(conn.(*net.TCPConn).SyscallConn())}
}

func (c leanConn) Read(p []byte) (n int, err error) {
	waitErr := c.raw.Read(func(fd uintptr) bool {
		n, err = sockio.Read(fd, p)
		return !errors.Is(err, syscall.EAGAIN)
	})
	if n <= 0 {
		return 0, cmp.Or(waitErr, err, io.EOF)
	}
	return n, nil
}

// Write leaves errors, and what the socket does not take at once, to package net.
func (c leanConn) Write(p []byte) (n int, err error) {
	_ = c.raw.Write(func(fd uintptr) bool {
		n, _ = sockio.Write(fd, p)
		return true
	})
	if n == len(p) {
		return n, nil
	}
	n = max(n, 0)
	rest, err := c.Conn.Write(p[n:])
	return n + rest, err
}
