package server

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/cluster"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/eftl"
	"github.com/callsign-mq/callsign/internal/native"
	"github.com/callsign-mq/callsign/internal/wsconn"
)

const stoppingReason = "the server is stopping"

// serveWebSocket upgrades a request for any channel, known or not, so that a
// client learns nothing before it has authenticated. With a node, the client may be
// relayed to another.
func (s *Server) serveWebSocket(w http.ResponseWriter, r *http.Request, node *cluster.Node) {
	set := s.settings.Load()
	if !s.sockets.reserve(set.limits.clients) {
		reason := stoppingReason
		if s.running.Err() == nil {
			reason = limitReason(set)
			s.warnOfLimit(set)
		}
		w.Header().Set("Connection", "close")
		w.Header().Set("Retry-After", "1")
		http.Error(w, reason, http.StatusServiceUnavailable)
		return
	}
	conn, err := wsconn.Upgrade(w, r, edge.NativeProtocol, edge.EFTLProtocol)
	if err != nil {
		s.sockets.release(nil)
		s.logger.Warn("connection ended before logon", "address", r.RemoteAddr, "cause", err)
		return
	}
	serve := eftl.Serve
	if conn.Protocol() == edge.NativeProtocol {
		serve = native.Serve
	}
	env := s.env(r, strings.Trim(r.URL.Path, "/"))
	if node != nil {
		serve = relayed(node, r, serve)
	}
	s.sockets.add(conn)
	// Returning frees net/http's buffers and the deep stack of this goroutine.
	go func() {
		defer s.sockets.release(conn)
		serve(conn, env)
		conn.Wait()
	}()
}

// sockets keeps count of the open connections, and of the goroutines behind them.
type sockets struct {
	plain  atomic.Int64 // still in net/http's hands
	served sync.WaitGroup

	mu       sync.Mutex
	reserved int
	open     map[*wsconn.Conn]struct{}
	refusing bool
	closing  bool
}

func (ss *sockets) track(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		ss.plain.Add(1)
	case http.StateHijacked, http.StateClosed:
		ss.plain.Add(-1)
	}
}

func (ss *sockets) count() int {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.reserved + int(ss.plain.Load())
}

// reserve makes room for one WebSocket, until release.
func (ss *sockets) reserve(limit int) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.refusing || ss.reserved >= limit {
		return false
	}
	ss.reserved++
	ss.served.Add(1)
	return true
}

func (ss *sockets) add(conn *wsconn.Conn) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.open == nil {
		ss.open = map[*wsconn.Conn]struct{}{}
	}
	ss.open[conn] = struct{}{}
	if ss.closing {
		conn.Close(wsconn.StatusRestart, stoppingReason)
	}
}

func (ss *sockets) release(conn *wsconn.Conn) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	delete(ss.open, conn)
	ss.reserved--
	ss.served.Done()
}

func (ss *sockets) refuseMore() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.refusing = true
}

// closeAll waits for every connection to end. Those with a session have been told
// to by the broker; the rest are closed when the grace is over.
func (ss *sockets) closeAll(grace context.Context) {
	defer context.AfterFunc(grace, func() {
		ss.mu.Lock()
		defer ss.mu.Unlock()
		ss.closing = true
		for conn := range ss.open {
			conn.Close(wsconn.StatusRestart, stoppingReason)
		}
	})()
	ss.served.Wait()
}
