//go:build unix

package server

import (
	"math"
	"syscall"
)

// openFileLimit returns how many files the process may have open. The Go runtime
// has already raised that as far as it goes.
func openFileLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
