package admin_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/ops/form"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
	"github.com/callsign-mq/callsign/server"
)

const root = "/api/v1/channels/channel"

func TestEveryCallNeedsTheAdminGroup(t *testing.T) {
	s := start(t, withUsers(t))
	c := s.connect("desk", callsign.User("mia", password))
	s.create(c, "all")
	s.publish(c, "fills", 1)
	for _, call := range []string{
		"GET /api/v1/status", "GET /api/v1/channels", "GET /api/v1/backup",
		"GET @/summary", "GET @/samples", "GET @/names", "GET @/disconnects", "GET @/takeovers", "GET @/durables",
		"GET @/durables/1", "GET @/durables/1/messages", "GET @/durables/1/dead",
		`POST @/durables/1/dead/requeue {"all":true}`, `POST @/durables/1/dead/discard {"all":true}`,
		"POST @/durables/1/purge", "DELETE @/durables/1",
		`POST @/names/disconnect {"name":"desk"}`, `POST @/names/give {"name":"desk","user":"andy"}`, `POST @/names/delete {"name":"desk"}`,
	} {
		words := strings.Split(strings.Replace(call, "@", root, 1)+" ", " ")
		var statuses []int
		for _, user := range []string{"", "mia", "prom", "ops"} {
			status, body := s.raw(user, words[0], words[1], words[2])
			statuses = append(statuses, status)
			if strings.Contains(body, password) || strings.Contains(body, "$2a$") {
				t.Errorf("%s shows a password or a hash: %s", call, body)
			}
		}
		equal(t, call, statuses, []int{401, 403, 403, 200})
	}
	for user, want := range map[string]int{"": 401, "mia": 403, "prom": 200, "ops": 200} {
		status, _ := s.raw(user, "GET", "/metrics", "")
		equal(t, "/metrics as "+user, status, want)
	}
	status, _ := s.raw("", "GET", "/api/v1/channels/absent/names", "")
	equal(t, "a stranger asks for a channel that is not there", status, 401)
	s.Password = "wrong"
	_, err := s.Status(s.ctx)
	refused(t, err, fault.Unauthenticated)
}

func TestAnotherSitesPageChangesNothing(t *testing.T) {
	s := start(t, withUsers(t)+"allowed_origins: [https://app.example]")
	c := s.connect("desk", callsign.User("mia", password))
	s.create(c, "all")
	s.publish(c, "fills", 1)
	purge := func(header ...string) int {
		status, _ := s.raw("ops", "POST", root+"/durables/1/purge", "", header...)
		return status
	}
	equal(t, "foreign", purge("Origin", "https://other.example", "Content-Type", "application/json"), 403)
	equal(t, "a form on an allowed page", purge("Origin", "https://app.example", "Content-Type", "text/plain"), 403)
	equal(t, "backlog", s.durable("desk.all").Backlog, 1)
	equal(t, "a script on an allowed page", purge("Origin", "https://app.example", "Content-Type", "application/json"), 200)
}

func TestMistakesAreExplained(t *testing.T) {
	s := start(t, "")
	for call, want := range map[string]string{
		"GET /api/v1/channels/absent/names":               `404 no channel \"absent\"`,
		"GET @/names?limit=10001":                         "400 from 1 to 10000",
		"GET @/names?connected=perhaps":                   "400 true or false",
		"GET @/names?after=desk":                          "400 the next of an earlier page",
		"GET @/durables?sort=colour":                      "400 sort must be",
		"GET @/durables/fills":                            "400 durables?name=",
		"GET @/durables/7":                                "404 no durable with the id 7",
		`POST @/names/delete {"client":"a"}`:              "400 client",
		`POST @/names/delete {}`:                          `404 no name \"\"`,
		`POST @/durables/1/dead/discard {"positions":[]}`: "400 either",
		"GET @/durables/1/purge":                          "405 Method Not Allowed",
	} {
		words := strings.Split(strings.Replace(call, "@", root, 1)+" ", " ")
		status, body := s.raw("", words[0], words[1], words[2])
		if fmt.Sprint(status) != want[:3] || !strings.Contains(body, want[4:]) {
			t.Errorf("%s: got %d %s, want %s", call, status, body, want)
		}
	}
}

