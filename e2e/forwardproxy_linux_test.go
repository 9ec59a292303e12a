package e2e

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

// forwardProxy serves the user "out", and leads only to one server.
func forwardProxy(t *testing.T, server string) (url string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	plain := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Host = server }, Transport: &http.Transport{DisableKeepAlives: true}}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic b3V0Omh1bnRlcjI=":
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Host != notLoopback(server):
			w.WriteHeader(http.StatusBadGateway)
		case r.Method != http.MethodConnect:
			plain.ServeHTTP(w, r)
		default:
			tunnel(w, server)
		}
	}))
	t.Cleanup(proxy.Close)
	return "http://out:hunter2@" + proxy.Listener.Addr().String(), requests
}

func tunnel(w http.ResponseWriter, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(server, client); server.Close() }()
	_, _ = io.Copy(client, server)
}

// notLoopback spells a loopback address so that it is not exempt from proxies. It
// needs no name to be resolved, and dialled directly it still means this machine.
func notLoopback(address string) string { return strings.Replace(address, "127.0.0.1", "0.0.0.0", 1) }

func withProxies(env []string, args ...string) testproc.Command {
	unset := []string{"HTTP_PROXY=", "HTTPS_PROXY=", "NO_PROXY=", "http_proxy=", "https_proxy=", "no_proxy="}
	return testproc.Command{Args: args, Env: append(unset, env...)}
}

func TestCommandsUseTheProxyInTheEnvironment(t *testing.T) {
	s := startWithDesk(t)
	proxy, requests := forwardProxy(t, s.Addr)
	url := "ws://" + notLoopback(s.Addr) + "/channel"
	for _, c := range []struct {
		env  []string
		used bool
	}{
		{[]string{"HTTP_PROXY=" + proxy}, true},
		{[]string{"http_proxy=" + proxy}, true},
		{[]string{"HTTPS_PROXY=" + proxy}, false},
		{[]string{"HTTP_PROXY=" + proxy, "NO_PROXY=0.0.0.0"}, false},
	} {
		for _, args := range [][]string{{"pub", "{}"}, {"status"}} {
			before := requests.Load()
			withProxies(c.env, append(args, "--url", url)...).Output(t)
			if used := requests.Load() > before; used != c.used {
				t.Errorf("%s with %s: the proxy was used: %v", args[0], c.env, used)
			}
		}
	}

	// The proxy answers for a server that is down, and the command goes on to the next.
	down := "ws://" + notLoopback(testproc.FreeAddr(t)) + "/channel,"
	withProxies([]string{"HTTP_PROXY=" + proxy}, "durables", "purge", "desk.all", "--yes", "--url", down+url).Output(t)

	refused := withProxies([]string{"HTTP_PROXY=" + strings.Replace(proxy, "out:", "other:", 1)}, "pub", "{}", "--wait", "0", "--url", url).Run(t)
	wantFailure(t, refused, "through the proxy", "password")
	if strings.Contains(refused.Stderr, "hunter2") {
		t.Errorf("the proxy's password shows in %s", refused.Stderr)
	}
}

func TestTheServerIsVerifiedThroughAProxysTunnel(t *testing.T) {
	s := testproc.StartTLSServer(t, "")
	proxy, requests := forwardProxy(t, s.Addr)
	for _, command := range []testproc.Command{s.Client("pub", "{}"), s.Client("status")} {
		before := requests.Load()
		command.Args = append(command.Args, "--url", "wss://"+notLoopback(s.Addr)+"/channel")
		wantFailure(t, withProxies([]string{"HTTPS_PROXY=" + proxy}, command.Args...).Run(t), "certificate is valid for", "not 0.0.0.0")
		if requests.Load() == before {
			t.Errorf("%s did not use the proxy", command.Args[0])
		}
	}
}
