//go:build !unix

package wsconn

import (
	"errors"
	"net"
	"syscall"
)

// These systems need a buffer to wait with, so the smallest one is used.
func rawSocket(net.Conn) syscall.RawConn { return nil }

func readDirect(syscall.RawConn, *share, int) ([]byte, error) { return nil, errors.ErrUnsupported }

func readNow(syscall.RawConn, *share, int) ([]byte, error) { return nil, errors.ErrUnsupported }

func writeNow(_ syscall.RawConn, b []byte) []byte { return b }
