package edge

import (
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/transport/connloop"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// WebSocketInput is a WebSocket, or a bare connection, as a connloop.Input. A frame's kind is its wsconn.Kind.
type WebSocketInput struct{ *wsconn.Conn }

// Read implements connloop.Input.
func (in WebSocketInput) Read() (connloop.Frame, error) {
	kind, payload, err := in.Conn.Read()
	return connloop.Frame{Kind: byte(kind), Payload: payload}, err
}

// Poll implements connloop.Input.
func (in WebSocketInput) Poll(beforeWait func()) (connloop.Frame, bool, error) {
	kind, payload, ok, err := in.Conn.Poll(beforeWait)
	return connloop.Frame{Kind: byte(kind), Payload: payload}, ok, err
}

// A Session is a broker's session as a connloop.Handler uses it. Its Do and Commit
// never make the loop wait.
type Session struct {
	*broker.Session
	conn  *connloop.Conn
	watch watchedSession
}

// Open makes s the session of conn's handler.
func (s *Session) Open(session *broker.Session, conn *connloop.Conn) {
	s.Session, s.conn = session, conn
}

// IsOpen reports whether Open has been called.
func (s *Session) IsOpen() bool { return s.Session != nil }

// LeaveLoop lets the handler wait: see connloop.Conn.Detach.
func (s *Session) LeaveLoop() { s.conn.Detach() }

// Do hands the channel a command. If that has to wait, it first leaves the loop.
func (s *Session) Do(cmd channel.Command) {
	if s.conn.OnLoop() {
		s.DoWithNotice(cmd, s.conn.Detach)
	} else {
		s.Session.Do(cmd)
	}
}

// Commit starts the commands so far on their way. On the loop, all connections of a
// round share one commit.
func (s *Session) Commit() {
	if !s.conn.OnLoop() {
		s.Session.Commit()
	} else if commit, deferred := s.DeferCommit(); deferred {
		s.conn.AfterRound(commit)
	}
}
