//go:build !unix

package wsconn

import (
	"errors"
	"net"
)

// These systems need a buffer to wait with, so the smallest one is used.
type directReader struct{}

func newDirectReader(net.Conn, *share) *directReader { return nil }

func (*directReader) read(int) ([]byte, error) { return nil, errors.ErrUnsupported }
