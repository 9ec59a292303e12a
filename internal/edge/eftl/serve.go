// Package eftl speaks the wire protocol of TIBCO's eFTL SDKs: one JSON object per
// WebSocket text message, told apart by its "op".
//
// It turns frames into channel commands and channel events into frames. The rules
// are the channel's. What is kept here is only what eFTL alone has: acknowledgement
// modes, event numbers and its narrower set of value types.
package eftl

import (
	"cmp"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"
	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/transport/connloop"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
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

	violation atomic.Uint32 // the close code for a breach of the WebSocket protocol, or zero

	// mu is never held while writing to the socket or calling core.
	mu     sync.Mutex
	ledger ledger
}

// NewHandler returns a handler that speaks eFTL on conn.
func NewHandler(conn *wsconn.Conn, env edge.Env) connloop.Handler {
	return &reader{session: &session{conn: conn, env: env, answered: make(chan struct{}), ended: make(chan struct{})}}
}

// Open implements connloop.Handler.
func (r *reader) Open(place *connloop.Conn) {
	r.place = place
	r.conn.SetReadDeadline(time.Now().Add(r.env.LogonTimeout))
}

// Frame implements connloop.Handler.
func (r *reader) Frame(in connloop.Frame) error {
	if in.Kind == byte(wsconn.Text) && !utf8.Valid(in.Payload) {
		r.violation.Store(uint32(statusNotUTF8))
		return fault.New(fault.Protocol, "a text frame is not UTF-8")
	}
	f, cause := decode(in.Payload)
	switch {
	case cause != nil:
	case !r.commands.IsOpen():
		cause = r.handleFirst(&f)
	default:
		cause = r.handle(&f)
	}
	if cause != nil {
		return cause
	}
	if r.out.Len() >= budget.Allowance {
		r.flush()
	}
	return nil
}

// handleFirst handles the login, or the frame that causes an implicit one.
func (r *reader) handleFirst(f *frame) *fault.Error {
	r.conn.SetReadDeadline(time.Time{})
	if err := r.logOn(*f); err != nil {
		return err
	}
	// An SDK must hear nothing before the welcome, so nothing more is read till then.
	r.core.Commit()
	<-r.answered

	r.commands.Open(r.core, r.place)
	r.commands.Watch(r.conn, r.env.EFTL, &heartbeat)
	r.conn.SetReadLimit(maxFrameBytes)
	r.out = encoder{r.conn.NewWriter(), r.dialect}
	if f.op == opLogin {
		return nil
	}
	return r.handle(f)
}

// Drained implements connloop.Handler.
func (r *reader) Drained() {
	r.submit()
	r.commands.Commit()
	r.flush()
}

// flush writes the reader's own answers.
func (r *reader) flush() {
	if r.out.Len() > 0 {
		r.place.Detach()
		_ = r.out.Flush() // the next read reports a broken socket
	}
}

// Closed implements connloop.Handler.
func (r *reader) Closed(err error) {
	cause := edge.Cause(err)
	switch {
	case errors.Is(err, ws.ErrProtocolContinuationExpected) && r.conn.Protocol() == "":
		// The C SDK can echo a heartbeat in the middle of a fragmented message. On
		// a new connection it sends that message again, whole.
		cause = fault.New(fault.Disconnected, "%v", err)
	case errors.Is(err, wsconn.ErrProtocol):
		r.violation.Store(uint32(wsconn.StatusProtocolError))
		cause = fault.New(fault.Protocol, "%v", err)
	}
	if !r.commands.IsOpen() {
		r.env.LogRefusal(Protocol, cause)
		r.hangUp(cause)
		return
	}
	r.Drained()
	r.core.Close(cause)
	r.conn.EndReading()
	<-r.ended
	r.commands.EndWatch()
}

// logOn opens the session at the first frame.
func (s *session) logOn(f frame) (err *fault.Error) {
	if f.op != opLogin {
		if !s.env.Broker.ImplicitLogon(s.env.Channel) {
			return s.notLoggedOn(f.op)
		}
		f = frame{} // its fields are not a login's
	} else {
		s.logon.Name = cmp.Or(f.text("client_id"), s.env.ClientID)
	}
	credentials := edge.Credentials{User: f.text("user"), Password: f.text("password")}
	if credentials == (edge.Credentials{}) {
		credentials = s.env.Authorization
	}
	s.dialect = dialect(f.text("client_type"))
	s.logon.Protocol, s.logon.QueuesEvents = Protocol, s.dialect.queuesEvents()
	s.logon.Window = int(min(f.number("max_pending_acks"), limit.Window))

	// The C SDK always returns its first token, so one is never replaced, even if
	// another server issued it.
	s.token = f.text("id_token")
	s.logon.Resume = s.token != ""
	if !s.logon.Resume {
		s.token = strconv.FormatUint(uint64(channel.NewRunID()), 16)
	}
	s.logon.RunID = channel.RunID(xxh3.HashString(s.token) | 1<<63)

	s.core, err = s.env.Logon(credentials, s.logon, &sink{session: s, out: encoder{s.conn.NewWriter(), s.dialect}})
	return err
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

func (s *session) hangUp(cause *fault.Error) {
	s.conn.Close(cmp.Or(wsconn.Status(s.violation.Load()), closeStatus(cause.Code)), cause.Error())
}
