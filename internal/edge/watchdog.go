package edge

import (
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A Heartbeat says how a dead peer is found.
type Heartbeat struct {
	Interval time.Duration // between the beats that we send
	Timeout  time.Duration // of silence, after which the peer counts as dead
}

// The default heartbeats. eFTL's are generous because its SDKs echo a beat only
// after the application's callback has returned.
var (
	DefaultNativeHeartbeat = Heartbeat{Interval: 5 * time.Second, Timeout: 20 * time.Second}
	DefaultEFTLHeartbeat   = Heartbeat{Interval: 240 * time.Second, Timeout: 600 * time.Second}
)

const (
	// A tick that comes maxLateness late means that the server itself was held up. What
	// the peer has sent meanwhile then gets catchUpTime to be read.
	maxLateness = 100 * time.Millisecond
	catchUpTime = time.Second
)

var clockStart = time.Now()

// A watched is the peer of a watchdog.
type watched interface {
	// silence returns how long the peer has not been heard.
	silence() time.Duration
	// beat is called after the first interval, and then after each pause that it returns. It must
	// neither block nor call stop.
	beat() (pause time.Duration)
	// expire is called once, with a fault.Timeout, after silence for the time-out.
	expire(*fault.Error)
}

// A watchdog sends heartbeats and notices silence. It costs a timer, not a goroutine.
type watchdog struct {
	peer  watched
	times Heartbeat

	mu                 sync.Mutex
	timer              *time.Timer   // nil once stopped
	nextBeat, nextTick time.Duration // since clockStart, which takes a third of a time.Time
}

func (w *watchdog) start(peer watched, times Heartbeat) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, first := time.Since(clockStart), min(times.Interval, times.Timeout)
	w.peer, w.times, w.nextBeat, w.nextTick = peer, times, now+times.Interval, now+first
	w.timer = time.AfterFunc(first, w.tick)
}

// stop ends the watch. A call to expire that is under way may still finish.
func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

func (w *watchdog) tick() {
	w.mu.Lock()
	if w.timer == nil {
		w.mu.Unlock()
		return
	}
	now, left := time.Since(clockStart), w.times.Timeout-w.peer.silence()
	if now-w.nextTick > maxLateness {
		left = max(left, catchUpTime)
	}
	if left <= 0 {
		w.timer = nil
		w.mu.Unlock()
		w.peer.expire(fault.New(fault.Timeout, "nothing was heard from the client for %v", w.times.Timeout))
		return
	}
	if now >= w.nextBeat {
		w.nextBeat = now + w.peer.beat() // under mu, so that no two overlap
	}
	pause := min(left, w.nextBeat-now)
	w.nextTick = now + pause
	w.timer.Reset(pause)
	w.mu.Unlock()
}
