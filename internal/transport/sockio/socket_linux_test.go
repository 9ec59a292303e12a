package sockio

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// unpolled returns a socket that has left the runtime's poller, and its peer.
func unpolled(t *testing.T) (*socket, net.Conn) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testkit.Must(t, err)
	defer l.Close()
	peer, err := net.Dial("tcp", l.Addr().String())
	testkit.Must(t, err)
	accepted, err := l.AcceptTCP()
	testkit.Must(t, err)
	s := Wrap(accepted).(*socket)
	t.Cleanup(func() { _, _ = s.Close(), peer.Close() })
	if !s.unpoll() {
		t.Fatal("a new socket stayed in the runtime's poller")
	}
	return s, peer
}

func (s *socket) unpoll() (left bool) {
	LeaveRuntimePoller((*rawSocket)(s))
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inRuntime == nil
}

func TestASocketOutsideThePollerIsStillANetConn(t *testing.T) {
	s, peer := unpolled(t)
	if got, want := s.RemoteAddr().String(), peer.LocalAddr().String(); got != want {
		t.Errorf("the peer is at %s, want %s", got, want)
	}
	testkit.Must(t, s.SetReadDeadline(time.Now().Add(time.Millisecond)))
	if s.unpoll() {
		t.Error("a deadline was lost")
	}
	_, err := s.Read(make([]byte, 1))
	if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past the deadline: %v", err)
	}
	testkit.Must(t, s.SetReadDeadline(time.Time{}))
	s.unpoll()
	testkit.Must(t, s.CloseWrite())
	if _, err := peer.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("after CloseWrite the peer read %v", err)
	}
	testkit.Must(t, s.Close())
	if _, err := s.Write([]byte("x")); !errors.Is(err, net.ErrClosed) || !errors.Is(s.Close(), net.ErrClosed) {
		t.Errorf("a write after Close: %v", err)
	}
}

func TestCloseEndsAWait(t *testing.T) {
	s, _ := unpolled(t)
	failure := make(chan error)
	go func() { failure <- (*rawSocket)(s).Read(func(uintptr) bool { return false }) }()
	for s.unpoll() {
		runtime.Gosched()
	}
	testkit.Must(t, s.Close())
	if err := <-failure; !errors.Is(err, net.ErrClosed) {
		t.Errorf("the wait ended with %v", err)
	}
}

func TestNoByteIsLostWhileASocketComesAndGoes(t *testing.T) {
	const rounds, size = 200, 64 << 10
	s, peer := unpolled(t)
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { _, _ = io.Copy(peer, struct{ io.Reader }{peer}) })
	workers.Go(func() {
		for i := range rounds {
			s.unpoll()
			if _, err := s.Write(append(make([]byte, size-1), byte(i))); err != nil {
				t.Error(err)
			}
		}
	})
	defer s.Close()
	got := make([]byte, size)
	for i := range rounds {
		for rest := got; len(rest) > 0; s.unpoll() {
			testkit.Must(t, (*rawSocket)(s).Read(func(fd uintptr) bool {
				n, err := Read(fd, rest)
				rest = rest[max(n, 0):]
				return !errors.Is(err, syscall.EAGAIN)
			}))
		}
		if got[size-1] != byte(i) {
			t.Fatalf("block %d came back as %d", i, got[size-1])
		}
	}
}
