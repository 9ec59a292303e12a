package wsconn

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gobwas/ws"
)

const (
	upgradeTimeout  = 10 * time.Second
	maxRefusalBytes = 512
)

// IsUpgrade reports whether r asks for a WebSocket.
func IsUpgrade(r *http.Request) bool { return strings.EqualFold(r.Header.Get("Upgrade"), "websocket") }

// LostUpgrade reports whether r set out as a request for a WebSocket, and a proxy
// has since removed what belongs to one hop only.
func LostUpgrade(r *http.Request) bool {
	if r.Header.Get("Sec-WebSocket-Key") == "" {
		return false
	}
	return !IsUpgrade(r) || !r.ProtoAtLeast(1, 1) || !strings.Contains(strings.ToLower(r.Header.Get("Connection")), "upgrade")
}

// Upgrade answers r and takes over its socket. It agrees on the first subprotocol
// that the client offers and protocols lists, or on none. On failure the client
// has been answered and the socket closed.
//
// Serve the connection on a new goroutine and let the handler return: that frees
// net/http's buffers and its deep stack.
func Upgrade(w http.ResponseWriter, r *http.Request, protocols ...string) (*Conn, error) {
	upgrader := ws.HTTPUpgrader{
		Timeout:  upgradeTimeout,
		Protocol: func(offer string) bool { return slices.Contains(protocols, offer) },
	}
	transport, buffered, agreed, err := upgrader.Upgrade(r, w)
	if err != nil {
		if transport != nil {
			_ = transport.Close()
		}
		return nil, fmt.Errorf("WebSocket handshake: %w", err)
	}
	protocol := ""
	if i := slices.Index(protocols, agreed.Protocol); i >= 0 {
		protocol = protocols[i] // which all connections share
	}
	return newConn(unwrap(transport), ws.StateServerSide, protocol, unread(buffered.Reader)), nil
}

// DialOptions adjust Dial.
type DialOptions struct {
	Protocol string      // the subprotocol to offer; see Conn.Protocol for the answer
	TLS      *tls.Config // for wss; nil verifies against the system's roots
	Header   http.Header // added to the request
	// NetDial, if not nil, opens the socket.
	NetDial func(ctx context.Context, network, address string) (net.Conn, error)
	// Proxy, if not nil and without NetDial, chooses a proxy as in http.Transport.
	Proxy func(*http.Request) (*url.URL, error)
}

// A RefusedError is an HTTP answer in place of the upgrade.
type RefusedError struct {
	Status int
	Body   string // its beginning
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("the server answered HTTP %d %s: %q", e.Status, http.StatusText(e.Status), e.Body)
}

// Dial connects to a ws or wss URL. The context bounds only the handshake.
func Dial(ctx context.Context, target string, opts DialOptions) (*Conn, error) {
	netDial, err := opts.dialerFor(target)
	if err != nil {
		return nil, err
	}
	var refused *RefusedError
	dialer := ws.Dialer{
		TLSClient: func(socket net.Conn, host string) net.Conn { return tlsClient(socket, host, opts.TLS) },
		NetDial:   netDial,
		Header:    ws.HandshakeHeaderHTTP(opts.Header),
		OnStatusError: func(status int, _ []byte, response io.Reader) {
			refused = &RefusedError{Status: status, Body: readRefusal(response)}
		},
	}
	if opts.Protocol != "" {
		dialer.Protocols = []string{opts.Protocol}
	}
	transport, buffered, agreed, err := dialer.Dial(ctx, target)
	switch {
	case refused != nil:
		return nil, refused
	case errors.Is(err, ws.ErrHandshakeBadProtocol): // which is how net/http answers plain text on a TLS port
		return nil, fmt.Errorf("%w; if the server has TLS, use wss://", err)
	case errors.As(err, new(tls.RecordHeaderError)):
		return nil, fmt.Errorf("%w; if the server has no TLS, use ws://", err)
	case err != nil:
		return nil, err
	}
	if buffered != nil {
		defer ws.PutReader(buffered)
	}
	return newConn(transport, ws.StateClientSide, agreed.Protocol, unread(buffered)), nil
}

func readRefusal(response io.Reader) string {
	limited := io.LimitReader(response, 16*maxRefusalBytes)
	parsed, err := http.ReadResponse(bufio.NewReader(limited), nil)
	if err != nil {
		return ""
	}
	defer parsed.Body.Close()
	body, _ := io.ReadAll(parsed.Body) // the status matters; a partial text will do
	return cut(strings.TrimSpace(string(body)), maxRefusalBytes)
}

// unread returns the bytes that arrived together with the handshake.
func unread(r *bufio.Reader) []byte {
	if r == nil {
		return nil
	}
	early, _ := r.Peek(r.Buffered())
	return early
}
