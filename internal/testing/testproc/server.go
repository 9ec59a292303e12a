package testproc

import (
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/testing/testcert"
)

// A Server is "callsign serve" on a loopback address and a data folder that it
// keeps across restarts. Process is its latest run.
type Server struct {
	*Process
	Addr       string
	Data       string
	ConfigFile string // empty until Configure
	Program    string // as in Command, for the next start

	ca string // the certificate's file, if the server has TLS
	t  testing.TB
}

// StartServer starts a server with a YAML configuration, or with none if config
// is empty, and waits until it is ready.
func StartServer(t testing.TB, config string) *Server {
	t.Helper()
	s := NewServer(t, config)
	s.Start()
	return s
}

// StartTLSServer is StartServer with a fresh certificate, which Client trusts.
func StartTLSServer(t testing.TB, config string) *Server {
	t.Helper()
	pair := testcert.New(t)
	s := NewServer(t, pair.YAML()+config)
	s.ca = pair.Cert
	s.Start()
	return s
}

// NewServer is StartServer without the start.
func NewServer(t testing.TB, config string) *Server {
	t.Helper()
	s := &Server{Addr: FreeAddr(t), Data: filepath.Join(t.TempDir(), "data"), t: t}
	if config != "" {
		s.Configure(config)
	}
	return s
}

// Configure writes the configuration file, for the next start or reload.
func (s *Server) Configure(config string) {
	s.t.Helper()
	if s.ConfigFile == "" {
		s.ConfigFile = filepath.Join(s.t.TempDir(), "callsign.yaml")
	}
	if err := os.WriteFile(s.ConfigFile, []byte(config), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// Launch starts the process and does not wait for it to be ready.
func (s *Server) Launch() {
	s.t.Helper()
	args := []string{"serve", "--listen", s.Addr, "--data", s.Data}
	if s.ConfigFile != "" {
		args = append(args, "--config", s.ConfigFile)
	}
	s.Process = Command{Program: s.Program, Args: args}.Start(s.t)
}

// Start starts the process and waits until it is ready.
func (s *Server) Start() {
	s.t.Helper()
	s.Launch()
	s.Await("the server was ready", s.Ready)
}

// Crash kills the server as kill -9 does, and starts it again.
func (s *Server) Crash() {
	s.t.Helper()
	s.Kill()
	s.Start()
}

// Stop sends SIGTERM, after which the server must exit with success.
func (s *Server) Stop() {
	s.t.Helper()
	s.Signal(syscall.SIGTERM)
	s.Output()
}

var probe = http.Client{
	Timeout:   5 * time.Second,
	Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
}

// Ready reports whether /readyz answers 200.
func (s *Server) Ready() bool {
	response, err := probe.Get(s.url("http", "readyz"))
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// URL returns the address of one of the server's channels.
func (s *Server) URL(channel string) string { return s.url("ws", channel) }

func (s *Server) url(scheme, path string) string {
	if s.ca != "" {
		scheme += "s"
	}
	return scheme + "://" + s.Addr + "/" + path
}

// Client returns a client command, such as "pub", for the default channel.
func (s *Server) Client(command string, args ...string) Command {
	first := []string{command, "--url", s.URL("channel")}
	if s.ca != "" {
		first = append(first, "--ca", s.ca)
	}
	return Command{Args: append(first, args...)}
}

// FreeAddr returns a loopback address on which nothing listens. Its port lies
// below those that systems give to outgoing connections, so that none of them
// takes it while a server is down.
func FreeAddr(t testing.TB) string {
	t.Helper()
	const lowest, ports, tries = 10_000, 22_000, 100
	var err error
	for range tries {
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", lowest+rand.IntN(ports)))
		if err == nil {
			defer listener.Close()
			return listener.Addr().String()
		}
	}
	t.Fatalf("find a free port: %v", err)
	return ""
}
