//go:build !linux

package wsconn

import "time"

// Poll has an effect only on Linux.
func (*Conn) Poll(time.Duration, func() bool) {}

type poller struct{}

func (poller) begin()             {}
func (poller) retry(uintptr) bool { return false }
func (poller) end(int)            {}
