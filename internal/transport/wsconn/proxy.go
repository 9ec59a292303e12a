package wsconn

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// maxProxyReplyBytes bounds a proxy's answer to CONNECT.
const maxProxyReplyBytes = 32 << 10

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// dialerFor returns what opens the socket for a ws or wss URL. Nil dials directly.
func (opts DialOptions) dialerFor(target string) (dialFunc, error) {
	if opts.Proxy == nil || opts.NetDial != nil {
		return opts.NetDial, nil
	}
	u, err := url.Parse(target)
	if err != nil {
		return nil, err
	}
	u.Scheme = strings.Replace(u.Scheme, "ws", "http", 1)
	proxy, err := opts.Proxy(&http.Request{URL: u})
	if err != nil || proxy == nil {
		return nil, err
	}
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		socket, err := dialThrough(ctx, proxy, address)
		if err != nil {
			return nil, fmt.Errorf("through the proxy %s: %w", proxy.Host, err)
		}
		return socket, nil
	}, nil
}

// dialThrough opens a tunnel with CONNECT, as RFC 6455 asks for ws and wss alike.
func dialThrough(ctx context.Context, proxy *url.URL, address string) (net.Conn, error) {
	var dial dialFunc
	var port string
	switch proxy.Scheme {
	case "http":
		dial, port = new(net.Dialer).DialContext, "80"
	case "https":
		dial, port = new(tls.Dialer).DialContext, "443"
	default:
		return nil, fmt.Errorf("a %s proxy is not supported; use an HTTP one, or list the server in NO_PROXY", proxy.Scheme)
	}
	socket, err := dial(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), port)))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Unix(1, 0)) })
	err = requestTunnel(socket, proxy.User, address)
	inTime := stop()
	if !inTime {
		err = ctx.Err()
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	// Conn takes a bare *tls.Conn for the server's TLS, not a proxy's.
	if proxy.Scheme == "https" {
		return struct{ net.Conn }{socket}, nil
	}
	return socket, nil
}

func requestTunnel(socket net.Conn, user *url.Userinfo, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(socket); err != nil {
		return err
	}
	// The server says nothing until we do, so the buffer cannot take any of its bytes.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(socket, maxProxyReplyBytes)), request) //nolint:bodyclose // the body is the tunnel
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusProxyAuthRequired:
		return errors.New("it needs a user and a password in its URL, or does not accept the ones there")
	case response.StatusCode/100 != 2:
		return fmt.Errorf("it answered CONNECT with HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
