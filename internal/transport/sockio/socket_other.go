//go:build !linux

package sockio

import (
	"net"
	"syscall"
)

// Wrap returns conn, since only Linux has a poller of our own.
func Wrap(conn *net.TCPConn) net.Conn { return conn }

// LeaveRuntimePoller does nothing.
func LeaveRuntimePoller(syscall.RawConn) {}
