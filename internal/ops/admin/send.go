package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A noAnswer is a failure after which it is safe to try the next server.
type noAnswer struct{ error }

func (e noAnswer) Unwrap() error { return e.error }

// send returns a successful response. A question goes on to the next server if one
// does not answer. A change does so only if it cannot have arrived, so none is made twice.
func (c *Client) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	var failures []error
	first := int(c.answered.Load())
	for i := range c.Servers {
		index := (first + i) % len(c.Servers)
		response, err := c.sendTo(ctx, method, c.Servers[index].String()+Prefix+path, body)
		if err == nil && response.StatusCode != http.StatusOK {
			response, err = nil, readRefusal(method, response)
		}
		if errors.As(err, new(noAnswer)) {
			failures = append(failures, err)
			continue
		}
		c.answered.Store(int32(index))
		return response, err
	}
	return nil, errors.Join(failures...)
}

// sendTo follows no redirect, since one could lead to another server.
func (c *Client) sendTo(ctx context.Context, method, target string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.User != "" {
		request.SetBasicAuth(c.User, c.Password)
	} else if c.Password != "" {
		request.Header.Set("Authorization", "Bearer "+c.Password)
	}
	client := http.Client{Transport: c.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	wrapped, failed := errors.AsType[*url.Error](err)
	if !failed {
		return response, err
	}
	host := request.URL.Host
	op, _ := errors.AsType[*net.OpError](err)
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
	switch {
	case op != nil && op.Op == "dial":
		return nil, noAnswer{fmt.Errorf("cannot reach %s: %w", host, op.Err)}
	case op != nil && op.Op == proxyConnect:
		return nil, noAnswer{fmt.Errorf("cannot reach %s through the proxy: %w", host, op.Err)}
	case hungUp && method != http.MethodGet:
		return nil, fmt.Errorf("%s hung up, and may or may not have made the change", host)
	case hungUp:
		return nil, noAnswer{fmt.Errorf("%s hung up without an answer", host)}
	case !wrapped.Timeout() || ctx.Err() != nil:
		return nil, wrapped.Err
	case method != http.MethodGet:
		return nil, fmt.Errorf("%s did not answer, and may or may not have made the change", host)
	}
	return nil, noAnswer{fmt.Errorf("%s accepted the connection but did not answer in time", host)}
}

// proxyConnect is the operation that net/http names when it cannot reach a proxy.
const proxyConnect = "proxyconnect"

// CheckTunnel is for a transport's OnProxyConnectResponse. It tells a Client that a
// request has not left the proxy.
func CheckTunnel(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	return &net.OpError{Op: proxyConnect, Err: fmt.Errorf("it answered CONNECT with HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))}
}

func readRefusal(method string, response *http.Response) error {
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10)) // the status is enough to go on
	var f failure
	if json.Unmarshal(text, &f) == nil && f.Error.Code != 0 {
		return (*fault.Error)(&f.Error)
	}
	if location := response.Header.Get("Location"); location != "" {
		return fmt.Errorf("the answer is a redirect to %.300q, which is not followed; give the server's own URL", location)
	}
	err := fmt.Errorf("the server answered with status %d: %.300q", response.StatusCode, bytes.TrimSpace(text))
	switch response.StatusCode {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout: // from a proxy
		if method == http.MethodGet {
			return noAnswer{err}
		}
		return fmt.Errorf("%w; the change may or may not have been made", err)
	}
	return err
}

// IsServer reports whether a server has its root at the URL. It fails if the answer
// leaves that open, as when a proxy cannot reach what is behind it.
func (c *Client) IsServer(ctx context.Context, root *url.URL) (bool, error) {
	response, err := c.sendTo(ctx, http.MethodGet, root.String()+"/healthz", nil)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound {
		return false, readRefusal(http.MethodGet, response)
	}
	return response.StatusCode == http.StatusOK, nil
}
