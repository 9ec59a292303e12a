package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

// Each node gets the same clients, so two of the three relay them.
func TestEveryNodeOfAClusterWorksBehindAProxy(t *testing.T) {
	const proxy, stranger, client = "127.0.0.8", "127.0.0.9", "198.51.100.7"
	peers := []string{testproc.FreeAddr(t), testproc.FreeAddr(t), testproc.FreeAddr(t)}
	var nodes []*testproc.Server
	for i, listen := range peers {
		node := testproc.NewServer(t, fmt.Sprintf(`
cluster: {node: n%d, listen: %q, peers: ["%s"], secret: the same on every node}
channels: {channel: {}}
anonymous: true
trusted_proxies: [%s]
keep_alive: 200ms
heartbeats: {eftl: {interval: 1s, timeout: 2s}}
`, i, listen, strings.Join(peers, `", "`), proxy))
		node.Launch()
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.Await("the node was ready", func() bool { time.Sleep(50 * time.Millisecond); return node.Ready() })
	}
	// logged waits until some node has a line of its log with all the texts.
	logged := func(name, address, cause string) {
		t.Helper()
		testproc.Eventually(t, fmt.Sprintf("a record of %s at %s", name, address), func() bool {
			for _, node := range nodes {
				for line := range strings.Lines(node.Stderr()) {
					if strings.Contains(line, "name="+name+" ") && strings.Contains(line, "address="+address) && strings.Contains(line, cause) {
						return true
					}
				}
			}
			return false
		})
	}

	headers := http.Header{"X-Forwarded-For": {"203.0.113.9, " + client}, "Callsign-Client": {"203.0.113.9:1"}}
	var checks []func()
	for i, node := range nodes {
		for from, want := range map[string]string{proxy: client, stranger: stranger} {
			name := fmt.Sprintf("n%d-%s", i, from)
			dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
			socket, _, _, err := ws.Dialer{NetDial: dialer.DialContext, Header: ws.HandshakeHeaderHTTP(headers)}.Dial(t.Context(), node.URL("channel"))
			testkit.Must(t, err)
			defer socket.Close()
			testkit.Must(t, socket.SetDeadline(time.Now().Add(testproc.Patience)))
			if frame, err := readFrame(socket); frame.Header.OpCode != ws.OpPing {
				t.Fatalf("before its login, %s got %+v, %v", name, frame, err)
			}
			testkit.Must(t, ws.WriteFrame(socket, ws.MaskFrame(ws.NewTextFrame([]byte(`{"op":1,"protocol":1,"client_id":"`+name+`"}`)))))
			pings := make(chan int, 1)
			go func() { pings <- answerOnlyPings(socket) }()

			checks = append(checks, func() {
				logged(name, want, "nothing was heard")
				if count := <-pings; count == 0 {
					t.Errorf("%s got no ping after its login", name)
				}
				deleteName(t, dialer, node, headers, name)
				logged(name, want, "administrator's action")
			})
		}
	}
	for _, check := range checks {
		check()
	}
}

func readFrame(socket net.Conn) (frame ws.Frame, err error) {
	frame.Header, err = ws.ReadHeader(socket)
	if err == nil {
		frame.Payload, err = io.ReadAll(io.LimitReader(socket, frame.Header.Length))
	}
	return frame, err
}

// answerOnlyPings acts as the SDK of a program that hangs, until it is disconnected.
func answerOnlyPings(socket net.Conn) (pings int) {
	for {
		frame, err := readFrame(socket)
		if err != nil || frame.Header.OpCode == ws.OpClose {
			return pings
		}
		if frame.Header.OpCode == ws.OpPing {
			pings++
			_ = ws.WriteFrame(socket, ws.MaskFrame(ws.NewPongFrame(frame.Payload))) // the next read fails too
		}
	}
}

func deleteName(t *testing.T, from net.Dialer, node *testproc.Server, headers http.Header, name string) {
	t.Helper()
	url := "http://" + node.Addr + "/api/v1/channels/channel/names/delete"
	request := testkit.Value(http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(`{"name":"`+name+`"}`)))
	request.Header = headers
	response, err := (&http.Transport{DialContext: from.DialContext, DisableKeepAlives: true}).RoundTrip(request)
	testkit.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("delete %s: %s", name, response.Status)
	}
}
