package server

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/callsign-mq/callsign/internal/transport/connloop"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// sockets keeps count of the open connections, and has the loop that serves them.
type sockets struct {
	plain    atomic.Int64 // still in the listener's or net/http's hands
	served   sync.WaitGroup
	loop     connloop.Loop
	arrivals arrivals

	mu       sync.Mutex
	reserved int
	open     map[*wsconn.Conn]struct{}
	refusing bool
	closing  bool
}

func (ss *sockets) track(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		ss.arrivals.closed(wsconn.Socket(conn))
	}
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

// Connections returns how many WebSocket and MQTT connections are open.
func (s *Server) Connections() int {
	s.sockets.mu.Lock()
	defer s.sockets.mu.Unlock()
	return s.sockets.reserved
}

// reserve makes room for one client, until release.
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
	ss.loop.Close()
}
