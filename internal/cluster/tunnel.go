package cluster

import (
	"crypto/rand"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/nats-io/nats.go"
)

// tunnels carry connections between this node and the others, many to a pipe.
// What arrives is served as HTTP.
type tunnels struct {
	conn   *nats.Conn
	self   string
	server *http.Server
	open   sync.WaitGroup

	mu     sync.Mutex
	byID   map[string]*tunnel
	dialed map[string]*tunnel // by node
	closed bool
}

// silence takes what net/http has to say of broken tunnels, which both ends notice.
var silence = log.New(io.Discard, "", 0)

type tunnel struct {
	pipe    *pipe
	session *yamux.Session
}

func pipeSubject(node, id string) string { return "callsign.pipe." + node + "." + id }

func openTunnels(conn *nats.Conn, self string, handler http.Handler) (*tunnels, error) {
	ts := &tunnels{conn: conn, self: self, byID: map[string]*tunnel{}, dialed: map[string]*tunnel{}}
	ts.server = &http.Server{Handler: handler, ErrorLog: silence}
	subscription, err := conn.Subscribe(pipeSubject(self, "*"), ts.receive)
	if err == nil {
		// Each connection's window bounds what can be waiting.
		err = subscription.SetPendingLimits(-1, -1)
	}
	return ts, err
}

func (ts *tunnels) receive(m *nats.Msg) {
	id := strings.TrimPrefix(m.Subject, pipeSubject(ts.self, ""))
	ts.mu.Lock()
	t := ts.byID[id]
	if t == nil && opensPipe(m.Data) {
		if t, _ = ts.start(id, m.Reply, yamux.Server); t != nil {
			ts.open.Go(func() { _ = ts.server.Serve(tunnelListener{t.session}) }) // until the tunnel breaks
		}
	}
	ts.mu.Unlock()
	if t != nil {
		t.pipe.receive(m.Data)
	} else if m.Reply != "" {
		_ = m.Respond(nil) // or else its keep-alive will tell the sender
	}
}

// start opens one end of a tunnel. The caller holds mu.
func (ts *tunnels) start(id, there string, end func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) (*tunnel, error) {
	if ts.closed {
		return nil, net.ErrClosed
	}
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.KeepAliveInterval = time.Second
	config.StreamCloseTimeout = 10 * time.Second
	config.MaxStreamWindowSize = 2 << 20
	p := newPipe(ts.conn, pipeSubject(ts.self, id), there)
	session, err := end(p, config)
	if err != nil {
		return nil, err
	}
	t := &tunnel{p, session}
	ts.byID[id] = t
	ts.open.Go(func() {
		<-session.CloseChan()
		ts.mu.Lock()
		defer ts.mu.Unlock()
		delete(ts.byID, id)
	})
	return t, nil
}

// dial opens a connection to another node.
func (ts *tunnels) dial(node string) (conn net.Conn, err error) {
	if ts == nil {
		return nil, errors.New("replication has not started")
	}
	ts.mu.Lock()
	t := ts.dialed[node]
	if t == nil || t.session.IsClosed() {
		id := rand.Text()
		if t, err = ts.start(id, pipeSubject(node, id), yamux.Client); err == nil {
			ts.dialed[node] = t
		}
	}
	ts.mu.Unlock()
	if err == nil {
		conn, err = t.session.Open()
	}
	if err != nil {
		return nil, err
	}
	return tunnelConn{conn}, nil
}

// keep breaks the tunnels to all but the given nodes.
func (ts *tunnels) keep(nodes []*beat) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for node, t := range ts.dialed {
		if !slices.ContainsFunc(nodes, func(b *beat) bool { return b.Node == node }) {
			_ = t.session.Close() // it cannot fail
			delete(ts.dialed, node)
		}
	}
}

func (ts *tunnels) close() {
	ts.mu.Lock()
	ts.closed = true
	for _, t := range ts.byID {
		_ = t.session.Close() // it cannot fail
	}
	ts.mu.Unlock()
	_ = ts.server.Close() // its listeners are closed already
	ts.open.Wait()
	_ = ts.conn.FlushTimeout(callTimeout) // so that the other ends hear of it
}

// A tunnelConn closes as a socket does. yamux would only close it for writing.
type tunnelConn struct{ net.Conn }

func (c tunnelConn) Close() error {
	return errors.Join(c.SetReadDeadline(time.Unix(1, 0)), c.Conn.Close())
}

type tunnelListener struct{ net.Listener }

func (l tunnelListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return tunnelConn{conn}, err
}
