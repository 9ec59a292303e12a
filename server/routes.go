package server

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// routes lists everything that is served over plain HTTP, behind the guard. A
// first step of a path that is not a channel's name must be reserved in package
// config. Handlers get their surroundings, and authenticate, through s.env.
func (s *Server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	s.adminRoutes(mux)
	s.restRoutes(mux)
	return mux
}

// handler answers probes under any host name, since they reveal nothing, and
// guards all else.
func (s *Server) handler(routes http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.RemoteAddr = s.clientAddress(r)
		noteCertificate(r)
		redirects := &relativeRedirects{ResponseWriter: w, from: r.URL}
		switch {
		case r.URL.Path == "/healthz":
			fmt.Fprintln(w, "ok")
		case strings.HasSuffix(r.URL.Path, "/healthz") && strings.Count(r.URL.Path, "/") == 2:
			// A command is asking whether the step is a proxy's path prefix. It
			// must not have to wait for the owner of a channel of that name.
			http.NotFound(w, r)
		case r.URL.Path == "/readyz":
			s.serveReady(w)
		case wsconn.LostUpgrade(r):
			s.refuseLostUpgrade(w, r)
		case !s.guard(w, r):
		case wantsEvents(r):
			s.serveEvents(w, r, routes)
		case wsconn.IsUpgrade(r):
			s.serveWebSocket(w, r, s.node)
		case s.node != nil && s.node.Pass(redirects, r, channelOf(r.URL.Path)):
		default:
			routes.ServeHTTP(redirects, r)
		}
	})
}

func (s *Server) serveReady(w http.ResponseWriter) {
	if s.running.Err() == nil && (s.node == nil && s.broker.Ready() == nil || s.node != nil && s.node.Ready()) {
		fmt.Fprintln(w, "ready")
		return
	}
	http.Error(w, s.notReadyText(), http.StatusServiceUnavailable)
}

// notReadyText gives no details, because anyone may ask and the status has them.
func (s *Server) notReadyText() string {
	if slices.ContainsFunc(s.broker.Channels(), (*broker.Channel).ClosedByDamage) {
		return "not ready: a channel is closed because its files are damaged; see callsign status, then restore a backup or run callsign salvage"
	}
	if s.node == nil {
		return "not ready"
	}
	losses := s.node.Losses()
	switch {
	case len(losses) > 0 && len(losses[0].FullNodes) > 0:
		return "not ready: a channel has stopped until a node with a full disk has room; see callsign status"
	case len(losses) > 0:
		return "not ready: a channel has stopped because acknowledged messages may be gone; see callsign status"
	case s.node.LacksRoom():
		return "not ready: this node lacks disk space; see callsign status"
	}
	return "not ready"
}

// env describes a request to an edge. It refers to none of the request's memory.
func (s *Server) env(r *http.Request, channel string) edge.Env {
	set, socket := s.settings.Load(), edge.SocketOf(r)
	return edge.Env{
		Broker:        s.broker,
		Channel:       strings.Clone(channel),
		Address:       r.RemoteAddr,
		Socket:        socket,
		Authorization: credentialsOf(r),
		Users:         s.usersFor(r),
		Authenticated: func() { s.sockets.arrivals.loggedOn(socket) },
		ClientID:      strings.Clone(r.URL.Query().Get("client_id")),
		LogonTimeout:  set.LogonTimeout,
		KeepAlive:     set.KeepAlive,
		Native:        set.Native,
		EFTL:          set.EFTL,
		Logger:        s.logger,

		MaxMQTTKeepAlive: set.MQTT.MaxKeepAlive,
	}
}
