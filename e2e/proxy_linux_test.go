package e2e

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
	"github.com/callsign-mq/callsign/internal/testing/testproxy"
)

var realTimeouts = flag.Bool("real-timeouts", false, "keep the proxies' 60 s and the server's keep_alive, which takes over two minutes")

// A proxied is a server under /mq/, and another with the same users at the proxy's root.
type proxied struct {
	*testing.T
	testproxy.Proxy
	server, root *testproc.Server
	web          *http.Client
}

// visitor is the address of the HTTP client, which unlike the proxy's is not trusted.
const visitor = "127.0.0.9"

func throughEachProxy(t *testing.T, config string, edits map[string][]string, test func(proxied)) {
	var running sync.WaitGroup // these mostly wait, so they run together however few cores there are
	for _, program := range testproxy.Programs {
		running.Go(func() {
			t.Run(program, func(t *testing.T) {
				config := testproxy.ServerConfig(t) + config
				p := proxied{T: t, server: testproc.StartServer(t, config), root: testproc.StartServer(t, config)}
				p.Proxy = testproxy.Start(t, program, testproxy.Options{Server: p.server.Addr, Site: p.root.Addr, Edits: edits[program]})
				dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(visitor)}}
				p.web = &http.Client{Transport: &http.Transport{TLSClientConfig: p.TLS, DialContext: dialer.DialContext, DisableKeepAlives: true}}
				test(p)
			})
		})
	}
	running.Wait()
}

func (p proxied) channelURL() string { return "wss://" + p.Addr + "/mq/channel" }

func (p proxied) command(url string, args ...string) testproc.Command {
	return as(testproxy.User, testproxy.Password, testproc.Command{Args: append(args, "--url", url, "--ca", p.CA)})
}

func (p proxied) run(args ...string) string {
	p.Helper()
	return p.command(p.channelURL(), args...).Output(p)
}

func (p proxied) call(ctx context.Context, method, path, body string) (*http.Response, error) {
	r := testkit.Value(http.NewRequestWithContext(ctx, method, "https://"+p.Addr+"/mq"+path, strings.NewReader(body)))
	r.SetBasicAuth(testproxy.User, testproxy.Password)
	r.Header.Set("X-Forwarded-For", "203.0.113.9") // forged
	return p.web.Do(r)
}

// open returns the body of a successful response.
func (p proxied) open(method, path, body string) io.Reader {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), 4*testproc.Patience)
	p.Cleanup(cancel)
	response, err := p.call(ctx, method, path, body)
	testkit.Must(p, err)
	p.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		p.Fatalf("%s: got %s", path, response.Status)
	}
	return response.Body
}

func (p proxied) wantLine(stream io.Reader, text string) {
	p.Helper()
	for lines := bufio.NewScanner(stream); lines.Scan(); {
		if strings.Contains(lines.Text(), text) {
			return
		}
	}
	p.Errorf("the response ended without %s", text)
}

func TestTheManualsProxyConfigurations(t *testing.T) {
	throughEachProxy(t, "", nil, func(p proxied) {
		commandsKeepThePrefix(p)
		requestsArriveUnchanged(p)
		longPollsEndWithTheirClient(p)
	})
}

func commandsKeepThePrefix(p proxied) {
	atRoot := p.root.URL("channel")
	p.command(atRoot, "sub", "--name", "desk", "--durable", "all", "--count", "0").Output(p)
	p.command(atRoot, "pub", `{"at":"root"}`).Output(p)
	p.run("sub", "--name", "desk", "--durable", "all", "--count", "0")
	for _, url := range []string{p.channelURL(), "https://" + p.Addr + "/mq/", "https://" + p.Addr + "/mq", "https://" + p.Addr + "/mq/live", "wss://" + p.Addr + "/mq"} {
		p.run("pub", `{"at":"mq"}`)
		p.command(url, "durables", "purge", "desk.all", "--channel", "channel", "--yes").Output(p)
		if got := p.run("durables", "peek", "desk.all", "--json"); strings.Contains(got, "mq") {
			p.Errorf("a purge at %s left %s", url, got)
		}
	}
	mistyped := p.command("https://"+p.Addr+"/mqq", "durables", "purge", "desk.all", "--channel", "channel", "--yes")
	wantFailure(p.T, mistyped.Run(p), "neither a channel nor the path prefix")

	p.run("pub", `{"last":"mq"}`)
	file := filepath.Join(p.TempDir(), "backup.tar")
	p.run("backup", file)
	if backup := string(testkit.Value(os.ReadFile(file))); !strings.Contains(backup, `{"last":"mq"}`) {
		p.Error("the backup is of another server")
	}
	sameLines(p.T, p.run("sub", "--name", "desk", "--durable", "all", "--count", "1"), `{"last":"mq"}`+"\n")
	sameLines(p.T, p.command(atRoot, "sub", "--name", "desk", "--durable", "all", "--count", "1").Output(p), `{"at":"root"}`+"\n")
	if log := p.root.Stderr(); strings.Contains(log, "administrator's action") {
		p.Errorf("the server at the root was touched:\n%s", log)
	}
}

