// Package native is the server's edge for its own protocol. It turns frames into
// the channel's commands and events into frames, and decides nothing else.
package native

import (
	"errors"
	"os"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/wire"
	"github.com/callsign-mq/callsign/internal/wsconn"
)

var heartbeat = wire.Append(nil, &wire.Heartbeat{})

// A connection is the reading half of one client. It belongs to the goroutine
// that called Serve, which is the only one that an idle client has.
type connection struct {
	socket  *wsconn.Conn
	session *broker.Session
	lastSub uint32

	// The frames that come in numbers are decoded in place.
	codec   wire.Codec
	publish wire.Publish
	ack     wire.Ack
}

// Serve speaks the native protocol on socket, and returns once it is closed.
func Serve(socket *wsconn.Conn, env edge.Env) {
	defer socket.Wait()
	c := &connection{socket: socket}
	out := newSink(socket, env.Native)
	first, refusal := c.logOn(&env, out)
	if refusal != nil {
		env.LogRefusal(Protocol, refusal)
		out.hangUp(refusal)
		return
	}
	socket.SetReadDeadline(time.Time{})
	socket.SetReadLimit(wire.MaxFrameBytes)
	watchdog := edge.WatchSession(socket, c.session, env.Native, wsconn.Binary, heartbeat)
	defer watchdog.Stop()

	cause := c.run(first)
	socket.EndReading()
	c.session.Commit()
	c.session.Close(cause)
}

// logOn opens the session. After an implicit logon it returns the frame that
// caused it, which is still to be handled.
func (c *connection) logOn(env *edge.Env, out *sink) (first []byte, refusal *fault.Error) {
	c.socket.SetReadDeadline(time.Now().Add(env.LogonTimeout))
	c.socket.SetReadLimit(wire.MaxLogonBytes)
	implicit := env.Broker.ImplicitLogon(env.Channel)
	if implicit {
		// Only a client that has proved itself may start with a large frame.
		if _, refusal = env.Authenticate(env.Basic.User, env.Basic.Password); refusal == nil {
			c.socket.SetReadLimit(wire.MaxFrameBytes)
		}
	}
	for first == nil || wire.TypeOf(first) == wire.TypeHeartbeat {
		var err error
		if first, err = c.read(); errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, fault.New(fault.Timeout, "no logon within %v", env.LogonTimeout)
		} else if err != nil {
			return nil, edge.Cause(err)
		}
	}
	switch {
	case wire.TypeOf(first) == wire.TypeLogon:
		return nil, c.explicitLogon(env, first, out)
	case wire.TypeOf(first) == wire.TypeGoodbye:
		return nil, saidGoodbye()
	case refusal != nil && refusal.Code.Retryable():
		return nil, refusal
	case refusal != nil || !implicit:
		// One answer for both, so that a stranger learns nothing of the channel.
		return nil, fault.New(fault.Protocol, "got %s before Logon; log on first, or use a channel "+
			"with implicit_logon and valid credentials in the upgrade request", wire.TypeOf(first))
	}
	c.session, refusal = env.Logon(env.Basic, channel.Logon{Protocol: Protocol, Token: channel.NewToken()}, out)
	return first, refusal
}

func (c *connection) explicitLogon(env *edge.Env, frame []byte, out *sink) (refusal *fault.Error) {
	var f wire.Logon
	if err := c.codec.Decode(frame, &f); err != nil {
		return edge.Cause(err)
	}
	if f.Version != wire.Version {
		return fault.New(fault.Protocol, "the client speaks version %d, and this server version %d", f.Version, wire.Version)
	}
	logon := channel.Logon{
		Name: f.Name, Protocol: Protocol, Token: channel.Token(f.Token), Resume: f.Resume, Outbox: f.Outbox,
	}
	credentials := env.Basic
	if f.User != "" {
		credentials = edge.Credentials{User: f.User, Password: f.Password}
	}
	c.session, refusal = env.Logon(credentials, logon, out)
	return refusal
}

// run handles frames, starting with first if it is not nil, and returns why it
// stopped. It commits only when the input runs dry, so that whatever arrived
// together shares one sync.
func (c *connection) run(first []byte) *fault.Error {
	var err error
	if first != nil {
		err = c.handle(first)
	}
	for err == nil {
		if !c.socket.Buffered() {
			c.session.Commit()
		}
		var frame []byte
		if frame, err = c.read(); err == nil {
			err = c.handle(frame)
		}
	}
	return edge.Cause(err)
}

// read returns the next frame, which is not empty and is valid until the next read.
func (c *connection) read() ([]byte, error) {
	kind, frame, err := c.socket.Read()
	if err == nil && (kind != wsconn.Binary || len(frame) == 0) {
		return nil, fault.New(fault.Protocol, "%s carries only binary messages, and no empty ones", wire.Subprotocol)
	}
	return frame, err
}

func saidGoodbye() *fault.Error { return fault.New(fault.Closed, "the client said goodbye") }
