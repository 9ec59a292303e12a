package cluster

import (
	"net"

	"golang.org/x/sys/unix"
)

// limitUnsent keeps what the peer has no room for out of the kernel, without limiting
// what is on the wire. A thousand links with megabytes each would put the whole machine
// under TCP memory pressure, in which the routes lose packets too.
func limitUnsent(socket *net.TCPConn) {
	const unsentBytes = 64 << 10
	if raw, err := socket.SyscallConn(); err == nil {
		// The link works without it.
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
		})
	}
}
