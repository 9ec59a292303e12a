package connloop_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/testing/testcert"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/transport/connloop"
	"github.com/callsign-mq/callsign/internal/transport/sockio"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

const patience = 20 * time.Second

var trusting = &tls.Config{InsecureSkipVerify: true}

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(2) // all connections share one poller
	goleak.VerifyTestMain(m)
}

// An echo answers a frame with its length, and with where it was handled.
type echo struct {
	*site
	socket *wsconn.Conn
	conn   *connloop.Conn
	out    *wsconn.Writer
}

func (e *echo) Open(conn *connloop.Conn) {
	e.conn = conn
	if e.deadline > 0 {
		e.socket.SetReadDeadline(time.Now().Add(e.deadline))
	}
}

func (e *echo) Frame(f connloop.Frame) error {
	if string(f.Payload) == "wait" {
		e.conn.Detach()
		e.waiting <- struct{}{}
		<-e.proceed
	}
	if string(f.Payload) == "job" && e.conn.OnLoop() {
		e.conn.AfterRound(e.site)
	}
	e.out.Append(wsconn.Text, fmt.Appendf(nil, "%d bytes, on the loop: %t", len(f.Payload), e.conn.OnLoop()))
	return nil
}

func (e *echo) Drained() { _ = e.out.Flush() }

func (e *echo) Closed(err error) {
	e.socket.Abort()
	e.closed <- err
}

type site struct {
	t                *testing.T
	url              string
	deadline         time.Duration
	accepted         chan *wsconn.Conn
	waiting, proceed chan struct{}
	closed           chan error
}

// Run makes a site a job that takes as long as the test likes.
func (s *site) Run() {
	s.waiting <- struct{}{}
	<-s.proceed
}

func (s *site) Start() { go s.Run() }

// A listener accepts sockets as the server does.
type listener struct {
	*net.TCPListener
	tls *tls.Config // may be nil
}

func (l listener) Accept() (net.Conn, error) {
	socket, err := l.AcceptTCP()
	switch {
	case err != nil:
		return nil, err
	case l.tls != nil:
		return wsconn.ServerTLS(sockio.Wrap(socket), l.tls), nil
	}
	return sockio.Wrap(socket), nil
}

// overBoth runs a test with and without TLS.
func overBoth(t *testing.T, test func(*testing.T, *site)) {
	for _, scheme := range []string{"ws", "wss"} {
		t.Run(scheme, func(t *testing.T) { test(t, newSite(t, scheme, 0)) })
	}
}

func newSite(t *testing.T, scheme string, deadline time.Duration) *site {
	s := &site{
		t: t, deadline: deadline, accepted: make(chan *wsconn.Conn, 1),
		waiting: make(chan struct{}), proceed: make(chan struct{}), closed: make(chan error, 1000),
	}
	var loop connloop.Loop
	var served sync.WaitGroup
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		socket, err := wsconn.Upgrade(w, r)
		if err != nil {
			t.Error(err)
			return
		}
		served.Add(1)
		s.accepted <- socket
		loop.Serve(edge.WebSocketInput{Conn: socket}, &echo{site: s, socket: socket, out: socket.NewWriter()}, served.Done)
	}))
	l := listener{TCPListener: server.Listener.(*net.TCPListener)}
	if scheme == "wss" {
		files := testcert.New(t)
		certificate, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		testkit.Must(t, err)
		l.tls = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	server.Listener = l
	server.Start()
	t.Cleanup(func() {
		server.Close()
		served.Wait()
		loop.Close()
	})
	s.url = strings.Replace(server.URL, "http", scheme, 1)
	return s
}

func (s *site) dial() (client, server *wsconn.Conn) {
	client, err := wsconn.Dial(s.t.Context(), s.url, wsconn.DialOptions{TLS: trusting})
	testkit.Must(s.t, err)
	s.t.Cleanup(client.Abort)
	client.SetReadDeadline(time.Now().Add(patience))
	return client, <-s.accepted
}

func (s *site) answer(client *wsconn.Conn) string {
	s.t.Helper()
	_, answer, err := client.Read()
	testkit.Must(s.t, err)
	return string(answer)
}

func (s *site) ask(client *wsconn.Conn, text string) string {
	s.t.Helper()
	testkit.Must(s.t, client.Send(wsconn.Text, []byte(text)))
	return s.answer(client)
}

func (s *site) await(what string, done func() bool) {
	s.t.Helper()
	for end := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			s.t.Fatal("gave up waiting until " + what)
		}
	}
}

func (s *site) awaitLoop(client *wsconn.Conn) {
	s.t.Helper()
	s.await("the loop serves the client", func() bool { return s.ask(client, "x") == "1 bytes, on the loop: true" })
}

func (s *site) wantClosed(want error) {
	s.t.Helper()
	select {
	case err := <-s.closed:
		if !errors.Is(err, want) {
			s.t.Errorf("closed with %v, want %v", err, want)
		}
	case <-time.After(patience):
		s.t.Fatal("the handler was not closed")
	}
}

func TestIdleConnectionsHaveNoGoroutine(t *testing.T) { overBoth(t, idleConnections) }

func idleConnections(_ *testing.T, s *site) {
	before := runtime.NumGoroutine()
	for range 50 {
		client, _ := s.dial()
		s.ask(client, "x")
	}
	s.await("few goroutines are left", func() bool { return runtime.NumGoroutine() < before+10 })
}

