//go:build unix

package server

import (
	"cmp"
	"errors"
	"net"
	"syscall"
)

// peek waits for a socket's first bytes, and leaves them to be read.
func peek(socket net.Conn, most int) ([]byte, error) {
	raw, err := socket.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, err
	}
	start, n := make([]byte, most), 0
	var failure error
	err = raw.Read(func(fd uintptr) (done bool) {
		for failure = syscall.EINTR; errors.Is(failure, syscall.EINTR); {
			n, _, failure = syscall.Recvfrom(int(fd), start, syscall.MSG_PEEK)
		}
		return !errors.Is(failure, syscall.EAGAIN)
	})
	return start[:max(n, 0)], cmp.Or(err, failure)
}
