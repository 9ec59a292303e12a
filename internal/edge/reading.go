package edge

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// WatchSession sends a client heartbeats, and ends its session once it has been silent for
// the time-out. It also ends one that has stopped reading its answers. Silence would not show
// that: such a client may go on sending heartbeats, and its input is not read while its
// answers wait. With a nil heartbeat, only the client sends any.
func WatchSession(conn *wsconn.Conn, session *broker.Session, times Heartbeat, kind wsconn.Kind, heartbeat []byte) *Watchdog {
	if heartbeat != nil {
		conn.ExpectBeats(times.Interval)
	}
	w := &watchedSession{conn: conn, session: session, kind: kind, heartbeat: heartbeat}
	w.start(w, times)
	return &w.Watchdog
}

type watchedSession struct {
	Watchdog
	conn      *wsconn.Conn
	session   *broker.Session
	heartbeat []byte
	kind      wsconn.Kind
	stall     *budget.Stall // nil but while answers wait
}

func (w *watchedSession) silence() time.Duration    { return w.conn.Silence() }
func (w *watchedSession) expire(cause *fault.Error) { w.session.Close(cause) }

func (w *watchedSession) beat() {
	if w.heartbeat != nil {
		w.conn.Beat(w.kind, w.heartbeat)
	}
	if w.conn.Reading() && !w.session.OwesAnswers() {
		w.stall = nil
		return
	}
	if w.stall == nil {
		w.stall = &budget.Stall{Every: 2 * w.times.Interval}
	}
	if w.stall.Observe(w.conn.Outflow()) >= w.times.Timeout {
		w.session.Evict(fault.New(fault.Timeout, "the client has read none of its answers for %v", w.times.Timeout))
	}
}
