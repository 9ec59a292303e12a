// Package edge holds what every protocol needs around the broker: the
// connection's surroundings, authentication, heartbeats and the log of failures.
package edge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/transport/wire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// The WebSocket subprotocols. A client that offers none speaks eFTL.
const (
	NativeProtocol = wire.Subprotocol
	EFTLProtocol   = "v1.eftl.tibco.com"
	MQTTProtocol   = "mqtt"
	MQTT31Protocol = "mqttv3.1"
	// BareMQTTProtocol is between nodes, for a client that speaks MQTT without WebSocket.
	// No frames follow the upgrade.
	BareMQTTProtocol = "bare.mqtt.callsign"
)

// Credentials are what a client offers to prove who it is.
type Credentials struct{ User, Password string }

// String leaves the password out, so that no log can show it by accident.
func (c Credentials) String() string { return c.User }

// Users checks passwords.
type Users interface {
	// Authenticate may wait for its turn until ctx ends. It fails with
	// fault.Unauthenticated, or with fault.Unavailable if the client should retry.
	Authenticate(ctx context.Context, address, user, password string) (channel.Identity, *fault.Error)
	// Version changes whenever the users do, before open sessions are reviewed.
	Version() uint64
}

// An Env is what an edge knows about one connection or HTTP request.
type Env struct {
	Broker  *broker.Broker
	Channel string   // from the URL; the broker may have no such channel
	Address string   // the client's host and port
	Socket  net.Conn // to the client, or to the node that relays it; may be nil
	// Authorization is the password or bearer token in the request's header, for implicit logon.
	Authorization Credentials
	Users         Users // nil: there are none, and everyone is the same user
	// Authenticated, unless it is nil, is called when Users has accepted the client.
	Authenticated func()
	// ClientID, from the URL, is the name of an eFTL login that gives none.
	ClientID string

	LogonTimeout time.Duration // from the upgrade to the logon
	Native, EFTL Heartbeat
	KeepAlive    time.Duration // the longest that a connection or a stream may go without a write; zero for no limit
	Logger       *slog.Logger

	MaxMQTTKeepAlive time.Duration // whole seconds; zero for no limit
}

// DefaultLogonTimeout is how long a connection may take to log on.
const DefaultLogonTimeout = 30 * time.Second

// Authenticate checks a password. It can take seconds while many clients log on
// at once, or after wrong guesses.
func (e *Env) Authenticate(user, password string) (channel.Identity, *fault.Error) {
	if e.Users == nil {
		return channel.Identity{}, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), e.LogonTimeout)
	defer cancel()
	id, err := e.Users.Authenticate(ctx, e.Address, user, password)
	if err == nil && e.Authenticated != nil {
		e.Authenticated()
	}
	return id, err
}

// Logon authenticates and opens a session on the channel, filling in l.Identity
// and l.Address. If it returns an error there is no session and the sink is never
// called: tell the client, and pass the error to LogRefusal. Otherwise carry on as
// after Broker.Logon.
//
// Unlike Authenticate followed by Broker.Logon, it cannot let in a user whom a
// reload removes between the two.
func (e *Env) Logon(c Credentials, l channel.Logon, sink broker.Sink) (*broker.Session, *fault.Error) {
	l.Address = e.Address
	began := time.Now()
	for {
		version := e.usersVersion()
		var err *fault.Error
		if l.Identity, err = e.Authenticate(c.User, c.Password); err != nil {
			e.NoteRefusal(l.Protocol.Name, l.Name, c.User, err)
			return nil, err
		}
		if e.usersVersion() != version {
			continue
		}
		if HasGivenUp(e.Socket, began) {
			return nil, fault.New(fault.Disconnected, "the client hung up while its logon waited")
		}
		session := e.Broker.Logon(e.Channel, l, sink)
		if e.usersVersion() != version {
			session.Close(fault.New(fault.Unavailable, "the users were reloaded during the logon; connect again"))
		}
		return session, nil
	}
}

// HasGivenUp reports whether a client that has been kept waiting is gone. Its logon must
// then be dropped, or it would take the name from the program's next run. A client that
// was not kept waiting may just have sent all that it has to say.
func HasGivenUp(socket net.Conn, waitingSince time.Time) bool {
	const longWait = 250 * time.Millisecond
	return time.Since(waitingSince) > longWait && wsconn.HasHungUp(socket)
}

func (e *Env) usersVersion() uint64 {
	if e.Users == nil {
		return 0
	}
	return e.Users.Version()
}

// LogRefusal records a connection that ends without ever having had a session.
// The broker records all others.
func (e *Env) LogRefusal(protocol channel.Protocol, cause *fault.Error) {
	level := slog.LevelWarn
	if cause.Code == fault.Closed || cause.Code == fault.Disconnected {
		level = slog.LevelDebug // probes, and clients that changed their minds
	}
	e.Logger.Log(context.Background(), level, "connection ended before logon",
		"channel", fmt.Sprintf("%.200s", e.Channel), "protocol", protocol.Name, "address", e.Address, "cause", cause.Error())
}

// CloseStatus returns the WebSocket close code for the cause of a session's end.
func CloseStatus(cause *fault.Error) wsconn.Status {
	switch {
	case cause.Code == fault.Closed:
		return wsconn.StatusNormal
	case cause.Code == fault.Protocol:
		return wsconn.StatusProtocolError
	case cause.Code.Retryable():
		return wsconn.StatusTryLater
	}
	return wsconn.StatusPolicy
}

// Cause turns an error from reading or writing a connection into the reason for
// Session.Close or LogRefusal.
func Cause(err error) *fault.Error {
	if closed, ok := errors.AsType[*wsconn.CloseError](err); ok {
		switch closed.Status {
		case wsconn.StatusNormal, wsconn.StatusGoingAway, wsconn.StatusNone:
			return fault.New(fault.Closed, "the client closed the connection")
		default:
			return fault.New(fault.Disconnected, "%v", closed)
		}
	}
	switch {
	case errors.Is(err, wsconn.ErrTooBig):
		return fault.New(fault.Limit, "%v", err)
	case errors.Is(err, wsconn.ErrProtocol):
		return fault.New(fault.Protocol, "%v", err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fault.New(fault.Timeout, "the client did not respond in time")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fault.New(fault.Disconnected, "the client hung up without closing")
	}
	return fault.From(err, fault.Disconnected)
}
