package callsign

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/transport/wire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// Token has the client log on with the JWT that source returns, in place of a password.
//
// The client calls source for each logon, and again from half of a token's life on, until
// it gets a newer one. It hands that over on the open connection, so nothing is lost or
// delivered again. If none comes in time, the server ends the connection, and the client
// keeps trying to make another. Source should cache its token, as an oauth2.TokenSource
// does. It may be called from several goroutines, and must return when ctx ends.
func Token(source func(ctx context.Context) (string, error)) Option {
	return func(o *options) { o.tokenSource = source }
}

// Certificate has the client show wss:// servers the certificate in certFile, whose key is
// in keyFile. Both are PEM, and are read again for each connection. Without a password or a
// token, the certificate's common name is the user.
func Certificate(certFile, keyFile string) Option {
	return func(o *options) { o.certFile, o.keyFile = certFile, keyFile }
}

func (o *options) loadCertificate() error {
	if o.certFile == "" && o.keyFile == "" {
		return nil
	}
	o.tls = o.tls.Clone()
	if o.tls == nil {
		o.tls = new(tls.Config)
	}
	return wsconn.ShowCertificate(o.tls, o.certFile, o.keyFile)
}

// refusedCertificate reports whether a server has ended the handshake over the client's
// certificate. Package tls has no type for the alerts that it receives.
func refusedCertificate(err error) bool {
	remote, ok := errors.AsType[*net.OpError](err)
	return ok && remote.Op == "remote error" && strings.Contains(remote.Err.Error(), "certificate")
}

// currentPassword returns the password, or else a token from the source.
func (o *options) currentPassword(ctx context.Context) (string, error) {
	if o.tokenSource == nil {
		return o.password, nil
	}
	token, err := o.tokenSource(ctx)
	if err != nil {
		return "", fmt.Errorf("%w: get a token: %w", fault.Unavailable, err)
	}
	return strings.TrimSpace(token), nil
}

// awaitingToken makes the refusal of a token a reason to try again, once one has worked.
func (c *Client) awaitingToken(err error) error {
	if c.options.tokenSource != nil && c.welcomed && errors.Is(err, fault.Unauthenticated) {
		return fmt.Errorf("%w: waiting for a newer token: %w", fault.Unavailable, err)
	}
	return err
}

// expiryOf reads when a token expires, without checking it. It is zero if it does not say.
func expiryOf(token string) time.Time {
	var claims struct {
		Expiry float64 `json:"exp"`
	}
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(text, &claims) != nil || claims.Expiry <= 0 {
		return time.Time{}
	}
	return time.Unix(int64(claims.Expiry), 0)
}

// renewTokens keeps the connection alive beyond the token that it logged on with. It asks
// each time that half of what was left has passed, so a cached token is soon replaced.
func (l *link) renewTokens(token string) {
	const leastPause, mostPause = 250 * time.Millisecond, time.Hour
	if expiryOf(token).IsZero() || l.client.oldServer.Load() {
		return
	}
	c := l.client
	ctx, cancel := context.WithCancel(c.stopping)
	defer cancel()
	go func() {
		select {
		case <-l.ended:
			cancel()
		case <-ctx.Done():
		}
	}()
	failing := false
	for pause(ctx, min(max(time.Until(expiryOf(token))/2, leastPause), mostPause), nil) {
		next, err := c.options.currentPassword(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			c.options.logger.Warn("cannot renew the token; trying again", "error", err)
		}
		failing = err != nil
		if !expiryOf(next).After(expiryOf(token)) {
			continue
		}
		token = next
		c.mu.Lock()
		l.calls = append(l.calls, wire.Append(nil, &wire.Renew{Token: token}))
		l.wakeWriter()
		c.mu.Unlock()
	}
}
