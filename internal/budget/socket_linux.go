package budget

import (
	"syscall"

	"github.com/prometheus/procfs"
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

// socketMemoryIsShort reports whether the system is so short of memory for TCP that it
// may drop packets.
func socketMemoryIsShort() bool {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return false
	}
	protocols, err := proc.NetProtocols()
	return err == nil && protocols["TCP"].Pressure == 1
}