func TestAHandlerThatWaitsHoldsUpNobodyAndReturnsToTheLoop(t *testing.T) { overBoth(t, handlerWaits) }

func handlerWaits(t *testing.T, s *site) {
	slow, _ := s.dial()
	other, _ := s.dial()
	s.awaitLoop(slow)
	testkit.Must(t, slow.Send(wsconn.Text, []byte("wait")))
	<-s.waiting
	testkit.Must(t, slow.Send(wsconn.Text, []byte("second")))
	s.awaitLoop(other)
	close(s.proceed)
	if first, second := s.answer(slow), s.answer(slow); first != "4 bytes, on the loop: false" || !strings.HasPrefix(second, "6 bytes") {
		t.Errorf("got %q and %q", first, second)
	}
	s.awaitLoop(slow)
}

func TestHalfAFrameHoldsUpNobody(t *testing.T) {
	s := newSite(t, "ws", 0)
	var socket net.Conn
	slow, err := wsconn.Dial(t.Context(), s.url, wsconn.DialOptions{NetDial: func(_ context.Context, network, address string) (_ net.Conn, err error) {
		socket, err = net.Dial(network, address)
		return socket, err
	}})
	testkit.Must(t, err)
	defer slow.Abort()
	<-s.accepted
	other, _ := s.dial()
	frame := []byte{0x81, 0x83, 0, 0, 0, 0, 'a', 'b', 'c'}
	for _, split := range []int{1, 7} {
		s.awaitLoop(slow)
		_, err = socket.Write(frame[:split])
		testkit.Must(t, err)
		for range 3 {
			s.awaitLoop(other)
		}
		time.Sleep(150 * time.Millisecond) // longer than a connection stays detached
		_, err = socket.Write(frame[split:])
		testkit.Must(t, err)
		if got := s.answer(slow); got != "3 bytes, on the loop: false" {
			t.Errorf("got %q", got)
		}
	}
}

func TestALargeFrameIsHandledOffTheLoop(t *testing.T) {
	s := newSite(t, "ws", 0)
	client, _ := s.dial()
	for range 3 { // the read buffer grows until one read takes it whole
		time.Sleep(150 * time.Millisecond) // longer than a connection stays detached
		if got := s.ask(client, strings.Repeat("x", 20_000)); got != "20000 bytes, on the loop: false" {
			t.Errorf("got %q", got)
		}
	}
}

func TestAJobThatTakesLongLosesTheLoop(t *testing.T) {
	s := newSite(t, "ws", 0)
	defer close(s.proceed)
	client, _ := s.dial()
	other, _ := s.dial()
	for range 2 {
		s.awaitLoop(client)
		s.await("the loop has a job", func() bool { return s.ask(client, "job") == "3 bytes, on the loop: true" })
		<-s.waiting
		s.awaitLoop(other)
	}
}

// A trickle passes on what is written to it only when asked to.
type trickle struct {
	net.Conn
	holding bool
	held    []byte
}

func (c *trickle) Write(p []byte) (int, error) {
	if !c.holding {
		return c.Conn.Write(p)
	}
	c.held = append(c.held, p...)
	return len(p), nil
}

func TestNoInputIsLeftWaitingInsideTLS(t *testing.T) {
	s, socket := newSite(t, "wss", 0), new(trickle)
	client, err := wsconn.Dial(t.Context(), s.url, wsconn.DialOptions{TLS: trusting, NetDial: func(_ context.Context, network, address string) (_ net.Conn, err error) {
		socket.Conn, err = net.Dial(network, address)
		return socket, err
	}})
	testkit.Must(t, err)
	defer client.Abort()
	client.SetReadDeadline(time.Now().Add(patience))
	<-s.accepted
	other, _ := s.dial()
	random := rand.New(rand.NewPCG(1, 1))
	for range 10 {
		socket.holding = false
		s.awaitLoop(client)
		socket.holding = true
		sizes := make([]int, 1+random.IntN(40))
		for i := range sizes {
			sizes[i] = 1 + random.IntN(200)
			testkit.Must(t, client.Send(wsconn.Text, make([]byte, sizes[i])))
		}
		cut := random.IntN(len(socket.held)) // most likely inside a record
		for _, part := range [][]byte{socket.held[:cut], socket.held[cut:]} {
			_, err := socket.Conn.Write(part)
			testkit.Must(t, err)
			s.awaitLoop(other)
		}
		socket.held = nil
		for _, size := range sizes {
			if got := s.answer(client); !strings.HasPrefix(got, fmt.Sprint(size, " bytes")) {
				t.Fatalf("got %q for %d bytes", got, size)
			}
		}
	}
}

func TestClosingAnIdleConnectionClosesItsHandler(t *testing.T) { overBoth(t, closeIdle) }

func closeIdle(_ *testing.T, s *site) {
	client, server := s.dial()
	s.awaitLoop(client)
	s.await("it is idle", func() bool { return server.Silence() > 10*time.Millisecond })
	server.Close(wsconn.StatusRestart, "")
	s.wantClosed(wsconn.ErrClosed)

	client, _ = s.dial()
	s.awaitLoop(client)
	client.Abort()
	s.wantClosed(io.EOF)
}

func TestAHandlersReadDeadlineHolds(t *testing.T) {
	s := newSite(t, "ws", 50*time.Millisecond)
	s.dial()
	s.wantClosed(os.ErrDeadlineExceeded)
}
