package callsign

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/wire"
	"github.com/callsign-mq/callsign/internal/wsconn"
)

const (
	dialTimeout = 5 * time.Second
	// logonTimeout is long because a restarted server has every client's password
	// to check at once.
	logonTimeout = 30 * time.Second
	firstRetry   = 10 * time.Millisecond
	longestRetry = 2 * time.Second
)

// run serves one connection after another, until the client stops.
func (c *Client) run(l *link) {
	defer c.finish()
	for {
		err := l.serve()
		if c.stopping.Err() == nil && retryable(err) && !l.goodbye {
			c.notify(err)
			c.urlIndex++
			if l, err = c.connect(c.stopping, true); err == nil {
				c.notify(nil)
				continue
			}
		} else if l.goodbye {
			err = errClientClosed
		}
		c.stop(err)
		return
	}
}

func (c *Client) notify(lost error) {
	if c.options.onConnection == nil {
		return
	}
	previous, done := c.notified, make(chan struct{})
	c.notified = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		c.options.onConnection(lost)
	}()
}

// connect tries each URL in turn, and with persist goes round until ctx ends. The
// pauses are jittered, so that the clients of a restarted server come back apart.
func (c *Client) connect(ctx context.Context, persist bool) (*link, error) {
	pauses := backoff.ExponentialBackOff{
		InitialInterval: firstRetry, MaxInterval: longestRetry, Multiplier: 1.5, RandomizationFactor: 0.5,
	}
	var failures []error
	for pause := c.welcomed; ; pause = true {
		if pause {
			select {
			case <-time.After(pauses.NextBackOff()):
			case <-ctx.Done():
				return nil, errors.Join(append(failures, ctx.Err())...)
			}
		}
		failures = failures[:0]
		for range c.options.urls {
			url := c.options.urls[c.urlIndex%len(c.options.urls)]
			l, err := c.connectTo(ctx, url)
			if err == nil {
				return l, nil
			}
			if ctx.Err() != nil {
				return nil, fmt.Errorf("connect to %s: %w", url, ctx.Err())
			}
			if err = fmt.Errorf("connect to %s: %w", url, err); !retryable(err) {
				return nil, err
			}
			failures = append(failures, err)
			c.urlIndex++
		}
		if !persist {
			return nil, errors.Join(failures...)
		}
	}
}

func (c *Client) connectTo(ctx context.Context, url string) (*link, error) {
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := wsconn.Dial(dialing, url, wsconn.DialOptions{Protocol: wire.Subprotocol, TLS: c.options.tls})
	if err != nil {
		return nil, c.dialError(err)
	}
	defer context.AfterFunc(ctx, conn.Abort)()
	welcome, err := c.logon(conn)
	if err == nil {
		err = c.resolveDoubt(welcome)
	}
	if err != nil {
		conn.Abort()
		return nil, err
	}
	return c.attach(conn, welcome), nil
}

// dialError sorts out the failures that trying again cannot cure. Once the client
// has worked, most are put down to a proxy or a server that is being replaced.
func (c *Client) dialError(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && !c.welcomed {
		return err
	}
	code := fault.Unavailable
	if refused, ok := errors.AsType[*wsconn.RefusedError](err); ok {
		switch {
		case refused.Status == http.StatusUnauthorized:
			code = fault.Unauthenticated
		case refused.Status == http.StatusForbidden:
			code = fault.Forbidden
		case refused.Status == http.StatusNotFound && !c.welcomed:
			code = fault.NoChannel
		}
	}
	return fmt.Errorf("%w: %w", code, err)
}

func (c *Client) logon(conn *wsconn.Conn) (*wire.Welcome, error) {
	if conn.Protocol() != wire.Subprotocol {
		return nil, fault.New(fault.Protocol, "the server does not speak %s", wire.Subprotocol)
	}
	logon := wire.Append(nil, &wire.Logon{
		Version: wire.Version, User: c.options.user, Password: c.options.password,
		Name: c.name, Token: c.token, Resume: c.welcomed, Outbox: c.outbox.ID(),
	})
	if len(logon) > wire.MaxLogonBytes {
		return nil, fault.New(fault.Limit, "the user and password must fit in %d bytes", wire.MaxLogonBytes)
	}
	conn.SetReadLimit(wire.MaxFrameBytes)
	conn.SetReadDeadline(time.Now().Add(logonTimeout))
	defer conn.SetReadDeadline(time.Time{})
	if err := conn.Send(wsconn.Binary, logon); err != nil {
		return nil, disconnected(err)
	}
	for {
		_, data, err := conn.Read()
		if err != nil {
			return nil, disconnected(err)
		}
		if t := wire.TypeOf(data); !t.Known() || t == wire.TypeHeartbeat {
			continue
		}
		frame, err := wire.Decode(data)
		switch f := frame.(type) {
		case nil:
			return nil, err
		case *wire.Welcome:
			return f, nil
		case *wire.Closed:
			return nil, f.Err
		}
		return nil, fault.New(fault.Protocol, "the server answered the logon with %s", frame.Type())
	}
}

func disconnected(err error) error { return fmt.Errorf("%w: %w", fault.Disconnected, err) }

// resolveDoubt deals with waiting messages whose numbers another process has
// reached. Only the first logon can offer a choice: later, calls wait on those
// numbers, and the server refuses to resume a client whose name has been used.
func (c *Client) resolveDoubt(w *wire.Welcome) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	doubtful := outgoing(c.outbox.InDoubt(w.LastSeq, w.Writer))
	if len(doubtful) == 0 {
		return nil
	}
	if c.welcomed || c.options.resend == nil {
		return &InDoubtError{Name: w.Name, Messages: doubtful}
	}
	var discard []uint64
	for _, m := range doubtful {
		if !c.options.resend(m) {
			discard = append(discard, m.Seq)
		}
	}
	return c.outbox.Renumber(w.LastSeq, discard)
}

// attach makes conn the client's connection, and queues all that is unanswered.
func (c *Client) attach(conn *wsconn.Conn, w *wire.Welcome) *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.welcomed {
		c.welcomed, c.name = true, w.Name
	}
	l := newLink(c, conn, w)
	c.link = l
	c.outbox.Resume(w.LastSeq)
	c.settled(w.LastSeq, false)
	for s := range c.subs {
		l.schedule(s)
	}
	for _, op := range slices.Sorted(maps.Keys(c.calls)) {
		l.calls = append(l.calls, c.calls[op].frame)
	}
	l.wakeWriter()
	return l
}
