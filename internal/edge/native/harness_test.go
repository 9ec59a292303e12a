package native

import (
	"context"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/transport/connloop"
	"github.com/callsign-mq/callsign/internal/transport/wire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

const patience = 20 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A site is this edge on a real socket, over a broker with the channels
// "orders" and, with implicit logon, "open".
type site struct {
	t   *testing.T
	url string
}

func newSite(t *testing.T, adjust ...func(*edge.Env)) *site {
	t.Helper()
	orders := broker.ChannelConfig{Rules: channel.DefaultSettings(channel.Persistent), RetainAge: time.Hour, RetainBytes: 1 << 30}
	open := orders
	open.Rules.ImplicitLogon = true
	b, err := broker.Open(broker.Config{
		Dir: "data", FS: vfs.NewMem(), Logger: slog.New(slog.DiscardHandler),
		Channels: map[string]broker.ChannelConfig{"orders": orders, "open": open},
	})
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	var loop connloop.Loop
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serving.Add(1)
		defer serving.Done()
		env := edge.Env{
			Broker: b, Channel: r.URL.Path[1:], Address: r.RemoteAddr,
			LogonTimeout: edge.DefaultLogonTimeout, Native: edge.DefaultNativeHeartbeat, Logger: slog.New(slog.DiscardHandler),
		}
		env.Authorization.User, env.Authorization.Password, _ = r.BasicAuth()
		for _, f := range adjust {
			f(&env)
		}
		if socket, err := wsconn.Upgrade(w, r, wire.Subprotocol); err == nil {
			serving.Add(1)
			loop.Serve(edge.WebSocketInput{Conn: socket}, NewHandler(socket, env), func() {
				socket.Wait()
				serving.Done()
			})
		}
	}))
	t.Cleanup(func() {
		server.Close()
		serving.Wait()
		loop.Close()
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return &site{t, strings.Replace(server.URL, "http", "ws", 1)}
}

// reversedPasswords knows every user whose password is their name backwards.
type reversedPasswords struct{}

func withUsers(env *edge.Env) { env.Users = reversedPasswords{} }

func (reversedPasswords) Version() uint64 { return 0 }

func (reversedPasswords) Authenticate(_ context.Context, _, user, password string) (channel.Identity, *fault.Error) {
	reversed := []byte(password)
	slices.Reverse(reversed)
	if user == "" || string(reversed) != user {
		return channel.Identity{}, fault.New(fault.Unauthenticated, "wrong user or password")
	}
	return channel.Identity{User: user}, nil
}

// A peer is a client that sends and expects raw frames.
type peer struct {
	t      *testing.T
	socket *wsconn.Conn
}

// dial connects, with "user:password" in the upgrade request if basic has one.
func (s *site) dial(channelName string, basic ...string) *peer {
	s.t.Helper()
	header := http.Header{}
	for _, pair := range basic {
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(pair)))
	}
	socket, err := wsconn.Dial(s.t.Context(), s.url+"/"+channelName, wsconn.DialOptions{Protocol: wire.Subprotocol, Header: header})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(socket.Abort)
	socket.SetReadLimit(wire.MaxFrameBytes)
	socket.SetReadDeadline(time.Now().Add(patience))
	return &peer{s.t, socket}
}

// try sends a logon to "orders".
func (s *site) try(logon wire.Logon) *peer {
	s.t.Helper()
	logon.Version = wire.Version
	return s.dial("orders").send(&logon)
}

// logOn returns a welcomed client of "orders".
func (s *site) logOn(name string) *peer {
	s.t.Helper()
	p := s.try(wire.Logon{Name: name, Token: uint64(channel.NewRunID())})
	next[*wire.Welcome](p)
	return p
}

// send writes frames in one write.
func (p *peer) send(frames ...wire.Frame) *peer {
	p.t.Helper()
	out := p.socket.NewWriter()
	for _, f := range frames {
		out.Append(wsconn.Binary, wire.Append(nil, f))
	}
	if err := out.Flush(); err != nil {
		p.t.Fatal(err)
	}
	return p
}

