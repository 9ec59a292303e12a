//go:build !linux

package budget

import "syscall"

func sendQueue(syscall.Conn) (acknowledged int64, unsent int, known bool) { return 0, 0, false }
