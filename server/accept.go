package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/transport/mqttwire"
	"github.com/callsign-mq/callsign/internal/transport/sockio"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// A listener accepts the sockets of all ports, under the current limits and certificate.
// It serves those that begin as MQTT does, and is net/http's net.Listener for the rest.
type listener struct {
	server  *Server
	ports   ports
	forHTTP chan accepted
	workers sync.WaitGroup

	open     context.Context // ends at Close
	stop     context.CancelFunc
	closeErr func() error
}

// accepted is a result of Accept.
type accepted struct {
	conn net.Conn
	err  error
}

func (s *Server) startListener(p ports) *listener {
	l := &listener{server: s, ports: p, forHTTP: make(chan accepted), closeErr: sync.OnceValue(p.close)}
	l.open, l.stop = context.WithCancel(context.Background())
	l.workers.Go(func() { l.acceptAll(p.main) })
	if p.mqtt != nil {
		l.workers.Go(func() { l.acceptAll(p.mqtt) })
	}
	return l
}

// acceptAll leaves errors to net/http, which either pauses or closes the listener.
func (l *listener) acceptAll(port *net.TCPListener) {
	s := l.server
	for l.open.Err() == nil {
		socket, err := port.AcceptTCP()
		set := s.settings.Load()
		switch {
		case err != nil:
			l.pass(accepted{err: err})
		case s.sockets.count() >= set.limits.sockets:
			s.warnOfLimit(set)
			turnAway(socket, set.TLS == nil && port == l.ports.main, limitReason(set))
		default:
			s.sockets.plain.Add(1)
			l.workers.Go(func() {
				defer s.sockets.plain.Add(-1)
				l.dispatch(sockio.Wrap(socket), set, port == l.ports.mqtt)
			})
		}
	}
}

// dispatch hands a socket on, once its first byte has told which protocol it speaks.
func (l *listener) dispatch(socket net.Conn, set *settings, onlyMQTT bool) {
	disarm := context.AfterFunc(l.open, func() { _ = socket.Close() })
	if !l.server.greet(socket, set, set.TLS == nil && !onlyMQTT) {
		disarm()
		return
	}
	conn := socket
	if set.certificate != nil {
		conn = wsconn.ServerTLS(socket, set.certificate.config(l.server.logger))
	}
	first, err := readFirstByte(conn, min(headerTimeout, set.LogonTimeout))
	secure, _ := conn.(*tls.Conn)
	switch stillOpen := disarm(); {
	case stillOpen && err == nil && (first == mqttwire.FirstByte || onlyMQTT):
		l.server.serveBareMQTT(conn, first)
	case stillOpen && err == nil:
		l.pass(accepted{conn: wsconn.Unread(conn, first)})
	case stillOpen && secure != nil && !secure.ConnectionState().HandshakeComplete:
		// A handshake fails again in the same way. Then net/http logs why, and tells a
		// client that has sent plain HTTP.
		l.pass(accepted{conn: conn})
	default:
		l.server.sockets.arrivals.closed(socket)
		_ = socket.Close()
	}
}

func readFirstByte(conn net.Conn, patience time.Duration) (byte, error) {
	var first [1]byte
	_ = conn.SetDeadline(time.Now().Add(patience)) // on a closed socket the read fails too
	_, err := io.ReadFull(conn, first[:])
	return first[0], errors.Join(err, conn.SetDeadline(time.Time{}))
}

func (l *listener) pass(a accepted) {
	select {
	case l.forHTTP <- a:
	case <-l.open.Done():
		if a.conn != nil {
			_ = wsconn.Socket(a.conn).Close()
		}
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case a := <-l.forHTTP:
		return a.conn, a.err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

// Close closes the ports, and the sockets that have yet to send a byte.
func (l *listener) Close() error {
	l.stop()
	err := l.closeErr()
	l.workers.Wait()
	return err
}

func (l *listener) Addr() net.Addr { return l.ports.main.Addr() }
