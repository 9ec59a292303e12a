package eftl_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/edge/auth"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
)

// withUsers configures andy, who may do everything, and mia, who may do nothing.
// The password of both is "secret".
func withUsers(t *testing.T) string {
	hash, err := auth.HashPassword("secret", auth.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf(`
users:
  andy: {password_hash: %q, groups: [desk]}
  mia: {password_hash: %[1]q}
channels:
  channel: {publish: [desk], subscribe: [desk]}
`, hash.Text())
}

func TestWelcomeHasAllThatTheSDKsNeed(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		got := r.connect(options{Dialect: d, ClientID: `desk "7" é`}).Welcome
		want := eftltest.Welcome{
			ClientID: `desk "7" é`, Token: got.Token, Protocol: 1, Timeout: 600, Heartbeat: 240,
			MaxSize: limit.MessageBytes, QoS: "true", Resume: "false", StopSupported: "true",
		}
		if got != want {
			r.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestUpgradeReplySuitsTheJavaAndCParsers(t *testing.T) {
	r := start(t, "")
	conn, err := net.Dial("tcp", r.server.Addr())
	r.must(err)
	defer conn.Close()
	_, err = fmt.Fprint(conn, "GET /channel?client_id=a%zz;b HTTP/1.1\r\nUpgrade: WebSocket\r\nConnection: Upgrade\r\nHost: 127.0.0.1\r\n"+
		"Sec-WebSocket-Extensions: permessage-deflate\r\nSec-WebSocket-Key: ZwBBwc3OIXibXG0LfnSlEA==\r\nSec-WebSocket-Version: 13\r\n\r\n")
	r.must(err)
	var reply string
	for in := bufio.NewReader(conn); !strings.HasSuffix(reply, "\r\n\r\n"); {
		line, err := in.ReadString('\n')
		r.must(err)
		reply += line
	}
	if !strings.HasPrefix(reply, "HTTP/1.1 101 Switching Protocols\r\n") || !strings.Contains(reply, "\r\nConnection: Upgrade\r\n") ||
		strings.Contains(reply, "deflate") || len(reply) > 1023 {
		t.Fatalf("the reply is %q", reply)
	}
}

func TestAssignedNameAndItsDurableSurviveAReconnect(t *testing.T) {
	r := start(t, "")
	c := r.connect(options{Dialect: eftltest.Python})
	name := c.Welcome.ClientID
	c.subscribe(call{Durable: "d"})
	c.Drop()
	r.publish(1)
	c.reconnect()
	c.expect(1)
	if other := r.connect(options{}).Welcome.ClientID; c.Welcome.ClientID != name || other == name {
		t.Fatalf("%q came back as %q, and a new program is %q", name, c.Welcome.ClientID, other)
	}
}

func TestNewcomerTakesTheNameAndTheOldProcessStaysOut(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		for _, r.channel = range []string{"live", "channel"} {
			old := r.connect(options{Dialect: d, ClientID: "desk"})
			newcomer := r.connect(options{Dialect: d, ClientID: "desk"})
			r.wantCode(old.closed(), 4000)
			r.wantCode(old.Reconnect(), 4000)
			r.must(newcomer.Publish(`{}`))
		}
	})
}

func TestSupersededProcessIsRefusedAfterARestart(t *testing.T) {
	r := start(t, "")
	old := r.connect(options{ClientID: "desk"})
	old.Drop()
	newcomer := r.connect(options{ClientID: "desk"})
	r.restart()
	old.URL = r.url()
	r.wantCode(old.Reconnect(), 4000)
	newcomer.reconnect()
}

func TestReconnectSucceedsWhileTheOldSocketSeemsAlive(t *testing.T) {
	inEachDialect(t, "", func(r *rig, d eftltest.Dialect) {
		c := r.connect(options{Dialect: d, ClientID: "desk"})
		token := c.Welcome.Token
		for range 3 { // C returns its first token every time
			c.reconnect()
			if c.Welcome.Resume != "true" || c.Welcome.Token != token {
				r.Fatalf("the welcome is %+v, after token %s", c.Welcome, token)
			}
		}
	})
}

func TestRestartClosesWithTheCodeAfterWhichEverySDKReconnects(t *testing.T) {
	r := start(t, "")
	c := r.connect(options{Dialect: eftltest.JS})
	ended := make(chan error)
	go func() { ended <- c.closed() }()
	r.must(r.server.Close())
	r.wantCode(<-ended, 1012)
}

func TestHeartbeatsKeepAnEchoingClientAndDropASilentOne(t *testing.T) {
	r := start(t, "heartbeats: {eftl: {interval: 1s, timeout: 2s}}")
	echoing, silent := r.connect(options{}), r.connect(options{})
	ended := make(chan error, 1)
	go func() { ended <- silent.closed() }()
	for range 3 {
		f, err := echoing.Socket.Receive()
		if err != nil || f.Op != 0 {
			t.Fatalf("got %s (%v), want a heartbeat", f.Text, err)
		}
		r.must(echoing.Socket.Send(f.Text))
	}
	r.wantCode(<-ended, 1012)
	r.must(echoing.Publish(`{}`))
}

func TestWrongPasswordClosesWith4002AndEvictsNobody(t *testing.T) {
	r := start(t, withUsers(t))
	holder := r.connect(options{ClientID: "desk", User: "andy", Password: "secret"})
	for _, o := range []options{
		{ClientID: "desk", User: "mia", Password: "secret"},
		{ClientID: "desk", User: "andy", Password: "wrong"},
		{ClientID: "desk", Dialect: eftltest.Python},
	} {
		_, err := eftltest.Connect(r.url(), o)
		r.wantCode(err, 4002)
	}
	r.must(holder.Publish(`{}`))
}

func TestForbiddenCallsFailWithTheirOwnCodes(t *testing.T) {
	r := start(t, withUsers(t))
	c := r.connect(options{Dialect: eftltest.C, User: "mia", Password: "secret"})
	r.wantCode(c.Publish(`{}`), 12)
	_, err := c.Subscribe(call{Durable: "d"})
	r.wantCode(err, 13)
	r.wantCode(c.MapSet("m", "k", `{}`), 14)
	_, err = c.Await(c.RequestAsync(`{}`))
	r.wantCode(err, 40)
}

func TestUnknownChannelAndLongNameAreRefusedWithAReason(t *testing.T) {
	r := start(t, "")
	_, err := eftltest.Connect(r.server.URL("nowhere"), options{})
	r.wantCode(err, 1008)
	if !strings.Contains(err.Error(), "nowhere") {
		t.Fatalf("the reason is %v", err)
	}
	_, err = eftltest.Connect(r.url(), options{ClientID: strings.Repeat("x", 257)})
	r.wantCode(err, 1008)
	if !strings.Contains(err.Error(), "256") {
		t.Fatalf("the reason is %v", err)
	}
}

func TestCommandBeforeTheLoginNeedsImplicitLogon(t *testing.T) {
	r := start(t, "channels: {channel: {}, open: {implicit_logon: true}}")
	const publish = `{"op":8,"seq":1,"body":{}}`
	// C's publish can overtake its login by accident, so it is told to try again.
	for d, code := range map[eftltest.Dialect]int{eftltest.Go: 1008, eftltest.C: 1012} {
		s := r.dial(options{Dialect: d})
		r.must(s.Send(publish))
		_, err := s.Receive()
		r.wantCode(err, code)
	}

	r.channel = "open"
	got := r.exchange(r.dial(options{}), 2, publish)
	if !strings.HasPrefix(got[0].ClientID, "callsign-eftl-") || got[1].Text != `{"op":9,"seq":1}` {
		t.Fatalf("got %s and %s", got[0].Text, got[1].Text)
	}
}

func TestSocketThatNeverLogsInIsClosed(t *testing.T) {
	r := start(t, "logon_timeout: 1s")
	_, err := r.dial(options{Timeout: time.Minute}).Receive()
	r.wantCode(err, 1012)
}

func TestDisconnectClosesNormally(t *testing.T) {
	r := start(t, "")
	r.must(r.connect(options{Dialect: eftltest.Java}).Disconnect())
}
