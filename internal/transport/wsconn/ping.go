package wsconn

import (
	"time"

	"github.com/gobwas/ws"
)

// A pinger checks twice in each limit whether anything was written.
type pinger struct {
	timer *time.Timer
	limit time.Duration
}

// KeepAlive sends pings until the connection closes, so that no more than limit passes
// without a write, because proxies close silent connections. It costs a timer, not a
// goroutine. With a limit of zero it does nothing.
func (c *Conn) KeepAlive(limit time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if limit > 0 && !c.bare && !c.closing.Load() {
		c.pinger = &pinger{time.AfterFunc(limit/2, c.checkIdle), limit}
	}
}

// ExpectBeats says that Beat will be called at this interval from now on, which may leave
// KeepAlive nothing to do.
func (c *Conn) ExpectBeats(interval time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pinger != nil && interval <= c.pinger.limit/2 {
		c.stopPings()
	}
}

// stopPings needs mu.
func (c *Conn) stopPings() {
	if c.pinger != nil {
		c.pinger.timer.Stop()
		c.pinger = nil
	}
}

func (c *Conn) checkIdle() {
	c.pingIfIdle()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pinger != nil {
		c.pinger.timer.Reset(c.pinger.limit / 2)
	}
}

// pingIfIdle sends a ping unless something was written since the last call.
func (c *Conn) pingIfIdle() {
	if !c.writeMu.TryLock() {
		return // a write is in progress
	}
	defer c.writeMu.Unlock()
	if c.wrote || c.closing.Load() {
		c.wrote = false
		return
	}
	_ = c.writeLocked(appendFrame(nil, c.side, ws.OpPing)) // the next Read or Flush reports a broken socket
}
