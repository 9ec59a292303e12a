//go:build !race

package sockio

import (
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An ordinary system call wakes the runtime's monitor thread, which then looks every
// 20 µs whether the call has blocked. A program that waits for each answer pays for that
// again with each message. A short call on a non-blocking socket needs no such watching,
// so it is made raw.
//
// But the monitor also preempts goroutines, and sleeps until a system call or the next
// timer. So calls are raw only while a timer is pending that ends its sleep in time.
const (
	// maxRawBytes bounds how long a raw call keeps its processor.
	maxRawBytes = 16 << 10
	// rawPeriod is the runtime's own time slice.
	rawPeriod = 10 * time.Millisecond
)

// rawPeriods counts the pending timers.
var rawPeriods atomic.Int32

// beginRawPeriod follows an ordinary call, which has woken the monitor.
func beginRawPeriod() {
	time.AfterFunc(rawPeriod, func() { rawPeriods.Add(-1) })
	rawPeriods.Add(1)
}

// Read is syscall.Read for a non-blocking socket.
func Read(fd uintptr, p []byte) (int, error) { return transfer(unix.SYS_RECVFROM, fd, p, 0) }

// Write is syscall.Write for a non-blocking socket.
func Write(fd uintptr, p []byte) (int, error) {
	return transfer(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL)
}

// transfer uses the calls for sockets, which skip the checks that files need.
func transfer(call, fd uintptr, p []byte, flags uintptr) (int, error) {
	var n uintptr
	var errno syscall.Errno
	data, small := unsafe.Pointer(unsafe.SliceData(p)), len(p) <= maxRawBytes
	if small && rawPeriods.Load() > 0 {
		n, _, errno = syscall.RawSyscall6(call, fd, uintptr(data), uintptr(len(p)), flags, 0, 0)
	} else {
		n, _, errno = syscall.Syscall6(call, fd, uintptr(data), uintptr(len(p)), flags, 0, 0)
		if small {
			beginRawPeriod()
		}
	}
	if errno != 0 {
		return -1, errno
	}
	return int(n), nil
}