func requestsArriveUnchanged(p proxied) {
	client := testkit.Value(callsign.Connect(p.Context(), "wss://"+p.Addr+"/mq/map", callsign.User(testproxy.User, testproxy.Password), callsign.CAFile(p.CA)))
	defer client.Close(p.Context())
	p.open(http.MethodPost, "/map/v1/kvmap/prices/a%2F%2E%2E%2Fb%20c", `{"bid":17}`)
	if value, err := client.Map("prices").Get(p.Context(), "a/../b c"); string(value) != `{"bid":17}` {
		p.Errorf("the key has %s, %v", value, err)
	}
	p.wantLine(p.open(http.MethodPost, "/live/v1/publish", strings.Repeat(padded(500_000)+"\n", 6)), `"code":0`)
}

func longPollsEndWithTheirClient(p proxied) {
	ctx, hangUp := context.WithCancel(p.Context())
	var polling sync.WaitGroup
	defer polling.Wait()
	defer hangUp()
	polling.Go(func() {
		if response, err := p.call(ctx, http.MethodPost, "/channel/v1/fetch/d?name=poller&timeout=10m", ""); err == nil {
			response.Body.Close()
		}
	})
	connected := func() bool {
		time.Sleep(20 * time.Millisecond)
		names := testkit.Value(io.ReadAll(p.open(http.MethodGet, "/api/v1/channels/channel/names?name=poller", "")))
		return strings.Contains(string(names), `"address":"`+visitor+`","since"`)
	}
	testproc.Eventually(p, "the poll to show with the client's own address", connected)
	hangUp()
	testproc.Eventually(p, "the poll to end", func() bool { return !connected() })
}

// idleTimes returns a proxy's idle timeout, a silence that outlasts it, and the
// server's configuration to go with them.
func idleTimes() (timeout string, silence time.Duration, config string) {
	if *realTimeouts {
		return "60s", 130 * time.Second, ""
	}
	return "3s", 5 * time.Second, "keep_alive: 400ms\n"
}

func TestIdleClientsOutlastAProxysDefaultTimeout(t *testing.T) {
	timeout, silence, config := idleTimes()
	edits := map[string][]string{"nginx": {"11m", timeout}, "haproxy": {"11m", timeout, "60s", timeout}}
	config += "logon_timeout: 10m\nheartbeats: {native: {interval: 240s, timeout: 600s}}\n"
	throughEachProxy(t, config, edits, func(p proxied) {
		live := "wss://" + p.Addr + "/mq/live"
		options := eftltest.Options{User: testproxy.User, Password: testproxy.Password, TLS: p.TLS}
		sdk := testkit.Value(eftltest.Connect(live, options))
		defer sdk.Drop()
		testkit.Value(sdk.Subscribe(eftltest.Call{}))
		beforeLogon := testkit.Value(eftltest.Dial(live, options))
		defer beforeLogon.Close()
		sub := p.command(live, "sub", "--count", "1").Start(p)
		watch := p.open(http.MethodGet, "/live/v1/watch", "")

		if _, err := sdk.NextWithin(silence); !errors.Is(err, os.ErrDeadlineExceeded) {
			p.Fatalf("the idle eFTL client got %v", err)
		}
		p.command(live, "pub", `{"n":1}`).Output(p)
		if _, err := sdk.Next(); err != nil {
			p.Errorf("the eFTL client got %v", err)
		}
		p.wantLine(watch, `data: {"n":1}`)
		if result := sub.Wait(); result.Stdout != `{"n":1}`+"\n" || strings.Contains(result.Stderr, "reconnecting") {
			p.Errorf("sub gave %+v", result)
		}
		testkit.Must(p, beforeLogon.Send(`{"op":1,"protocol":1,"user":"mia","password":"secret"}`))
		if welcome, err := beforeLogon.Receive(); welcome.ClientID == "" {
			p.Errorf("a late login got %v", cmp.Or(err, errors.New(welcome.Text)))
		}
	})
}

func TestALongPollOutlastsAProxysOtherTimeouts(t *testing.T) {
	timeout, silence, _ := idleTimes()
	throughEachProxy(t, "", map[string][]string{"nginx": {"11m", "11m"}, "haproxy": {"11m", "11m", "60s", timeout}}, func(p proxied) {
		p.wantLine(p.open(http.MethodPost, "/channel/v1/fetch/d?name=poller&timeout="+silence.String(), ""), `"messages":[]`)
	})
}

func TestAProxyThatDropsUpgradeIsNamed(t *testing.T) {
	server := testproc.StartServer(t, "")
	p := proxied{T: t, Proxy: testproxy.Start(t, "nginx", testproxy.Options{
		Server: server.Addr, Site: server.Addr, Edits: []string{"proxy_set_header Upgrade $http_upgrade;", ""},
	})}
	result := p.command(p.channelURL(), "pub", "{}").Run(t)
	wantFailure(t, result, "a proxy has removed the Upgrade header")
	if strings.Contains(result.Stderr, "no such channel") || strings.Contains(result.Stderr, "trying for") {
		t.Errorf("pub said %s", result.Stderr)
	}
}
