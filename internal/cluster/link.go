package cluster

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

const (
	// linkTimeout bounds the making of a link.
	linkTimeout = 10 * time.Second
	// maxDials is how many links are made at once. The handshakes of all the clients
	// that return after a failover would leave the beats waiting for a CPU.
	maxDials = 32
	// spareLinks may be open beyond the limit, so that clients never keep beats out.
	spareLinks = 64
	// redialEvery is the least time between two attempts to open a link for beats.
	redialEvery = 250 * time.Millisecond
)

// A purpose is what a link carries.
type purpose uint8

const (
	forHTTP purpose = iota
	forBeats
)

// silence takes what net/http has to say of broken links, which both ends notice.
var silence = log.New(io.Discard, "", 0)

// links are the connections between this node and the others, apart from NATS's
// routes. Each is mutual TLS on a socket of its own, begins with the two nodes'
// names, and then carries beats, or HTTP: one passed-through client, or one copy.
type links struct {
	self     string
	security *tls.Config
	roster   *roster
	most     func() int
	peers    *directory
	beats    func(link net.Conn, node string) // returns when the link has broken
	accepted *acceptQueue
	dials    chan struct{} // has an element for each link that is being made
	server   *http.Server
	workers  sync.WaitGroup

	mu   sync.Mutex
	open map[*linkSocket]linkState // nil once closed
}

type linkState struct {
	node   string // empty until the names are exchanged, and for beats
	dialed bool
	since  time.Time
}

// A linkSocket lies under a link's TLS.
type linkSocket struct {
	*net.TCPConn
	links *links
}

func (s *linkSocket) Close() error {
	s.links.mu.Lock()
	delete(s.links.open, s)
	s.links.mu.Unlock()
	return s.TCPConn.Close()
}

// sever ends a link that another node has opened, so that its user fails and closes it. The connection
// loop would never hear of a socket that is closed under it, and would keep the client's session.
func (s *linkSocket) sever() {
	if runtime.GOOS != "linux" { // there is no loop, and a shutdown may wake no waiting call
		_ = s.TCPConn.Close()
		return
	}
	_, _ = s.CloseRead(), s.CloseWrite() // they fail only if the link has ended already
}

func newLinks(config Config, security *tls.Config, roster *roster, beats func(net.Conn, string)) *links {
	return &links{
		self: config.Node, security: security, roster: roster, most: config.MaxLinks, beats: beats,
		peers:    &directory{roster: roster, listed: config.Peers, answers: map[string]process{}},
		accepted: newAcceptQueue(), dials: make(chan struct{}, maxDials), open: map[*linkSocket]linkState{},
	}
}

// start serves the links that other nodes open, until stop is called.
func (l *links) start(handler http.Handler) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	l.server = &http.Server{Handler: handler, ConnContext: edge.WithSocket, ReadTimeout: edge.RequestTimeout, ErrorLog: silence}
	l.workers.Go(func() { _ = l.server.Serve(l.accepted) }) // until it is closed
	l.workers.Go(func() { l.tend(ctx) })
	return func() {
		cancel()
		l.mu.Lock()
		for socket := range l.open {
			_ = socket.TCPConn.Close()
		}
		l.open = nil
		l.mu.Unlock()
		_ = l.accepted.Close()
		_ = l.server.Close() // its sockets are closed already
		l.workers.Wait()
	}
}

func (l *links) adopt(tcp *net.TCPConn, node string, dialed bool) *linkSocket {
	limitUnsent(tcp)
	socket := &linkSocket{tcp, l}
	l.track(socket, node, dialed)
	return socket
}

// track notes what is known of a socket. It closes one that comes too late, or is
// one too many, so that links cannot take the files that storage needs.
func (l *links) track(socket *linkSocket, node string, dialed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, known := l.open[socket]
	if l.open == nil || !known && len(l.open) >= l.most()+spareLinks || node != "" && len(l.open) > l.most() {
		_ = socket.TCPConn.Close()
		return
	}
	l.open[socket] = linkState{node, dialed, time.Now()}
}

