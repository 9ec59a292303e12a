//go:build !linux

package cluster

import "net"

func limitUnsent(*net.TCPConn) {}
