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

// A Peer reports how long it has been silent. A *wsconn.Conn is one.
type Peer interface{ Silence() time.Duration }

// A Watchdog sends heartbeats and notices silence. It costs a timer, not a goroutine.
type Watchdog struct {
	peer   Peer
	times  Heartbeat
	beat   func()
	expire func(*fault.Error)

	mu       sync.Mutex
	timer    *time.Timer // nil once stopped
	nextBeat time.Time
}

// Watch calls beat at every interval, until the peer has been silent for the
// time-out. Then it calls expire, once, with a fault.Timeout. Beat must neither
// block (use Conn.Beat) nor call Stop. Expire is typically Session.Close.
func Watch(peer Peer, times Heartbeat, beat func(), expire func(*fault.Error)) *Watchdog {
	w := &Watchdog{peer: peer, times: times, beat: beat, expire: expire, nextBeat: time.Now().Add(times.Interval)}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(min(times.Interval, times.Timeout), w.tick)
	return w
}

// Stop ends the watch. A call to expire that is under way may still finish.
func (w *Watchdog) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

func (w *Watchdog) tick() {
	w.mu.Lock()
	if w.timer == nil {
		w.mu.Unlock()
		return
	}
	left := w.times.Timeout - w.peer.Silence()
	if left <= 0 {
		w.timer = nil
		w.mu.Unlock()
		w.expire(fault.New(fault.Timeout, "nothing was heard from the client for %v", w.times.Timeout))
		return
	}
	now := time.Now()
	if !now.Before(w.nextBeat) {
		w.beat() // under mu, so that no two overlap
		w.nextBeat = now.Add(w.times.Interval)
	}
	w.timer.Reset(min(left, w.nextBeat.Sub(now)))
	w.mu.Unlock()
}
