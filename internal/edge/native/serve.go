// Package native is the server's edge for its own protocol. It turns frames into
// the channel's commands and events into frames, and decides nothing else.
package native

import (
	"errors"
	"os"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/transport/connloop"
	"github.com/callsign-mq/callsign/internal/transport/wire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

var heartbeat = edge.Beat{Kind: wsconn.Binary, Payload: wire.Append(nil, &wire.Heartbeat{})}

// A connection handles the frames of one client.
type connection struct {
	socket  *wsconn.Conn
	logon   *pendingLogon // nil once there is a session
	session edge.Session
	out     sink
	users   edge.Users
	lastSub uint32
}

// A pendingLogon is what a connection needs only until it has a session.
type pendingLogon struct {
	edge.Env
	conn     *connloop.Conn
	implicit bool         // the channel allows an implicit logon
	refusal  *fault.Error // of the credentials for that
}

// NewHandler returns a handler that speaks the native protocol on socket.
func NewHandler(socket *wsconn.Conn, env edge.Env) connloop.Handler {
	return &connection{socket: socket, users: env.Users, logon: &pendingLogon{Env: env}, out: newSink(socket, env.Native)}
}

// Open implements connloop.Handler.
func (c *connection) Open(conn *connloop.Conn) {
	l := c.logon
	l.conn = conn
	c.socket.SetReadDeadline(time.Now().Add(l.LogonTimeout))
	c.socket.SetReadLimit(wire.MaxLogonBytes)
	l.implicit = l.Broker.ImplicitLogon(l.Channel)
	if !l.implicit {
		return
	}
	// Only a client that has proved itself may start with a large frame.
	_, l.refusal = l.Authenticate(l.Authorization.User, l.Authorization.Password)
	if l.refusal == nil {
		c.socket.SetReadLimit(wire.MaxFrameBytes)
	}
}

// Frame implements connloop.Handler.
func (c *connection) Frame(f connloop.Frame) error {
	frame := f.Payload
	if wsconn.Kind(f.Kind) != wsconn.Binary || len(frame) == 0 {
		return fault.New(fault.Protocol, "%s carries only binary messages, and no empty ones", wire.Subprotocol)
	}
	if c.session.IsOpen() || wire.TypeOf(frame) == wire.TypeHeartbeat {
		return c.handle(frame)
	}
	session, refusal := c.logOn(frame)
	if refusal != nil {
		return refusal
	}
	c.socket.SetReadDeadline(time.Time{})
	c.socket.SetReadLimit(wire.MaxFrameBytes)
	c.session.Open(session, c.logon.conn)
	c.session.Watch(c.socket, c.logon.Native, &heartbeat)
	c.logon = nil
	if wire.TypeOf(frame) == wire.TypeLogon {
		return nil
	}
	return c.handle(frame)
}

// Drained implements connloop.Handler. Whatever arrived together shares one sync.
func (c *connection) Drained() {
	if c.session.IsOpen() {
		c.session.Commit()
	}
}

// Closed implements connloop.Handler.
func (c *connection) Closed(err error) {
	cause := edge.Cause(err)
	if l := c.logon; l != nil {
		if errors.Is(err, os.ErrDeadlineExceeded) {
			cause = fault.New(fault.Timeout, "no logon within %v", l.LogonTimeout)
		}
		l.LogRefusal(Protocol, cause)
		c.out.hangUp(cause)
		return
	}
	c.socket.EndReading()
	c.session.Commit()
	c.session.Close(cause)
	c.session.EndWatch()
}

// logOn opens the session at the first frame, which is a Logon or causes an implicit one.
func (c *connection) logOn(first []byte) (*broker.Session, *fault.Error) {
	l := c.logon
	switch {
	case wire.TypeOf(first) == wire.TypeLogon:
		return c.explicitLogon(first)
	case wire.TypeOf(first) == wire.TypeGoodbye:
		return nil, saidGoodbye()
	case l.refusal != nil && l.refusal.Code.Retryable():
		return nil, l.refusal
	case l.refusal != nil || !l.implicit:
		// One answer for both, so that a stranger learns nothing of the channel.
		return nil, fault.New(fault.Protocol, "got %s before Logon; log on first, or use a channel "+
			"with implicit_logon and valid credentials in the upgrade request", wire.TypeOf(first))
	}
	return l.Logon(l.Authorization, channel.Logon{Protocol: Protocol, RunID: channel.NewRunID()}, &c.out)
}

func (c *connection) explicitLogon(frame []byte) (*broker.Session, *fault.Error) {
	var f wire.Logon
	if err := new(wire.Codec).Decode(frame, &f); err != nil {
		return nil, edge.Cause(err)
	}
	if f.Version != wire.Version {
		return nil, fault.New(fault.Protocol, "the client speaks version %d, and this server version %d", f.Version, wire.Version)
	}
	logon := channel.Logon{
		Name: f.Name, Protocol: Protocol, RunID: channel.RunID(f.Token), Resume: f.Resume, Outbox: f.Outbox,
	}
	if f.Envelopes {
		logon.Protocol.Envelopes, c.out.chunkFrame = true, wire.TypeWholeMessages
	}
	credentials := c.logon.Authorization
	if f.User != "" || f.Password != "" {
		credentials = edge.Credentials{User: f.User, Password: f.Password}
	}
	return c.logon.Logon(credentials, logon, &c.out)
}

func saidGoodbye() *fault.Error { return fault.New(fault.Closed, "the client said goodbye") }