// closeUnreachable breaks the links with nodes that have stopped answering, so that
// nobody waits on a frozen one. A node may hear us, and dial, before we hear it.
func (l *links) closeUnreachable() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for socket, state := range l.open {
		// A handshake has its own time-out, and so do beats.
		switch {
		case state.node == "" || l.roster.reaches(state.node):
		case state.dialed:
			_ = socket.TCPConn.Close()
			delete(l.open, socket)
		case time.Since(state.since) > contactTimeout:
			socket.sever()
		}
	}
}

// accept takes a socket that has come to the cluster's port. It does not block.
func (l *links) accept(tcp *net.TCPConn) {
	socket := l.adopt(tcp, "", false)
	l.workers.Go(func() {
		conn := wsconn.ServerTLS(socket, l.security)
		other, wanted, err := l.exchangeNames(conn, forHTTP)
		node := other.node
		if err == nil && wanted == forHTTP {
			l.track(socket, node, false)
			l.accepted.push(conn)
			return
		}
		// After an error, a route from the same peer fails too, and is logged.
		if err == nil && wanted == forBeats && node != l.self {
			l.beats(conn, node)
		}
		_ = socket.Close()
	})
}

// dial opens a link to a node.
func (l *links) dial(ctx context.Context, node string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	// A connect to a machine that is gone would outlast the election of its successor.
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		for reshaped := l.roster.reshaped.next(); ctx.Err() == nil && l.roster.reaches(node); reshaped = l.roster.reshaped.next() {
			await(ctx, reshaped, linkTimeout)
		}
		cancel()
	})

	address, err := l.peers.await(ctx, node)
	if err != nil {
		return nil, err
	}
	select {
	case l.dials <- struct{}{}:
		defer func() { <-l.dials }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	conn, found, err := l.connect(ctx, address, node, forHTTP)
	if err == nil && found != (process{node, l.roster.beatOf(node).Run}) {
		_ = conn.NetConn().Close()
		err = fmt.Errorf("another process answered, as node %q", found.node)
	}
	if err != nil {
		return nil, fmt.Errorf("connect to node %q at %s: %w", node, address, err)
	}
	return conn, nil
}

// ask returns who answers at an address.
func (l *links) ask(ctx context.Context, address string) (process, error) {
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	conn, found, err := l.connect(ctx, address, "", forHTTP)
	if err == nil {
		_ = conn.Close()
	}
	return found, err
}

// connect opens a link to an address, which ends if the expected node stops answering.
func (l *links) connect(ctx context.Context, address, expected string, wanted purpose) (conn *tls.Conn, found process, err error) {
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, process{}, err
	}
	socket := l.adopt(tcp.(*net.TCPConn), expected, true)
	disarm := context.AfterFunc(ctx, func() { _ = socket.Close() })
	conn = tls.Client(socket, l.security)
	err = requestHandover(ctx, socket)
	if err == nil {
		found, _, err = l.exchangeNames(conn, wanted)
	}
	if inTime := disarm(); !inTime {
		err = ctx.Err()
	}
	if err != nil {
		_ = socket.Close()
		return nil, process{}, err
	}
	return conn, found, nil
}

// A greeting comes before a node's name. The dialer's purpose counts.
type greeting struct {
	Purpose   purpose
	Run       uint64
	NameBytes uint16
}

// exchangeNames completes the handshake.
func (l *links) exchangeNames(conn *tls.Conn, own purpose) (other process, wanted purpose, err error) {
	_ = conn.SetDeadline(time.Now().Add(linkTimeout)) // on a closed socket the write fails too
	sent, err := binary.Append(nil, binary.BigEndian, greeting{own, l.roster.run, uint16(len(l.self))})
	if err == nil {
		_, err = conn.Write(append(sent, l.self...))
	}
	var g greeting
	if err == nil {
		err = binary.Read(conn, binary.BigEndian, &g)
	}
	name := make([]byte, g.NameBytes)
	if err == nil {
		_, err = io.ReadFull(conn, name)
	}
	if err != nil {
		return process{}, 0, err
	}
	return process{string(name), g.Run}, g.Purpose, conn.SetDeadline(time.Time{})
}
