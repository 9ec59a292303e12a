package server

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestWhichRequestsCountAsForeign(t *testing.T) {
	const (
		loopback, lan, secure = "127.0.0.1", "192.0.2.1", "192.0.2.1 with TLS"
		listed                = "allowed_origins: [https://desk.example]\nallowed_hosts: [mq.example]\n"
	)
	users := "users:\n" + userLine("mia", "secret")
	for _, c := range []struct {
		name, config, arrival string
		headers               []string
		admitted              bool
	}{
		{"curl", "", loopback, []string{"Host: 127.0.0.1:8585"}, true},
		{"curl by a container's name", "", lan, []string{"Host: callsign:8585"}, true},
		{"a client library by any name", "", lan, upgrading("Host: mq.example"), true},
		{"our own console", "", lan, []string{"Host: 192.0.2.1:8585", "Origin: http://192.0.2.1:8585"}, true},
		{"our own console over TLS", "", secure, []string{"Host: mq.example", "Origin: https://mq.example"}, true},
		{"a link to the console", "", loopback, []string{"Host: localhost", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}, true},
		{"a local page", "", loopback, upgrading("Host: localhost:8585", "Origin: http://localhost:3000"), true},
		{"a local page by IPv6", "", loopback, upgrading("Host: localhost:8585", "Origin: http://[::1]:3000"), true},
		{"a listed page", listed, lan, upgrading("Host: mq.example", "Origin: https://desk.example"), true},
		{"a listed host", listed, loopback, []string{"Host: MQ.example.:8585"}, true},
		{"any page, if asked for", "allowed_origins: ['*']", lan, upgrading("Host: mq.example", "Origin: null"), true},
		{"a password by any name", users, lan, []string{"Host: mq.example", "Authorization: Basic bWlhOg=="}, true},

		{"a foreign page", listed, loopback, upgrading("Host: localhost", "Origin: https://other.example"), false},
		{"a foreign page with a password", users, lan, []string{"Host: 192.0.2.1", "Origin: https://other.example", "Authorization: Basic bWlhOg=="}, false},
		{"a listed page's other scheme", listed, lan, upgrading("Host: mq.example", "Origin: http://desk.example"), false},
		{"a listed page's other port", listed, lan, upgrading("Host: mq.example", "Origin: https://desk.example:444"), false},
		{"a name that only starts as ours", listed, loopback, upgrading("Host: localhost", "Origin: http://localhost.other.example"), false},
		{"a sandboxed page", "", loopback, upgrading("Host: localhost", "Origin: null"), false},
		{"another machine's local page", "", lan, upgrading("Host: 192.0.2.1", "Origin: http://localhost:3000"), false},
		{"our name without our TLS", "", secure, upgrading("Host: mq.example", "Origin: http://mq.example"), false},
		{"a foreign image", "", loopback, []string{"Host: localhost", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: image"}, false},
		{"a rebound page's socket", listed, loopback, upgrading("Host: other.example:8585", "Origin: http://other.example:8585"), false},
		{"a rebound page's GET", listed, lan, []string{"Host: other.example:8585"}, false},
		{"a rebound page's idle password", "", loopback, []string{"Host: other.example", "Authorization: Basic bWlhOg=="}, false},
		{"a rebound short name", "", loopback, []string{"Host: not-this-machine"}, false},
	} {
		set, err := loadSettings(Options{Config: c.config})
		if err != nil {
			t.Fatal(err)
		}
		address, _, hasTLS := strings.Cut(c.arrival, " ")
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(address)})
		r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		r.RemoteAddr = address + ":50000"
		setHeaders(r, c.headers)
		if hasTLS {
			r.TLS = new(tls.ConnectionState)
		}
		if err := set.admit(r); (err == nil) != c.admitted {
			t.Errorf("%s: got %v, want admitted = %v", c.name, err, c.admitted)
		}
	}
}

func TestAForeignPageGetsInOnlyOnceItIsListed(t *testing.T) {
	const origin = "https://desk.example"
	s := startSite(t, "")
	preflight := []string{"Origin: " + origin, "Access-Control-Request-Method: POST", "Access-Control-Request-Headers: authorization"}
	for _, c := range []struct {
		method, path string
		headers      []string
		listed       int
	}{
		{http.MethodGet, "/channel", upgrading("Origin: " + origin), http.StatusSwitchingProtocols},
		{http.MethodGet, "/metrics", []string{"Origin: " + origin}, http.StatusOK},
		{http.MethodOptions, "/channel/messages", preflight, http.StatusNoContent},
	} {
		s.must(s.reload(""))
		status, header, body := s.request(c.method, c.path, c.headers...)
		if status != http.StatusForbidden || header.Get("Access-Control-Allow-Origin") != "" || !strings.Contains(body, "allowed_origins") {
			t.Errorf("%s: got %d %q, %v", c.path, status, body, header)
		}
		s.must(s.reload("allowed_origins: [" + origin + "]"))
		status, header, body = s.request(c.method, c.path, c.headers...)
		if status != c.listed || status != http.StatusSwitchingProtocols && header.Get("Access-Control-Allow-Origin") != origin {
			t.Errorf("%s, once listed: got %d %.100q, %v", c.path, status, body, header)
		}
	}
}

func TestAReboundNameReachesOnlyTheProbes(t *testing.T) {
	s := startSite(t, "")
	for path, want := range map[string]int{
		"/readyz": http.StatusOK, "/healthz": http.StatusOK,
		"/": http.StatusForbidden, "/metrics": http.StatusForbidden, "/api/v1/status": http.StatusForbidden,
	} {
		if status, _, body := s.request(http.MethodGet, path, "Host: other.example"); status != want {
			t.Errorf("%s: got %d %q, want %d", path, status, body, want)
		}
	}
}

func TestAPathIsNeverTidiedIntoAnotherMapOrKey(t *testing.T) {
	s := startSite(t, "")
	// Tidied, the first two would destroy a map, and the others would name another key.
	for _, path := range []string{"//prices", "/prices/.", "/prices/a/../b", "/prices/http://host/page"} {
		status, _, body := s.request(http.MethodDelete, "/map/v1/kvmap"+path)
		if status != http.StatusBadRequest || !strings.Contains(body, "%2F") {
			t.Errorf("%s: got %d %q", path, status, body)
		}
	}
	for _, path := range []string{"/prices/%2E", "/prices/http:%2F%2Fhost/page/", "/prices/..a"} {
		if status, _, body := s.request(http.MethodDelete, "/map/v1/kvmap"+path); status != http.StatusOK {
			t.Errorf("%s: got %d %q", path, status, body)
		}
	}
}
