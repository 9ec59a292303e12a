package console_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/ops/cli"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
	"github.com/callsign-mq/callsign/server"
)

func TestListsSayWhatIsSoAndKeepTheirPlace(t *testing.T) {
	needFull(t)
	enterSite(t, jobsChannel).steps(
		step{"clients that have come and gone are not denied", seeGoneClients},
		step{"Back and a reload keep the search, the order and the page", goBack},
		step{"an exact match is first, whatever space was typed", findExactly},
		step{"names that differ by spaces look different", seeSpaces},
		step{"the pager follows a list that shrinks", shrinkList},
		step{"an address that leads nowhere has a way out", findWayOut},
	)
}

func seeGoneClients(s site) {
	testkit.Must(s, s.connect("").Close(s.Context()))
	s.visit("Clients")
	s.click(".empty a", "Disconnects")
	s.see("tr", "callsign-native-", "closed")
}

func goBack(s site) {
	c := s.connect("fleet")
	for i := range 30 {
		s.create(c, fmt.Sprintf("unit-%02d", i), `{"never":true}`)
	}
	s.visit("Durables")
	s.click("input[type=search]")
	s.press("unit\tBy")
	s.await("location.hash.includes('sort=name')")
	s.see(".pager", "1–25 of 30")
	s.click("button", "Next")
	s.click("main a", "unit-27")
	s.see("h1", "unit-27")
	samePlace := func() {
		s.see(".pager", "26–30 of 30")
		s.await("document.querySelector('input[type=search]').value === 'unit' && document.querySelector('main select').value === 'name'")
	}
	evaluate[bool](s.browser, "history.back(), true")
	samePlace()
	s.do(chromedp.Reload())
	s.signIn()
	samePlace()
	s.click("button", "Previous")
	s.see(".pager", "1–25 of 30")
}

func findExactly(s site) {
	s.post("subscribe/unit?type=shared", "")
	s.visit("Durables")
	s.miss(".pager", "of 30")
	s.click("input[type=search]")
	s.press("Unit ")
	s.see(".pager", "of 31")
	s.await("document.querySelector('tbody a').textContent === 'unit'")
}

func seeSpaces(s site) {
	for _, name := range []string{"desk", "desk ", " desk", "desk\u00a0"} {
		s.connect(name)
	}
	s.open("#/orders/clients?search=desk&connected=true", "Clients")
	s.awaitColumn("tbody tr", 0, "␣desk", "desk", "desk␣", `desk\u{a0}`)
}

func shrinkList(s site) {
	s.publish("jobs", 35)
	s.parkJobs(35, false)
	s.openDurable("jobs")
	for _, page := range []string{"10 more of 35", "10 more of 35", "31–35 of 35"} {
		before := evaluate[string](s.browser, "document.querySelector('tbody').textContent.slice(0, 2)")
		s.click(".pager button", "Next")
		s.await(fmt.Sprintf("!document.querySelector('tbody').textContent.startsWith(%q)", before))
		s.see(".pager", page)
	}
	id := s.durable("jobs").ID
	testkit.Value(s.api.Discard(s.Context(), id, admin.Letters{All: true}, admin.Through(20)))
	s.refresh()
	s.see(".pager", "11–15 of 15")
	testkit.Value(s.api.Discard(s.Context(), id, admin.Letters{All: true}, admin.Through(30)))
	s.refresh()
	s.miss(".pager")
	s.await("document.querySelectorAll('tbody tr').length === 5")
}

func findWayOut(s site) {
	s.open("#/ordres/durables", "No such channel")
	s.click("main a", "orders")
	s.see("h1", "orders")
	s.open("#/orders/durables/999", "Not found")
	s.click("main a", "durables")
	s.see("h1", "Durables")
}