func (p *peer) read() wire.Frame {
	p.t.Helper()
	_, data, err := p.socket.Read()
	if err != nil {
		p.t.Fatal(err)
	}
	f, err := wire.Decode(slices.Clone(data))
	if err != nil {
		p.t.Fatal(err)
	}
	return f
}

// next returns the next frame but for heartbeats, which must be an F.
func next[F wire.Frame](p *peer) F {
	p.t.Helper()
	for {
		f := p.read()
		if wanted, ok := f.(F); ok {
			return wanted
		} else if f.Type() != wire.TypeHeartbeat {
			p.t.Fatalf("got %s %+v, want %T", f.Type(), f, wanted)
		}
	}
}

// expect reads exactly these frames, whose errors are compared by code.
func (p *peer) expect(frames ...wire.Frame) *peer {
	p.t.Helper()
	byCode := cmp.Comparer(func(a, b fault.Error) bool { return a.Code == b.Code })
	for _, want := range frames {
		if diff := cmp.Diff(want, p.read(), byCode, cmpopts.EquateEmpty()); diff != "" {
			p.t.Fatalf("unexpected frame (-want +got):\n%s", diff)
		}
	}
	return p
}

// expectClosed reads Closed and then the WebSocket's close, and returns the reason.
func (p *peer) expectClosed(code fault.Code) string {
	p.t.Helper()
	cause := next[*wire.Closed](p).Err
	if cause.Code != code {
		p.t.Fatalf("closed with %q, want %q", cause, code)
	}
	for {
		_, data, err := p.socket.Read()
		if errors.As(err, new(*wsconn.CloseError)) {
			return cause.Reason
		} else if err != nil || wire.TypeOf(data) != wire.TypeHeartbeat {
			p.t.Fatalf("after Closed came %x, %v", data, err)
		}
	}
}

// settle shows that nothing comes before the answer to a Sync.
func (p *peer) settle() {
	p.t.Helper()
	next[*wire.Result](p.send(&wire.Sync{Op: 1}))
}

// store publishes bodies from the number first on, and waits until they are stored.
func (p *peer) store(first uint64, bodies ...string) {
	p.t.Helper()
	p.send(publish(first, bodies...)).expect(&wire.Published{First: first, Count: len(bodies)})
}

func (p *peer) subscribe(f wire.Subscribe) *peer {
	p.t.Helper()
	if answer := next[*wire.Subscribed](p.send(&f)); answer.Err != nil || answer.Sub != f.Sub {
		p.t.Fatalf("got %+v", answer)
	}
	return p
}

// receive reads messages until it has at least n, and returns them with their positions.
func (p *peer) receive(n int) (bodies []string, positions message.Ranges) {
	p.t.Helper()
	for len(bodies) < n {
		for _, chunk := range next[*wire.Messages](p).Chunks {
			positions = positions.Add(chunk.Range())
			for _, e := range chunk.Messages.All() {
				bodies = append(bodies, string(e.Body))
			}
		}
	}
	if positions.Len() != len(bodies) {
		p.t.Fatalf("%d messages at the positions %v", len(bodies), positions)
	}
	return bodies, positions
}

func (p *peer) expectMessages(want ...string) message.Ranges {
	p.t.Helper()
	got, positions := p.receive(len(want))
	if !slices.Equal(got, want) {
		p.t.Fatalf("got the messages %.200q, want %.200q", got, want)
	}
	return positions
}

func publish(first uint64, bodies ...string) *wire.Publish {
	f := &wire.Publish{First: first}
	for _, body := range bodies {
		f.Messages = f.Messages.Append([]byte(body))
	}
	return f
}

var padded = testkit.Padded

func failure(code fault.Code) *fault.Error { return &fault.Error{Code: code} }
