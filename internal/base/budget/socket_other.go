//go:build !linux

package budget

import "syscall"

func tcpOutflow(syscall.Conn) (flow Flow, known bool) { return Flow{}, false }
