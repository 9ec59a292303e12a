//go:build !linux

package connloop

import (
	"errors"
	"syscall"
)

// These systems have no socketSet, so each connection keeps its goroutine.
type socketSet struct{}

func openSocketSet() (*socketSet, error) { return nil, errors.ErrUnsupported }

func (*socketSet) add(syscall.RawConn, uint64) error { return errors.ErrUnsupported }
func (*socketSet) remove(syscall.RawConn)            {}
func (*socketSet) wait() ([]uint64, error)           { return nil, errors.ErrUnsupported }
func (*socketSet) interrupt()                        {}
func (*socketSet) close()                            {}
