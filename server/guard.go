package server

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/callsign-mq/callsign/internal/config"
	"github.com/callsign-mq/callsign/internal/wsconn"
)

// guard keeps foreign web pages from using a visitor's browser to reach the
// server, and refuses an ambiguous path. It reports whether to go on, and has
// answered the request if not.
func (s *Server) guard(w http.ResponseWriter, r *http.Request) bool {
	if err := s.settings.Load().admit(r); err != nil {
		s.originWarning.Do(func() { s.logger.Warn("request refused", "address", r.RemoteAddr, "cause", err) })
		http.Error(w, err.Error(), http.StatusForbidden)
		return false
	}
	if untidyCall.MatchString(r.URL.EscapedPath()) {
		http.Error(w, "the path has a step that is empty, . or ..; inside a name or a key, write / as %2F and . as %2E", http.StatusBadRequest)
		return false
	}
	header := w.Header()
	header.Set("Vary", "Origin")
	origin := r.Header.Get("Origin")
	if origin == "" {
		return true
	}
	header.Set("Access-Control-Allow-Origin", origin)
	if r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != "" {
		header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
		header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		header.Set("Access-Control-Max-Age", "600")
		w.WriteHeader(http.StatusNoContent)
		return false
	}
	return true
}

// untidyCall finds a step that is empty, . or .. in the path of a call. The mux would
// redirect it to a tidy path, where removing a key can become destroying a map.
var untidyCall = regexp.MustCompile(`/v1(/.*)?/(/|\.\.?(/|$))`)

func (set *settings) admit(r *http.Request) error {
	if origin := r.Header.Get("Origin"); origin != "" {
		return set.admitOrigin(r, origin)
	}
	if wsconn.IsUpgrade(r) {
		return nil // a browser would have sent its origin
	}
	// Browsers send no origin for an image or a link, nor for a GET from the page's
	// own host name, which its owner may have pointed at us.
	if site := r.Header.Get("Sec-Fetch-Site"); (site == "cross-site" || site == "same-site") && !opensConsole(r) {
		return fmt.Errorf("a %s request must carry an origin that allowed_origins lists", site)
	}
	if _, _, ok := r.BasicAuth(); ok && len(set.Users) > 0 {
		return nil // such a page has no password, and the handler checks this one
	}
	return set.admitHost(r)
}

func (set *settings) admitOrigin(r *http.Request, origin string) error {
	normal, host, ok := config.NormalOrigin(origin)
	if slices.Contains(set.AllowedOrigins, config.Any) || ok && slices.Contains(set.AllowedOrigins, normal) {
		return nil
	}
	if ok && config.IsLoopbackHost(host) && arrivedOnLoopback(r) {
		return nil
	}
	// A proxy in front may have taken TLS off, so https counts as ours either way.
	scheme, _, _ := strings.Cut(normal, "://")
	if own, _, _ := config.NormalOrigin(scheme + "://" + r.Host); ok && own == normal && (scheme == "https" || r.TLS == nil) {
		return set.admitHost(r)
	}
	return fmt.Errorf("pages from %.200q may not use this server; add that origin to allowed_origins", origin)
}

// admitHost refuses a host name that a stranger's DNS could have pointed at us.
func (set *settings) admitHost(r *http.Request) error {
	host := config.NormalHost(r.Host)
	_, notAddress := netip.ParseAddr(host)
	switch {
	case notAddress == nil, host == "", config.IsLoopbackHost(host):
	case r.TLS != nil: // the browser has checked the name against our certificate
	case host == config.NormalHost(set.Listen), host == machineName():
	case slices.Contains(set.AllowedHosts, host), slices.Contains(set.AllowedHosts, config.Any):
	case !strings.Contains(host, ".") && !arrivedOnLoopback(r): // a container's or a LAN's own name
	default:
		return fmt.Errorf("this server is not known as %.200q; add that name to allowed_hosts", host)
	}
	return nil
}

// opensConsole reports whether someone has followed a link to the front page.
func opensConsole(r *http.Request) bool {
	return r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
}

func arrivedOnLoopback(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ok && local.IP.IsLoopback()
}

var machineName = sync.OnceValue(func() string {
	name, _ := os.Hostname() // without one, nothing more is admitted
	return config.NormalHost(name)
})
