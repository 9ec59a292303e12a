package budget

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// tcpOutflow returns the Flow of a TCP socket's output.
func tcpOutflow(socket syscall.Conn) (flow Flow, known bool) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return flow, false
	}
	_ = raw.Control(func(fd uintptr) { // it fails only on a closed socket
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil || info.Bytes_acked == 0 { // not every kernel counts them
			return
		}
		flow.Bytes, known = int64(info.Bytes_acked), true
		if info.State != unix.BPF_TCP_CLOSE { // after a reset, nothing is left to wait for
			flow.Unsent = int(info.Notsent_bytes)
			flow.Blocked = flow.Unsent > 0 || info.Unacked > 0
			flow.NoRoom = flow.Unsent > 0 && info.Unacked == 0
		}
	})
	return flow, known
}
