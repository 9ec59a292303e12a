package server

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/testing/testcert"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

func TestAtTheConnectionLimitClientsAreToldAndProbesStillWork(t *testing.T) {
	s := startSite(t, "max_connections: 2")
	first, second := s.connect(), s.connect()
	if _, err := s.try(); err == nil || !strings.Contains(err.Error(), "limit of 2 connections (max_connections)") {
		t.Fatalf("got %v", err)
	}
	if status, _, _ := s.request(http.MethodGet, "/readyz"); status != http.StatusOK {
		t.Errorf("the probe got %d", status)
	}
	s.must(s.publish(second))
	s.must(first.Close(s.ctx))
	s.connect(callsign.WaitForServer())

	s.must(s.reload("max_connections: 3"))
	s.connect()
}

func TestSocketsLeaveFilesForStorage(t *testing.T) {
	for _, files := range []int{256, 1024, 65536, 1 << 20} {
		if l := fitLimits(100_000, files, 100); l.clients < min(files/2, 100_000) || l.sockets <= l.clients || files-l.sockets < min(files/4, 4096) {
			t.Errorf("with %d files: %+v", files, l)
		}
	}
	if l := fitLimits(100_000, 20_000, 1); l.clients < 19_000 || l.sockets > 19_500 {
		t.Errorf("with one channel and 20,000 files: %+v", l)
	}
}

func TestConnectionsThatNeverLogOnAreClosed(t *testing.T) {
	const config = "logon_timeout: 500ms\n"
	s := startSite(t, config)
	var ends []func() error
	for _, address := range []string{s.Addr(), startSite(t, config+testcert.New(t).YAML()).Addr()} {
		socket, err := net.Dial("tcp", address)
		s.must(err)
		defer socket.Close()
		s.must(socket.SetDeadline(time.Now().Add(time.Minute)))
		ends = append(ends, func() error {
			_, err := io.ReadAll(socket)
			return err
		})
	}
	for _, protocol := range []string{edge.NativeProtocol, edge.EFTLProtocol} {
		conn, err := wsconn.Dial(s.ctx, s.URL("channel"), wsconn.DialOptions{Protocol: protocol})
		s.must(err)
		defer conn.Abort()
		conn.SetReadDeadline(time.Now().Add(time.Minute))
		ends = append(ends, func() (err error) {
			for err == nil {
				_, _, err = conn.Read()
			}
			if _, closed := err.(*wsconn.CloseError); closed { //nolint:errorlint // Read does not wrap it.
				return nil
			}
			return err
		})
	}
	for _, awaitEnd := range ends {
		s.must(awaitEnd())
	}
}

func TestCloseDoesNotWaitForConnectionsThatSayNothing(t *testing.T) {
	s := startSite(t, "logon_timeout: 1h")
	socket, err := net.Dial("tcp", s.Addr())
	s.must(err)
	defer socket.Close()
	conn, err := wsconn.Dial(s.ctx, s.URL("channel"), wsconn.DialOptions{Protocol: edge.NativeProtocol})
	s.must(err)
	closed := make(chan error)
	go func() { closed <- s.Close() }()
	conn.SetReadDeadline(time.Now().Add(time.Minute))
	if _, _, err := conn.Read(); err == nil || !strings.Contains(err.Error(), stoppingReason) {
		t.Errorf("got %v", err)
	}
	conn.Abort()
	s.must(<-closed)
}
