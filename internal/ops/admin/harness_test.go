package admin_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/edge/auth"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/server"
)

const password = "correct horse"

// A site is a real server with an administrator's client for its first channel.
type site struct {
	testing.TB
	*admin.Client
	server  *server.Server
	options server.Options
	ctx     context.Context
}

func start(t testing.TB, config string) *site {
	s := &site{TB: t, ctx: t.Context(), options: server.Options{Config: config, Data: t.TempDir()}}
	s.restart()
	return s
}

// withUsers is a configuration in which only ops is an administrator.
func withUsers(t *testing.T) string {
	hash := must(auth.HashPassword(password, 4))(t).Text()
	return fmt.Sprintf(`users:
  ops: {password_hash: %[1]q, groups: [admin]}
  prom: {password_hash: %[1]q, groups: [monitor]}
  mia: {password_hash: %[1]q}
  andy: {password_hash: %[1]q}
`, hash)
}

func (s *site) restart() {
	if s.server != nil {
		s.check(s.server.Close())
	}
	s.server = server.StartTestWith(s.TB, s.options)
	s.Client = &admin.Client{
		Servers: []*url.URL{{Scheme: "http", Host: s.server.Addr()}},
		Channel: "channel", User: "ops", Password: password,
	}
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func refused(t testing.TB, err error, code fault.Code) {
	t.Helper()
	if !errors.Is(err, code) {
		t.Errorf("got %v, want %v", err, code)
	}
}

func (s *site) connect(name string, options ...callsign.Option) *callsign.Client {
	s.Helper()
	c := must(callsign.Connect(s.ctx, s.server.URL(s.Channel), append(options, callsign.Name(name))...))(s)
	s.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		_ = c.Close(ctx) // the test may have ended it already
	})
	return c
}

// create makes a durable and leaves it unattended.
func (s *site) create(c *callsign.Client, name string, options ...callsign.SubscribeOption) {
	s.Helper()
	s.check(must(c.Subscribe(s.ctx, append(options, callsign.Durable(name), callsign.Temporary())...))(s).Close(s.ctx))
}

func (s *site) publish(c *callsign.Client, dest string, count int) {
	s.Helper()
	for i := range count {
		s.check(c.PublishAsync(s.ctx, fmt.Appendf(nil, `{"_dest": %q, "n": %d}`, dest, i)))
	}
	s.check(c.Flush(s.ctx))
}

func (s *site) durable(name string) admin.Durable {
	s.Helper()
	page := must(s.Durables(s.ctx, admin.Query{Name: name}))(s)
	if len(page.Items) != 1 {
		s.Fatalf("%d durables are named %q", len(page.Items), name)
	}
	return page.Items[0]
}

// raw sends a request as it is given, and returns the status and the body.
func (s *site) raw(user, method, path, body string, header ...string) (int, string) {
	s.Helper()
	request := must(http.NewRequest(method, "http://"+s.server.Addr()+path, strings.NewReader(body)))(s)
	if user != "" {
		request.SetBasicAuth(user, password)
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	s.check(err)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(s))
}

// all follows a list to its end, and describes each entry.
func all[T any](s *site, list func(context.Context, admin.Query) (admin.Page[T], error), q admin.Query, describe func(T) string) (found []string) {
	s.Helper()
	for {
		page := must(list(s.ctx, q))(s)
		if q.Limit > 0 && len(page.Items) > q.Limit {
			s.Fatalf("a page has %d entries, with a limit of %d", len(page.Items), q.Limit)
		}
		for _, item := range page.Items {
			found = append(found, describe(item))
		}
		q.After = page.Next
		if page.Next == "" {
			return found
		}
	}
}

func (s *site) names(q admin.Query) []string {
	s.Helper()
	return all(s, s.Names, q, func(n admin.Name) string { return n.Name })
}

func (s *site) durables(q admin.Query) []string {
	s.Helper()
	return all(s, s.Durables, q, func(d admin.Durable) string { return d.Name })
}
