package server

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// A browser keeps at most six HTTP/1.1 connections to a server, over all its tabs, and each
// stream of events would hold one. WebSockets do not count, so the console asks for its streams
// with this subprotocol, at their usual URLs:
//
//	client: one message, with the value of an Authorization header; it may be empty
//	server: a text message with the reply's status, and then its body in binary ones
const eventsProtocol = "events.callsign"

const (
	maxAuthorizationBytes = 32 << 10
	eventsWriteTimeout    = time.Minute
)

var streamCall = regexp.MustCompile(`^/([^/]+/v1/watch|api/v1/channels/[^/]+/durables/[^/]+/view)$`)

func wantsEvents(r *http.Request) bool {
	return wsconn.IsUpgrade(r) && r.Header.Get("Sec-WebSocket-Protocol") == eventsProtocol && streamCall.MatchString(r.URL.EscapedPath())
}

// serveEvents answers a request that has passed the guard, over a WebSocket.
func (s *Server) serveEvents(w http.ResponseWriter, r *http.Request, routes http.Handler) {
	if refusal := s.reserveClient(r); refusal != "" {
		w.Header().Set("Connection", "close")
		http.Error(w, refusal, http.StatusServiceUnavailable)
		return
	}
	defer s.sockets.arrivals.closed(edge.SocketOf(r))
	conn, err := wsconn.Upgrade(w, r, eventsProtocol)
	defer s.sockets.release(conn)
	if err != nil {
		return
	}
	s.sockets.add(conn)
	defer conn.Wait()
	defer conn.Close(wsconn.StatusNormal, "")

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close(wsconn.StatusNormal, "") })()
	conn.SetReadLimit(maxAuthorizationBytes)
	conn.SetReadDeadline(time.Now().Add(s.settings.Load().LogonTimeout))
	_, authorization, err := conn.Read()
	if err != nil {
		return
	}
	request := withoutUpgrade(r.Clone(ctx), string(authorization))
	conn.SetReadDeadline(time.Time{})
	go func() {
		_, _, _ = conn.Read() // the client has no more to say, so this is its leaving, or Close
		cancel()
	}()
	reply := &socketReply{conn: conn, header: http.Header{}}
	if s.node == nil || !s.node.Pass(reply, request, channelOf(r.URL.Path)) {
		routes.ServeHTTP(reply, request)
	}
}

// withoutUpgrade makes r a plain request. A password that the browser has added by itself
// gives way to the page's.
func withoutUpgrade(r *http.Request, authorization string) *http.Request {
	maps.DeleteFunc(r.Header, func(name string, _ []string) bool {
		return name == "Upgrade" || name == "Connection" || name == "Authorization" || strings.HasPrefix(name, "Sec-Websocket-")
	})
	if authorization != "" {
		r.Header.Set("Authorization", authorization)
	}
	return r
}

// A socketReply is an http.ResponseWriter on a WebSocket.
type socketReply struct {
	conn    *wsconn.Conn
	header  http.Header
	started bool
}

func (w *socketReply) Header() http.Header { return w.header }

func (w *socketReply) WriteHeader(status int) {
	if !w.started {
		w.started = true
		_ = w.send(wsconn.Text, fmt.Append(nil, status)) // the next write fails too
	}
}

func (w *socketReply) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if err := w.send(wsconn.Binary, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Flush has nothing to do, since every write is sent at once.
func (w *socketReply) Flush() {}

func (w *socketReply) send(kind wsconn.Kind, payload []byte) error {
	w.conn.SetWriteDeadline(time.Now().Add(eventsWriteTimeout))
	return w.conn.Send(kind, payload)
}
