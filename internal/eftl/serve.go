// Package eftl speaks the wire protocol of TIBCO's eFTL SDKs: one JSON object per
// WebSocket text message, told apart by its "op".
//
// It turns frames into channel commands and channel events into frames. The rules
// are the channel's. What is kept here is only what eFTL alone has: acknowledgement
// modes, event numbers and its narrower set of value types.
package eftl

import (
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/limit"
	"github.com/callsign-mq/callsign/internal/wsconn"
)

// maxFrameBytes leaves room above the limit on a message, because SDKs count
// characters or do not check at all. A message that is too big should fail its
// own call; only a frame past this ends the connection.
const maxFrameBytes = 4 * limit.MessageBytes

// A session is what a connection's reader and sink share.
type session struct {
	conn *wsconn.Conn
	env  edge.Env
	core *broker.Session

	dialect  dialect
	token    string // the id_token
	logon    channel.Logon
	answered chan struct{} // closed once the welcome or the refusal is written
	ended    chan struct{} // closed once the sink has had its last event

	// mu is never held while writing to the socket or calling core.
	mu     sync.Mutex
	ledger ledger
}

// Serve speaks eFTL on conn, and returns when the connection is over.
func Serve(conn *wsconn.Conn, env edge.Env) {
	defer conn.Wait()
	s := &session{conn: conn, env: env, answered: make(chan struct{}), ended: make(chan struct{})}
	first, err := s.logOn()
	if err != nil {
		env.LogRefusal(Protocol, err)
		s.hangUp(err)
		return
	}
	// An SDK must hear nothing before the welcome, so nothing more is read till then.
	s.core.Commit()
	<-s.answered

	watchdog := edge.WatchSession(conn, s.core, env.EFTL, wsconn.Text, []byte(heartbeatFrame))
	defer watchdog.Stop()
	conn.SetReadLimit(maxFrameBytes)
	r := reader{session: s, out: encoder{conn.NewWriter(), s.dialect}}
	s.core.Close(r.run(first))
	conn.EndReading()
	<-s.ended
}

// logOn opens the session. After an implicit logon, it returns the frame that is
// still to be handled.
func (s *session) logOn() (*frame, *fault.Error) {
	s.conn.SetReadDeadline(time.Now().Add(s.env.LogonTimeout))
	f, err := s.readFrame()
	if err != nil {
		return nil, err
	}
	s.conn.SetReadDeadline(time.Time{})

	var first *frame
	if f.op != opLogin {
		if !s.env.Broker.ImplicitLogon(s.env.Channel) {
			return nil, s.notLoggedOn(f.op)
		}
		first = &frame{}
		*first, f = f, frame{}
	} else if s.logon.Name = f.text("client_id"); s.logon.Name == "" {
		s.logon.Name = s.env.ClientID
	}
	credentials := edge.Credentials{User: f.text("user"), Password: f.text("password")}
	if credentials == (edge.Credentials{}) {
		credentials = s.env.Basic
	}
	s.dialect = dialect(f.text("client_type"))
	s.logon.Protocol, s.logon.QueuesEvents = Protocol, s.dialect.queuesEvents()
	s.logon.Window = int(min(f.number("max_pending_acks"), limit.Window))

	// The C SDK always returns its first token, so one is never replaced, even if
	// another server issued it.
	s.token = f.text("id_token")
	if s.logon.Resume = s.token != ""; !s.logon.Resume {
		s.token = strconv.FormatUint(uint64(channel.NewToken()), 16)
	}
	s.logon.Token = channel.Token(xxh3.HashString(s.token) | 1<<63)

	s.core, err = s.env.Logon(credentials, s.logon, &sink{session: s, out: encoder{s.conn.NewWriter(), s.dialect}})
	return first, err
}

// notLoggedOn refuses a command that came before the login. While the C SDK, which
// alone offers no subprotocol, reconnects, a publish on another thread can
// overtake its login. It must not give up for that.
func (s *session) notLoggedOn(early op) *fault.Error {
	code := fault.Protocol
	if s.conn.Protocol() == "" {
		code = fault.Disconnected
	}
	return fault.New(code, "op %d came before the login", early)
}

// readFrame returns a frame that is valid until the next call.
func (s *session) readFrame() (frame, *fault.Error) {
	_, payload, err := s.conn.Read()
	if errors.Is(err, wsconn.ErrProtocol) {
		// The C SDK can echo a heartbeat in the middle of a fragmented message. On
		// a new connection it sends that message again, whole.
		return frame{}, fault.New(fault.Disconnected, "%v", err)
	} else if err != nil {
		return frame{}, edge.Cause(err)
	}
	return decode(payload)
}

func (s *session) hangUp(cause *fault.Error) { s.conn.Close(closeStatus(cause.Code), cause.Error()) }
