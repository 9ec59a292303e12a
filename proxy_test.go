package callsign_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
	"github.com/callsign-mq/callsign/internal/transport/wire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// A proxy stands between clients and a server, and loses what the test tells it to.
type proxy struct {
	t   testing.TB
	url string

	loseUp, loseDown atomic.Bool
	lost             atomic.Int64 // bytes
	accepted         atomic.Int64
	carried          atomic.Int64 // bytes
	bytesPerSecond   atomic.Int64 // in each direction; zero for no limit

	mu      sync.Mutex
	sockets []net.Conn
	blocked bool
}

func startProxy(t testing.TB, r *rig) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &proxy{t: t, url: "ws://" + listener.Addr().String() + "/channel"}
	var workers sync.WaitGroup
	workers.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			p.accepted.Add(1)
			if far := p.join(near, r.options.Listen); far != nil {
				workers.Go(func() { p.carry(near, far, &p.loseUp) })
				workers.Go(func() { p.carry(far, near, &p.loseDown) })
			}
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.block()
		workers.Wait()
	})
	return p
}

func (p *proxy) join(near net.Conn, address string) net.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.blocked {
		if far, err := net.Dial("tcp", address); err == nil {
			p.sockets = append(p.sockets, near, far)
			return far
		}
	}
	_ = near.Close()
	return nil
}

func (p *proxy) carry(from, to net.Conn, lose *atomic.Bool) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if rate := p.bytesPerSecond.Load(); rate > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
		}
		p.carried.Add(int64(n))
		if lose.Load() {
			p.lost.Add(int64(n))
			if err != nil {
				return
			}
		} else if _, writeErr := to.Write(buf[:n]); err != nil || writeErr != nil {
			_ = to.Close()
			return
		}
	}
}

// awaitLoss waits until some bytes have been lost.
func (p *proxy) awaitLoss() {
	testproc.Eventually(p.t, "the proxy to lose something", func() bool { return p.lost.Load() > 0 })
}

// block breaks every connection, and refuses new ones until mend.
func (p *proxy) block() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, socket := range p.sockets {
		_ = socket.Close()
	}
	p.sockets, p.blocked = nil, true
}

func (p *proxy) mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blocked = false
	p.loseUp.Store(false)
	p.loseDown.Store(false)
}

// cut breaks every connection, and lets new ones work.
func (p *proxy) cut() { p.block(); p.mend() }

// mockURL returns the address of a server that runs script for each WebSocket, once
// the client has sent its logon. The script may return at once and stay silent.
func mockURL(t testing.TB, script func(*wsconn.Conn)) string {
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := wsconn.Upgrade(w, r, wire.Subprotocol)
		if err != nil {
			return
		}
		defer conn.Abort()
		_, _, err = conn.Read()
		if err == nil {
			script(conn)
		}
		for err == nil {
			_, _, err = conn.Read()
		}
	}))
	t.Cleanup(mock.Close)
	return webSocketURL(mock)
}

func webSocketURL(s *httptest.Server) string {
	return "ws" + strings.TrimPrefix(s.URL, "http") + "/channel"
}

func send(conn *wsconn.Conn, frames ...wire.Frame) {
	for _, f := range frames {
		_ = conn.Send(wsconn.Binary, wire.Append(nil, f))
	}
}

// watchConnection returns an option that reports each loss and return on a channel.
func watchConnection() (callsign.Option, <-chan error) {
	changes := make(chan error, 1000)
	return callsign.OnConnection(func(lost error) { changes <- lost }), changes
}

// awaitReturn waits until a client that has lost its connection is back.
func awaitReturn(t testing.TB, changes <-chan error) {
	t.Helper()
	for lost := receive(t, changes); lost != nil; {
		lost = receive(t, changes)
	}
}

func receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-patient(t).Done():
		t.Fatal("nothing came")
	}
	return value
}

// meanwhile runs call on another goroutine, and returns where its error arrives.
func meanwhile(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}
