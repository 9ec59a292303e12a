package cluster

import (
	"net"
	"sync"
)

// An acceptQueue is a net.Listener for connections that are accepted elsewhere.
type acceptQueue struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newAcceptQueue() *acceptQueue {
	return &acceptQueue{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *acceptQueue) push(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		_ = conn.Close()
	}
}

func (q *acceptQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *acceptQueue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *acceptQueue) Addr() net.Addr { return &net.TCPAddr{} }
