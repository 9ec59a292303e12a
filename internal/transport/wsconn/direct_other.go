//go:build !unix

package wsconn

import (
	"errors"
	"net"
	"syscall"
)

// These systems need a buffer to wait with, so the smallest one is used.
type directReader struct{ raw syscall.RawConn }

func newDirectReader(net.Conn, *share) *directReader { return nil }

func (*directReader) read(int) ([]byte, error) { return nil, errors.ErrUnsupported }

func (*directReader) readNow(int) ([]byte, error) { return nil, errors.ErrUnsupported }

type directWriter struct{}

func newDirectWriter(*directReader) *directWriter { return nil }

func (*directWriter) writeNow(b []byte) []byte { return b }