func TestEveryProtocolsClientsFightsAndRefusalsAreListed(t *testing.T) {
	needFull(t)
	s := enterSite(t, tourChannels)
	s.addTroubles()
	stock := testkit.Value(eftltest.Connect(s.server.URL("orders"), eftltest.Options{ClientID: "Ticker", User: "mia", Password: password}))
	defer stock.Drop()
	testkit.Value(stock.Subscribe(eftltest.Call{Durable: "ticks", Matcher: `{"_dest":"ticks"}`}))
	for range 3 {
		if stock.Publish(`{"_dest":"secrets/plans"}`) == nil {
			t.Fatal("the rules allowed a secret")
		}
	}
	testkit.Value(callsign.Connect(t.Context(), s.server.URL("orders"), callsign.Name("Gone"), callsign.User("mia", password))).Close(t.Context())

	s.open("#/orders", "orders")
	s.refresh()
	s.click("a", "Who is online")
	s.awaitColumn("tbody tr", 0, "Pricer", "Ticker", "pump-7")
	s.awaitColumn("tbody tr", 4, "mqtt", "eftl", "mqtt")
	s.click("button", "All")
	s.see("tr", "pump-8", "offline", "127.0.0.1")

	s.visit("Takeovers")
	s.see(".contest header", "Pricer", "Fight", "2 takeovers, 2 hosts")
	s.see(".contest tr", "127.0.0.2:", "127.0.0.3:")

	s.visit("Refusals")
	s.see("tr", "Blotter-desk9", "mia", "wrong password")
	s.see("tr", "pump-7", "mqtt", "no right to")
	s.see("tr:first-child", "Ticker", "ago3mia", "eftl", "secrets/plans")

	s.resize(phone)
	for _, section := range everySection {
		s.visit(section)
		s.fitsScreen()
	}
	s.openDurable("risk")
	s.see("td button", "Discard…")
	s.fitsScreen()
	s.open("#/orders/clients/pump-7", "pump-7")
	s.fitsScreen()
}

// fitsScreen fails if anything of the page is beyond the screen's right edge.
func (b browser) fitsScreen() {
	b.Helper()
	if outside := evaluate[[]string](b, `[...document.querySelectorAll('td, button, nav a, input, select, h1, .figure')]
		.filter(e => e.getBoundingClientRect().right > innerWidth).map(e => e.textContent)`); len(outside) > 0 {
		b.Errorf("at %s these are off the screen: %q", evaluate[string](b, "location.hash"), outside)
	}
}

func TestAnEmptyConsolesCommandsGetAMessageThrough(t *testing.T) {
	needFull(t)
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("this test needs the program curl on PATH")
	}
	b := openBrowser(t, startFront(t, server.StartTest(t).Addr()).url)
	for _, channel := range []string{"channel", "live"} {
		b.open("#/"+channel, channel)
		b.see(".card", "Send a first message")
		commands := evaluate[[]string](b, "[...document.querySelectorAll('.command code')].map(e => e.textContent)")
		words := func(i int) []string { return strings.Fields(strings.ReplaceAll(commands[i], "'", ""))[1:] }
		printed, status := new(strings.Builder), make(chan int)
		go func() { status <- cli.Run(t.Context(), append(words(0), "--count", "2"), nil, printed, t.Output()) }()
		b.see(".tiles div", "Connections1")
		testproc.Eventually(t, "the subscription", func() bool {
			return evaluate[bool](b, fmt.Sprintf(`(r => (r.open('GET', 'api/v1/channels/%s/names?connected=true', false), r.send(), r.response))(new XMLHttpRequest()).includes('"subscriptions":1')`, channel))
		})
		if cli.Run(t.Context(), words(1), nil, t.Output(), t.Output()) != 0 {
			t.Fatalf("%s failed", commands[1])
		}
		testkit.Value(exec.Command("sh", "-c", commands[2]+" --noproxy '*' --fail --silent").Output())
		if <-status != 0 || strings.Count(printed.String(), `"hello"`) != 2 {
			t.Errorf("%s printed %q", commands[0], printed)
		}
	}
}

func TestADamagedChannelShowsItsRemedyAndNoFigures(t *testing.T) {
	needFull(t)
	s := startSite(t, "{orders: {}, quotes: {}}")
	s.publish("fills", 3)
	testkit.Must(t, s.server.Close())
	testkit.Must(t, os.WriteFile(filepath.Join(s.options.Data, "channels", "orders", "log", "manifest"), []byte("not a manifest"), 0o600))
	s.server = server.StartTestWith(t, s.options)
	s.browser = openBrowser(t, "http://"+s.server.Addr()+"/#/orders")
	s.signIn()
	s.see(".notice", "orders is down", "callsign salvage")
	s.miss(".tiles")
	s.visit("Durables")
	s.see(".trouble", "callsign salvage")
	s.photograph("damaged")
	s.click("main a", "quotes")
	s.see("h1", "quotes")
}
