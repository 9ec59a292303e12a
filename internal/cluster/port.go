package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
)

// The cluster's one port carries NATS's routes and our links. NATS cannot be given a
// listener, and a proxy in front of it would copy every replicated byte. So NATS
// listens, and a link is taken from it during the TLS handshake:
//
//	dialer                                 acceptor
//	ClientHello, ALPN handoverProtocol ->  duplicates the socket
//	                                   <-  alert; NATS closes its descriptor
//	ClientHello                        ->  the link's own handshake
//
// The dialer waits for the alert, so neither handshake reads the other's bytes.
const (
	// routeProtocol changes whenever nodes of two releases could misread each other.
	// Those of data format 1 offer none.
	routeProtocol    = "callsign/2"
	handoverProtocol = routeProtocol + "/link"
)

var (
	errHandedToLink = errors.New("the socket now carries a link")
	errOtherRelease = errors.New("the peer runs a release that this one cannot form a cluster with")
)

// requireRouteProtocol runs once the peer has shown the cluster's certificate.
func requireRouteProtocol(state tls.ConnectionState) error {
	if state.NegotiatedProtocol != routeProtocol {
		return errOtherRelease
	}
	return nil
}

// sharePort returns the TLS settings for NATS, which give the sockets of links to accept.
func sharePort(security *tls.Config, accept func(*net.TCPConn)) *tls.Config {
	shared := security.Clone()
	shared.NextProtos, shared.VerifyConnection = []string{routeProtocol}, requireRouteProtocol
	shared.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if !slices.Contains(hello.SupportedProtos, handoverProtocol) {
			return nil, nil
		}
		socket, err := duplicate(hello.Conn)
		if err != nil {
			return nil, fmt.Errorf("accept a link: %w", err)
		}
		accept(socket)
		return nil, errHandedToLink
	}
	return shared
}

func duplicate(conn net.Conn) (*net.TCPConn, error) {
	socket, ok := conn.(*net.TCPConn)
	if !ok {
		return nil, fmt.Errorf("NATS accepted a %T, not a TCP socket", conn)
	}
	file, err := socket.File()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	second, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return second.(*net.TCPConn), nil
}

// requestHandover has the node at the other end take a socket from NATS.
func requestHandover(ctx context.Context, socket net.Conn) error {
	err := tls.Client(socket, &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: certificateName,
		NextProtos: []string{handoverProtocol}, CurvePreferences: []tls.CurveID{tls.X25519},
	}).HandshakeContext(ctx)
	// crypto/tls has no exported type for an alert from the peer.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return nil
	}
	return fmt.Errorf("the peer takes no links: %w", err)
}
