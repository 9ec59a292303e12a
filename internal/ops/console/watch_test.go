package console_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testcert"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/server"
)

func (b browser) startWatching() {
	b.Helper()
	b.click("button", "Watch")
	b.see(".state", "Watching")
}

// awaitWatched waits until the watch has shown these bodies and no others.
func (b browser) awaitWatched(newestFirst string) {
	b.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll('.payload')].map(e => e.textContent).join('') === %q", newestFirst))
}

func TestAWatchMissesNothing(t *testing.T) {
	needFull(t)
	s := enterSite(t, "{orders: {}, live: {persistence: none}}")
	s.open("#/orders/messages", "Messages")
	evaluate[string](s.browser, "document.querySelector('textarea').style.height = '300px'") // as dragging its corner does
	s.startWatching()
	s.post("publish", `{"n":1}`)
	s.awaitWatched(`{"n":1}`)

	s.click("button", "Pause")
	s.post("publish", `{"n":2}`)
	s.see(".state", "Paused")
	s.awaitWatched(`{"n":1}`)
	s.click("button", "Resume")
	s.awaitWatched(`{"n":2}{"n":1}`)

	testkit.Must(t, s.server.Close())
	s.see(".state", "Reconnecting")
	s.refresh()
	s.see(".trouble")
	s.photograph("outage")
	s.resize(screen{1440, 300})
	s.await("scrollTo(0, 1e6), scrollY > 200 && document.querySelector('.trouble').getBoundingClientRect().top >= 0")
	s.resize(wide)
	_, release := s.front.hold(t, "/watch")
	s.server = server.StartTestWith(t, s.options)
	s.post("publish", `{"n":3}`)
	release()
	s.awaitWatched(`{"n":3}{"n":2}{"n":1}`)
	s.miss(".notice")
	s.await("document.querySelector('textarea').offsetHeight === 300")

	s.front.on("/watch", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Del("Upgrade") // as a proxy does that is not set up for WebSockets
		next.ServeHTTP(w, r)
	})
	s.open("#/live", "live")
	s.visit("Messages")
	s.startWatching()
	s.click("button", "Pause")
	s.click("button", "Resume")
	s.see(".notice", "may be missing")
	s.choose("message", `{"n":4}`)
	s.click("button", "Publish")
	s.awaitWatched(`{"n":4}`)
}

func TestSevenTabsWatchOverTLS(t *testing.T) {
	needFull(t)
	srv := server.StartTestWith(t, server.Options{Config: testcert.New(t).YAML()})
	first := openBrowser(t, "https://"+srv.Addr())
	first.see(".command", "callsign sub --url wss://"+srv.Addr()+"/channel")
	first.visit("Messages")
	tabs := []browser{first}
	for first.startWatching(); len(tabs) < 7; {
		tab := first.another("https://" + srv.Addr() + "/#/channel/messages")
		tab.startWatching()
		tabs = append(tabs, tab)
	}
	tabs[6].await(`document.querySelector('textarea').value = '{"n":1}'`)
	tabs[6].click("button", "Publish")
	for _, tab := range tabs {
		tab.awaitWatched(`{"n":1}`)
	}
}
