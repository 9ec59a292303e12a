package e2e

import (
	"context"
	"flag"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"golang.org/x/sync/errgroup"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/edge/auth"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
	"github.com/callsign-mq/callsign/internal/transport/wire"
)

var scale = flag.Bool("scale", false, "run the tests with thousands of connections, which need a quiet machine and ulimit -n 16384")

func needScale(t *testing.T) {
	t.Helper()
	if !*scale {
		t.Skip("needs -scale")
	}
}

func residentKiB(p *testproc.Process) float64 {
	resident, _ := p.Memory()
	return resident / 1024
}

// openMany calls open n times, a few at once.
func openMany(t *testing.T, n int, open func(i int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return open(i) })
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, s *testproc.Server, options ...callsign.Option) (*callsign.Client, error) {
	client, err := callsign.Connect(t.Context(), s.URL("channel"), options...)
	if err == nil {
		context.AfterFunc(t.Context(), func() { _ = client.Close(t.Context()) })
	}
	return client, err
}

func TestAnIdleConnectionCostsLittleMemory(t *testing.T) {
	needScale(t)
	const clients, mostKiB = 10_000, 8
	s := testproc.StartServer(t, "")
	before := residentKiB(s.Process)
	openMany(t, clients, func(i int) error {
		_, err := connect(t, s, callsign.Name(fmt.Sprint("device-", i)))
		return err
	})
	for _, pause := range []time.Duration{time.Second, 6 * time.Second} { // before and after the first heartbeats
		time.Sleep(pause)
		each := (residentKiB(s.Process) - before) / clients
		t.Logf("%.1f KiB for each of %d clients", each, clients)
		if each > mostKiB {
			t.Errorf("want at most %d KiB", mostKiB)
		}
	}
}

func TestConnectionsThatNeverLogOnCostLittleMemory(t *testing.T) {
	needScale(t)
	const clients, mostKiB = 5000, 24
	upgrade := func(claim int64) func(*testproc.Server) (net.Conn, error) {
		return func(s *testproc.Server) (net.Conn, error) {
			socket, _, _, err := ws.Dialer{Protocols: []string{wire.Subprotocol}}.Dial(context.Background(), s.URL("channel"))
			if err == nil && claim > 0 {
				err = ws.WriteHeader(socket, ws.Header{Fin: true, OpCode: ws.OpBinary, Masked: true, Length: claim})
			}
			return socket, err
		}
	}
	for name, open := range map[string]func(*testproc.Server) (net.Conn, error){
		"silent socket":           func(s *testproc.Server) (net.Conn, error) { return net.Dial("tcp", s.Addr) },
		"silent WebSocket":        upgrade(0),
		"unfinished logon":        upgrade(wire.MaxLogonBytes),
		"frame that claims 1 TiB": upgrade(1 << 40),
	} {
		t.Run(name, func(t *testing.T) {
			s := startWithDesk(t)
			before := residentKiB(s.Process)
			openMany(t, clients, func(int) error {
				socket, err := open(s)
				if err == nil {
					t.Cleanup(func() { socket.Close() })
				}
				return err
			})
			wantBacklog(t, s, "")
			each := (residentKiB(s.Process) - before) / clients
			t.Logf("%.1f KiB for each of %d connections", each, clients)
			if each > mostKiB {
				t.Errorf("want at most %d KiB", mostKiB)
			}
		})
	}
}

func TestThousandsOfUsersAreBackSoonAfterARestart(t *testing.T) {
	needScale(t)
	const clients, patience = 5000, 15 * time.Second
	for name, c := range map[string]struct{ users, cost int }{
		"one user": {1, auth.DefaultCost},
		// The cost is low to make the first logons quick. Those after the restart do not depend on it.
		"a user each": {clients, auth.MinCost},
	} {
		t.Run(name, func(t *testing.T) {
			users := make([]string, c.users)
			openMany(t, c.users, func(i int) error {
				hash, err := auth.HashPassword(fmt.Sprint("secret ", i), c.cost)
				users[i] = fmt.Sprintf("  u%d: {password_hash: %q}\n", i, hash.Text())
				return err
			})
			s := testproc.StartServer(t, "users:\n"+strings.Join(users, ""))

			var back atomic.Int64
			openMany(t, clients, func(i int) error {
				user := i % c.users
				client, err := connect(t, s, callsign.Name(fmt.Sprint("device-", i)), callsign.User(fmt.Sprint("u", user), fmt.Sprint("secret ", user)))
				if err != nil {
					return err
				}
				sub, err := client.Subscribe(t.Context(), callsign.Durable("orders"))
				if err == nil {
					go func() {
						for _, err := range sub.Messages(t.Context()) {
							if err == nil {
								back.Add(1)
							}
						}
					}()
				}
				return err
			})

			s.Kill()
			start := time.Now()
			s.Start()
			as("u0", "secret 0", s.Client("pub", `{"back":true}`)).Output(t)
			s.Await("every client had the message", func() bool { return back.Load() == clients })
			took := time.Since(start)
			t.Logf("%d clients had a new message %v after the kill", clients, took.Round(time.Millisecond))
			if took > patience {
				t.Errorf("want at most %v", patience)
			}
		})
	}
}