func TestUsersCheckTheirOwnForms(t *testing.T) {
	s := start(t, withUsers(t))
	s.publish(s.connect("desk", callsign.User("mia", password)), "fills", 1)
	f := form.Form{Channel: "channel", User: "andy", Name: "desk", Subscriptions: []form.Subscription{{Durable: "fills"}}}
	if report := must(s.Check(s.ctx, f))(t); !strings.Contains(report.Logon.Refusal, "another user") {
		t.Errorf("an administrator, asking for andy, got %+v", report)
	}
	s.User = "mia"
	_, err := s.Check(s.ctx, f)
	refused(t, err, fault.Forbidden)
	f.User = "mia"
	report := must(s.Check(s.ctx, f))(t)
	equal(t, "her own", fmt.Sprint(report.Refused(), report.Subscriptions[0].Durable), "0desk.fills")
	f.Channel = "absent"
	equal(t, "no channel", must(s.Check(s.ctx, f))(t), form.NoChannel(f))
}

type lockedLog struct {
	sync.Mutex
	bytes.Buffer
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.Buffer.Write(p)
}

func TestActionsAreLoggedWithWhoAsked(t *testing.T) {
	s, log := start(t, withUsers(t)), new(lockedLog)
	s.options.LogOutput = log
	s.restart()
	c := s.connect("desk", callsign.User("mia", password))
	s.create(c, "all")
	s.publish(c, "fills", 2)
	must(s.Purge(s.ctx, 1))(t)
	s.check(s.server.Close())
	for _, want := range []string{"action=purge user=ops address=127.0.0.1:", "durable=desk.all messages=2 channel=channel"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %q:\n%s", want, log.String())
		}
	}
}

func TestBackupOfABusyServerHasAllThatWasAcknowledged(t *testing.T) {
	s := start(t, "channels: {channel: {}, former: {}}")
	s.Channel = "former"
	s.create(s.connect("old"), "kept")
	s.options.Config = "channels: {channel: {}}"
	s.restart()
	c := s.connect("desk")
	s.create(c, "all")
	s.publish(c, "before", 1000)

	backup, size, err := s.Backup(s.ctx)
	s.check(err)
	defer backup.Close()
	s.publish(c, "meanwhile", 1000)
	s.options = server.Options{Config: "channels: {channel: {}, former: {}}", Data: t.TempDir()}
	must(datadir.Restore(vfs.Default, s.options.Data, backup))(t)

	s.restart()
	equal(t, "backlog", s.durable("desk.all").Backlog, 1000)
	equal(t, "next number", s.connect("desk").NextSeq(), 1001)
	s.Channel = "former"
	equal(t, "a channel that was not configured", s.durables(admin.Query{}), []string{"old.kept"})
	if size < 25_000 {
		t.Errorf("the size was estimated at %d bytes", size)
	}
}

func TestTheClientGoesOnToAServerThatItCanReach(t *testing.T) {
	s := start(t, "")
	stopped := s.Servers
	s.restart()
	s.Servers = append(stopped, s.Servers...)
	equal(t, "channel", must(s.Summary(s.ctx))(t).Name, "channel")
	s.Servers = stopped
	if _, err := s.Summary(s.ctx); err == nil || !strings.Contains(err.Error(), "cannot reach "+stopped[0].Host) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAQuestionGoesOnFromAServerThatIsSilent(t *testing.T) {
	s := start(t, "")
	s.connect("desk")
	frozen := must(new(net.ListenConfig).Listen(s.ctx, "tcp", "127.0.0.1:0"))(t)
	defer frozen.Close()
	silent := &url.URL{Scheme: "http", Host: frozen.Addr().String()}
	c := admin.Client{Servers: append([]*url.URL{silent}, s.Servers...), Channel: s.Channel, Transport: impatientWith(silent.Host)}
	if err := c.Disconnect(s.ctx, "desk"); err == nil || !strings.Contains(err.Error(), silent.Host+" did not answer, and may or may not") {
		t.Errorf("a change: got %v", err)
	}
	equal(t, "connections", must(c.Summary(s.ctx))(t).Connections, 1)
	if err := c.Disconnect(s.ctx, "desk"); err != nil {
		t.Errorf("a change at the server that answered last: got %v", err)
	}
}

// impatientWith is a transport that hardly waits for one host.
type impatientWith string

func (host impatientWith) RoundTrip(r *http.Request) (*http.Response, error) {
	transport := &http.Transport{DisableKeepAlives: true}
	if r.URL.Host == string(host) {
		transport.ResponseHeaderTimeout = time.Millisecond
	}
	return transport.RoundTrip(r)
}
