package edge

import (
	"time"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// A Beat is a protocol's heartbeat message.
type Beat struct {
	Kind    wsconn.Kind
	Payload []byte
	// Echoed says that the client beats only in answer, so no other message can stand in.
	Echoed bool
}

// Watch sends a client heartbeats, and ends its session once it has been silent for
// the time-out. It also ends one that has stopped reading its answers. Silence would not show
// that: such a client may go on sending heartbeats, and its input is not read while its
// answers wait. With a nil beat, only the client sends any.
func (s *Session) Watch(conn *wsconn.Conn, times Heartbeat, beat *Beat) {
	if beat != nil {
		conn.ExpectBeats(times.Interval)
	}
	w := &s.watch
	w.conn, w.session, w.message = conn, s.Session, beat
	w.start(w, times)
}

// EndWatch undoes Watch, if that has been called.
func (s *Session) EndWatch() { s.watch.stop() }

type watchedSession struct {
	watchdog
	conn    *wsconn.Conn
	session *broker.Session
	message *Beat
	stall   *budget.Stall // nil but while answers wait
}

func (w *watchedSession) silence() time.Duration    { return w.conn.Silence() }
func (w *watchedSession) expire(cause *fault.Error) { w.session.Close(cause) }

func (w *watchedSession) beat() (pause time.Duration) {
	pause = w.times.Interval
	switch m := w.message; {
	case m == nil:
	case m.Echoed:
		w.conn.Beat(m.Kind, m.Payload)
	default:
		pause = w.conn.BeatIfQuiet(m.Kind, m.Payload, w.times.Interval)
	}
	w.checkReading()
	return pause
}

func (w *watchedSession) checkReading() {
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
