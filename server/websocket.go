package server

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/callsign-mq/callsign/internal/cluster"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/edge/eftl"
	"github.com/callsign-mq/callsign/internal/edge/mqtt"
	"github.com/callsign-mq/callsign/internal/edge/native"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

const stoppingReason = "the server is stopping"

// serveWebSocket upgrades a request for any channel, known or not, so that a
// client learns nothing before it has authenticated. With a node, the client may be
// relayed to another.
func (s *Server) serveWebSocket(w http.ResponseWriter, r *http.Request, node *cluster.Node) {
	if refusal := s.reserveClient(r); refusal != "" {
		w.Header().Set("Connection", "close")
		w.Header().Set("Retry-After", "1")
		http.Error(w, refusal, http.StatusServiceUnavailable)
		return
	}
	protocols := []string{edge.NativeProtocol, edge.EFTLProtocol, edge.MQTTProtocol, edge.MQTT31Protocol}
	if fromNode := node != s.node; fromNode {
		protocols = append(protocols, edge.BareMQTTProtocol)
	}
	conn, err := wsconn.Upgrade(w, r, protocols...)
	if err != nil {
		s.sockets.arrivals.closed(edge.SocketOf(r))
		s.sockets.release(nil)
		s.logger.Warn("connection ended before logon", "address", r.RemoteAddr, "cause", err)
		return
	}
	if conn.Protocol() == edge.BareMQTTProtocol {
		conn.DropFraming()
	}
	s.serveClient(conn, r, node)
}

// serveBareMQTT serves a client that speaks MQTT without WebSocket, of which the first byte
// has been read.
func (s *Server) serveBareMQTT(transport net.Conn, first byte) {
	conn := wsconn.Bare(transport, []byte{first})
	// It counts as an upgrade request that has no path and no headers.
	r := &http.Request{URL: &url.URL{Path: "/"}, Header: http.Header{}, RemoteAddr: transport.RemoteAddr().String()}
	if secure, ok := transport.(*tls.Conn); ok {
		r.TLS = new(secure.ConnectionState())
	}
	r = r.WithContext(edge.WithSocket(s.running, transport))
	r.RemoteAddr = s.clientAddress(r)
	noteCertificate(r)
	if refusal := s.reserveClient(r); refusal != "" {
		defer s.sockets.arrivals.closed(edge.SocketOf(r))
		defer context.AfterFunc(s.running, conn.Abort)()
		mqtt.TurnAway(conn, refusal)
		conn.Wait()
		return
	}
	s.serveClient(conn, r, s.node)
}

// reserveClient makes room for one client, or says why there is none.
func (s *Server) reserveClient(r *http.Request) (refusal string) {
	set, socket := s.settings.Load(), edge.SocketOf(r)
	if refusal := s.admitArrival(socket, r.RemoteAddr); refusal != "" {
		return refusal
	}
	if s.sockets.reserve(set.limits.clients) {
		return ""
	}
	s.sockets.arrivals.closed(socket) // the caller hangs up
	if s.running.Err() != nil {
		return stoppingReason
	}
	s.warnOfLimit(set)
	return limitReason(set)
}

// serveClient follows reserveClient. It does not block.
func (s *Server) serveClient(conn *wsconn.Conn, r *http.Request, node *cluster.Node) {
	conn.SetBudget(s.budget)
	newHandler, channel, uri := eftl.NewHandler, strings.Trim(r.URL.Path, "/"), r.URL.RequestURI()
	switch protocol := conn.Protocol(); {
	case protocol == edge.NativeProtocol:
		newHandler = native.NewHandler
	case protocol == edge.MQTTProtocol, protocol == edge.MQTT31Protocol, conn.IsBare():
		newHandler, channel = mqtt.NewHandler, s.mqttChannel(channel)
		uri = "/" + url.PathEscape(channel) // so that the owner need not share our default
	}
	env := s.env(r, channel)
	upgrade := cluster.Upgrade{
		Channel: env.Channel, URI: uri, Address: r.RemoteAddr, Socket: env.Socket,
		Authorization: r.Header.Get("Authorization"), Certificate: r.Header.Get(edge.CertificateHeader),
		Relayed: env.Authenticated, // the owner counts it from then on
	}
	s.sockets.add(conn)
	conn.KeepAlive(env.KeepAlive)
	done := func() {
		conn.EndReading()
		conn.Wait()
		s.sockets.arrivals.closed(conn.Socket())
		s.sockets.release(conn)
	}
	// Returning frees net/http's buffers and the deep stack of this goroutine.
	go func() {
		if node != nil && node.Relay(conn, upgrade) {
			done()
			return
		}
		s.sockets.loop.Serve(edge.WebSocketInput{Conn: conn}, newHandler(conn, env), done)
	}()
}

// mqttChannel returns the channel that an MQTT client means by a path, or "" if that is
// not clear. Most libraries connect to /mqtt, or to no path, unless they are told otherwise.
func (s *Server) mqttChannel(path string) string {
	if path == "" || path == "mqtt" && s.broker.Channel(path) == nil {
		return s.settings.Load().MQTTChannel()
	}
	return path
}
