package console_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/edge/auth"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
	"github.com/callsign-mq/callsign/server"
)

const (
	password = "pässword"
	markup   = `<img src=x onerror="document.title='run'"><b>bold</b>`
)

// A site is a server with users, and a browser that is open at its console.
type site struct {
	browser
	server  *server.Server
	options server.Options // with which it starts again
	api     *admin.Client
	front   *front // between the browser and the server, if the test asked for one
}

func startSite(t *testing.T, channels string) site {
	options := server.Options{Listen: testproc.FreeAddr(t), Data: t.TempDir(), Config: fmt.Sprintf(`
users:
  ops: {password_hash: %[1]q, groups: [admin]}
  mia: {password_hash: %[1]q}
mqtt: {channel: orders}
channels: %s
`, testkit.Value(auth.HashPassword(password, 4)).Text(), channels)}
	api := &admin.Client{Servers: []*url.URL{{Scheme: "http", Host: options.Listen}}, Channel: "orders", User: "ops", Password: password}
	return site{browser: browser{T: t}, server: server.StartTestWith(t, options), options: options, api: api}
}

func openSite(t *testing.T, channels string) site {
	s := startSite(t, channels)
	s.browser = openBrowser(t, "http://"+s.server.Addr())
	return s
}

// enterSite is openSite for a browser that has signed in, and goes through a front.
func enterSite(t *testing.T, channels string) site {
	s := startSite(t, channels)
	s.front = startFront(t, s.server.Addr())
	s.browser = openBrowser(t, s.front.url)
	s.signIn()
	return s
}

func (b browser) signIn() {
	b.await("document.activeElement.name === 'user'")
	b.press("ops\t" + password + kb.Enter)
	b.see("nav")
}

func (s site) connect(name string) *callsign.Client {
	c := testkit.Value(callsign.Connect(s.Context(), s.server.URL("orders"), callsign.Name(name), callsign.User("mia", password)))
	s.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		_ = c.Close(ctx) // the test may have ended it already
	})
	return c
}

func (s site) create(c *callsign.Client, durable, matcher string) {
	testkit.Value(0, testkit.Value(c.Subscribe(s.Context(), callsign.Durable(durable), callsign.Match(matcher))).Close(s.Context()))
}

func (s site) name(name string) admin.Name {
	return testkit.Value(s.api.Names(s.Context(), admin.Query{Name: name})).Items[0]
}

func (s site) backlog(durable string) int {
	return testkit.Value(s.api.Durables(s.Context(), admin.Query{Name: durable})).Items[0].Backlog
}

func TestConsoleInChromium(t *testing.T) {
	openSite(t, "{orders: {templates: {default: {}, shared: {max_deliveries: 2}}}}").steps(
		step{"only an administrator signs in", signIn},
		step{"a backlog is found and purged", findAndPurge},
		step{"a takeover shows both addresses", seeTakeover},
		step{"markup stays text", seeMarkupAsText},
		step{"lists are searched and paged by keyboard", useKeyboard},
		step{"a dead letter is requeued", requeue},
		step{"messages are published and watched", publishAndWatch},
		step{"envelopes and any bodies are published and shown", publishEnvelopes},
		step{"retries, stuck keys and dead letters are explained", seeFailures},
		step{"a delayed message is cancelled", cancelDelayed},
		step{"an MQTT session shows its filters", seeSession},
		step{"a client is disconnected", disconnect},
		step{"a lost server is noticed", loseServer},
	)
}

func signIn(s site) {
	s.await("document.activeElement.name === 'user'")
	s.press("mia\t" + password + kb.Enter)
	s.see(".problem", `"mia" needs`, "admin")
	s.photograph("sign-in")
	s.await("document.forms[0].reset() || document.forms[0].user.focus() || true")
	s.signIn()
}

func findAndPurge(s site) {
	c := s.connect("desk")
	s.create(c, "fills", `{"_dest":"fills"}`)
	s.create(c, "audit", `{"n":{"$lt":3}}`)
	for i := range 1234 {
		testkit.Value(0, c.PublishAsync(s.Context(), fmt.Appendf(nil, `{"_dest":"fills","n":%d,"id":9007199254740993}`, i)))
	}
	testkit.Value(0, c.Flush(s.Context()))
	s.see("tbody tr:first-child", "desk.fills", "1,234") // with no reload
	s.await("document.querySelector('.line[data-series=backlog]')")

	s.click("a", "desk.fills")
	s.see("td", `"n":0,"id":9007199254740993`)
	s.click("button", "Purge…")
	s.see("dialog[open]", "desk.fills", "1,234 messages")
	s.photograph("confirm")
	s.press(kb.Enter) // on Cancel
	s.await("!document.querySelector('dialog[open]')")
	if s.backlog("desk.fills") != 1234 {
		s.Fatal("cancelling purged the durable")
	}
	s.click("button", "Purge…")
	s.click("dialog button", "Purge")
	s.see("#toast", "Purged 1,234 messages")
	s.see(".empty", "Nothing waits")
	if purged, other := s.backlog("desk.fills"), s.backlog("desk.audit"); purged != 0 || other != 3 {
		s.Errorf("the backlogs are %d and %d", purged, other)
	}
}

