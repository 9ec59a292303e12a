package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/edge/auth"
)

// A site is a server with a configuration file and a log that a test can read.
type site struct {
	*Server
	t    *testing.T
	ctx  context.Context // ends long after a working server has answered
	file string

	logMu sync.Mutex
	log   bytes.Buffer
}

func startSite(t *testing.T, config string) *site {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &site{t: t, ctx: ctx, file: filepath.Join(t.TempDir(), "callsign.yaml")}
	s.must(os.WriteFile(s.file, []byte(cmp.Or(config, "{}")), 0o600))
	s.Server = StartTestWith(t, Options{ConfigFile: s.file, LogOutput: s})
	return s
}

func (s *site) Write(p []byte) (int, error) {
	s.logMu.Lock()
	defer s.logMu.Unlock()
	return s.log.Write(p)
}

func (s *site) logged(text string) bool {
	s.logQueue.Flush()
	s.logMu.Lock()
	defer s.logMu.Unlock()
	return strings.Contains(s.log.String(), text)
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) want(err, kind error) {
	s.t.Helper()
	if !errors.Is(err, kind) {
		s.t.Fatalf("got %v, want %v", err, kind)
	}
}

func (s *site) reload(config string) error {
	s.t.Helper()
	s.must(os.WriteFile(s.file, []byte(cmp.Or(config, "{}")), 0o600))
	return s.Reload()
}

func (s *site) try(options ...callsign.Option) (*callsign.Client, error) {
	client, err := callsign.Connect(s.ctx, s.URL("channel"), options...)
	if err == nil {
		s.t.Cleanup(func() { _ = client.Close(s.ctx) })
	}
	return client, err
}

func (s *site) connect(options ...callsign.Option) *callsign.Client {
	s.t.Helper()
	client, err := s.try(options...)
	s.must(err)
	return client
}

func (s *site) refuses(kind error, options ...callsign.Option) {
	s.t.Helper()
	_, err := s.try(options...)
	s.want(err, kind)
}

func (s *site) publish(client *callsign.Client) error { return client.Publish(s.ctx, []byte(`{}`)) }

// awaitEnd returns why a client has stopped.
func (s *site) awaitEnd(client *callsign.Client) error {
	select {
	case <-client.Done():
	case <-s.ctx.Done():
	}
	return client.Err()
}

// request makes a plain request with headers in the form "Name: value", and
// returns the response with its body.
func (s *site) request(method, path string, headers ...string) (status int, header http.Header, body string) {
	s.t.Helper()
	r, err := http.NewRequestWithContext(s.ctx, method, "http://"+s.Addr()+path, nil)
	s.must(err)
	setHeaders(r, headers)
	transport := new(http.Transport)
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(r)
	s.must(err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusSwitchingProtocols {
		return response.StatusCode, response.Header, ""
	}
	text, err := io.ReadAll(response.Body)
	s.must(err)
	return response.StatusCode, response.Header, string(text)
}

func setHeaders(r *http.Request, headers []string) {
	for _, line := range headers {
		if name, value, _ := strings.Cut(line, ": "); name == "Host" {
			r.Host = value
		} else {
			r.Header.Set(name, value)
		}
	}
}

func upgrading(headers ...string) []string {
	return append(headers, "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==")
}

var hashes sync.Map

// userLine is the configuration of a user. The same password keeps its hash.
func userLine(name, password string, groups ...string) string {
	hash, _ := auth.HashPassword(password, auth.MinCost)
	text, _ := hashes.LoadOrStore(password, hash.Text())
	return fmt.Sprintf("  %s: {password_hash: %q, groups: [%s]}\n", name, text, strings.Join(groups, ", "))
}
