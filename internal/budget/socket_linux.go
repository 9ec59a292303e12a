package budget

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// sendQueue returns how many bytes a TCP socket's peer has acknowledged, and how many
// have not been sent yet.
func sendQueue(socket syscall.Conn) (acknowledged int64, unsent int, known bool) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, 0, false
	}
	_ = raw.Control(func(fd uintptr) { // it fails only on a closed socket
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err == nil && info.Bytes_acked > 0 { // not every kernel counts them
			acknowledged, known = int64(info.Bytes_acked), true
			if info.State != unix.BPF_TCP_CLOSE { // after a reset, nothing is left to wait for
				unsent = int(info.Notsent_bytes)
			}
		}
	})
	return acknowledged, unsent, known
}