func seeTakeover(s site) {
	logOn := func() string {
		s.connect("Pricer")
		return s.name("Pricer").Connections[0].Address
	}
	first, second := logOn(), logOn()
	s.visit("Takeovers")
	s.see(".contest tr", first, second)
	s.await("!document.querySelector('.contest .badge')")
	logOn()
	logOn()
	s.refresh()
	s.see(".contest header", "Pricer", "Fight", "3 takeovers")
}

func seeMarkupAsText(s site) {
	const name = markup + "/#%\n"
	s.connect(name)
	c := s.connect(name)
	s.create(c, "d", fmt.Sprintf(`{"a":%q}`, markup))
	testkit.Value(c.PublishSeq(s.Context(), 1<<60+1, fmt.Appendf(nil, `{"a":%q}`, markup)))
	harmless := func(selector string) {
		s.see(selector, markup+`/#%\n`)
		s.await("!document.querySelector('main img') && document.title !== 'run'")
	}
	for _, section := range []string{"Overview", "Takeovers", "Disconnects", "Durables", "Clients"} {
		s.visit(section)
		harmless("main a")
	}
	s.click("main a", markup)
	harmless("h1")
	s.see(".figure", "1,152,921,504,606,846,977")
	s.click("main a", ".d")
	s.see("td .json", "<b>bold</b>")
	harmless("h1")
}

func useKeyboard(s site) {
	c := s.connect("fleet")
	for i := range 30 {
		s.create(c, fmt.Sprintf("device-%02d", i), `{"never":true}`)
	}
	s.visit("Durables")
	s.shortcut("/")
	s.press("DEVICE")
	s.see(".pager", "1–25 of 30")
	s.press(strings.Repeat("\t", 1+25+2) + kb.Enter) // past the order, the rows and Previous
	s.see(".pager", "26–30 of 30")
	s.await("document.activeElement.textContent === 'Next'")
	s.shortcut("/")
	s.press("-07")
	s.await("document.querySelectorAll('tbody tr').length === 1")
	s.press("\t\t" + kb.Enter)
	s.await("document.activeElement.matches('h1') && document.activeElement.textContent === 'fleet.device-07'")
}

func requeue(s site) {
	c := s.connect("worker")
	sub := testkit.Value(c.Subscribe(s.Context(), callsign.Durable("jobs"), callsign.Type(callsign.Shared), callsign.Acks(callsign.AckClient)))
	testkit.Value(0, c.Publish(s.Context(), []byte(`{"job":"poison"}`)))
	for m, err := range sub.Messages(s.Context()) {
		testkit.Value(0, errors.Join(err, m.Release()))
		if m.Deliveries() == 2 {
			break
		}
	}
	testkit.Value(0, sub.Close(s.Context()))
	s.visit("Overview")
	s.click(".notice a", "See where")
	s.see("h1", "Durables")
	s.click("tbody tr:first-child td", "shared")
	s.see(".card", "Dead letters", "poison")
	s.click("td button", "Requeue")
	s.see("#toast", "Requeued 1 dead letter")
	if s.backlog("jobs") != 1 {
		s.Error("the letter is not back")
	}
}

func publishAndWatch(s site) {
	s.visit("Messages")
	s.click(".watch input")
	s.press(`{"_dest":"chat"}` + kb.Enter)
	s.see(".state", "Watching")
	testkit.Value(0, s.connect("other").Publish(s.Context(), []byte(`{"_dest":"noise"}`)))
	s.click("textarea")
	s.press(`{"_dest":"chat","say":"hi"`)
	s.click("button", "Publish")
	s.see(".outcome[data-tone=bad]")
	s.click("textarea")
	s.press("}")
	s.click("button", "Publish")
	s.see("td", `{"_dest":"chat","say":"hi"}`)
	s.await("document.querySelectorAll('tbody tr').length === 1")
	s.click("button", "Stop")
	s.see(".state", "Stopped")
}

func disconnect(s site) {
	c := s.connect("stuck")
	s.visit("Clients")
	s.click("main a", "stuck")
	s.click("button", "Disconnect…")
	s.click("dialog button", "Disconnect")
	s.see("tr", "disconnected by an administrator")
	<-c.Done()
	if !errors.Is(c.Err(), callsign.ErrKicked) {
		s.Errorf("the client ended with %v", c.Err())
	}
}

func loseServer(s site) {
	testkit.Value(0, s.server.Close())
	s.refresh()
	s.see(".trouble", "cannot be reached", "out of date")
}

func TestThePageMayLoadNothingFromElsewhere(t *testing.T) {
	srv := server.StartTest(t)
	for path, media := range map[string]string{"/": "text/html", "/console": "text/html", "/console/app.js": "text/javascript"} {
		response, err := http.Get("http://" + srv.Addr() + path)
		testkit.Must(t, err)
		response.Body.Close()
		header := response.Header
		if policy := header.Get("Content-Security-Policy"); !strings.HasPrefix(header.Get("Content-Type"), media) ||
			!strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: %v", path, header)
		}
	}
}
