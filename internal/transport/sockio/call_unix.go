//go:build unix && (!linux || race)

package sockio

import "syscall"

// The race detector learns from these calls that a read follows the peer's write.

// Read is syscall.Read for a non-blocking socket.
func Read(fd uintptr, p []byte) (int, error) { return syscall.Read(int(fd), p) }

// Write is syscall.Write for a non-blocking socket.
func Write(fd uintptr, p []byte) (int, error) { return syscall.Write(int(fd), p) }
