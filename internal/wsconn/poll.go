package wsconn

import "time"

// Poll has no effect.
func (*Conn) Poll(time.Duration, func() bool) {}
