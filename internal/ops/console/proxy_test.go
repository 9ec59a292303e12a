package console_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproxy"
	"github.com/callsign-mq/callsign/server"
)

func TestConsoleUnderAProxysPathPrefix(t *testing.T) {
	b := openBrowser(t, "about:blank")
	for _, program := range testproxy.Programs {
		t.Run(program, func(t *testing.T) {
			b.T = t
			root := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s left the prefix", r.URL) }))
			t.Cleanup(root.Close)
			srv := server.StartTestWith(t, server.Options{Config: testproxy.ServerConfig(t)})
			proxy := testproxy.Start(t, program, testproxy.Options{Server: srv.Addr(), Site: root.Listener.Addr().String()})
			_, port, _ := net.SplitHostPort(proxy.Addr)
			for _, path := range []string{"/mq", "/mq/console"} {
				b.do(chromedp.Navigate("https://mq.example.com:" + port + path))
				b.await("location.pathname === '/mq/' && document.activeElement.name === 'user'")
			}
			b.press(testproxy.User + kb.Tab + testproxy.Password + kb.Enter)
			b.visit("Messages")
			b.click("button", "Watch")
			b.see(".state", "Watching")
			b.click("textarea")
			b.press(`{"via":"proxy"}`)
			b.click("button", "Publish")
			b.see("td", "via", "proxy")
			b.do(chromedp.Navigate("about:blank"))
		})
	}
}

// answerPasswordPrompts fills in the browser's own dialog, as a person would.
func (b browser) answerPasswordPrompts(user, password string) {
	paused, prompts := chromedp.Events(b.ctx, fetch.RequestPaused), chromedp.Events(b.ctx, fetch.AuthRequired)
	// Both loops end with the browser. A call that fails shows as a page that hangs.
	go func() {
		for request, err := range paused {
			if err == nil {
				_, _ = chromedp.Call(b.ctx, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: request.RequestID})
			}
		}
	}()
	go func() {
		answer := &fetch.AuthChallengeResponse{Response: "ProvideCredentials", Username: user, Password: password}
		for prompt, err := range prompts {
			if err == nil {
				_, _ = chromedp.Call(b.ctx, fetch.ContinueWithAuth, fetch.ContinueWithAuthParams{RequestID: prompt.RequestID, AuthChallengeResponse: answer})
			}
		}
	}()
	testkit.Value(chromedp.Call(b.ctx, fetch.Enable, fetch.EnableParams{HandleAuthRequests: new(true)}))
}

func TestEventSourceWithUsers(t *testing.T) {
	blank := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><title>page</title>") })
	listed, other := httptest.NewServer(blank), httptest.NewServer(blank)
	t.Cleanup(listed.Close)
	t.Cleanup(other.Close)
	config := fmt.Sprintf("%sallowed_origins: ['*', %q]", testproxy.ServerConfig(t), listed.URL)
	srv := server.StartTestWith(t, server.Options{Config: config})
	client := testkit.Value(callsign.Connect(t.Context(), srv.URL("channel"), callsign.User(testproxy.User, testproxy.Password)))
	defer client.Close(t.Context())
	testkit.Must(t, client.Publish(t.Context(), []byte(`{"n":1}`)))

	b := openBrowser(t, listed.URL)
	b.answerPasswordPrompts(testproxy.User, testproxy.Password)
	// try returns what a promise gives, or "refused".
	try := func(promise string) string {
		evaluate[bool](b, "window.outcome = undefined; "+promise+".then(v => outcome = v, () => outcome = 'refused'); true")
		b.await("window.outcome")
		return evaluate[string](b, "outcome")
	}
	watch := fmt.Sprintf(`new Promise((resolve, reject) => {
		const events = new EventSource('http://%s/channel/v1/watch?from=start', {withCredentials: true});
		events.onmessage = event => { events.close(); resolve(event.data) };
		events.onerror = () => { events.close(); reject() };
	})`, srv.Addr())

	if got := try(watch); got != `{"n":1}` {
		t.Errorf("a listed page got %s", got)
	}
	if got := try(fmt.Sprintf("fetch('http://%s/api/v1/status', {credentials: 'include'}).then(r => r.text())", srv.Addr())); got != "refused" {
		t.Errorf("with the browser's password, the admin API gave %s", got)
	}
	b.do(chromedp.Navigate(other.URL))
	if got := try(watch); got != "refused" {
		t.Errorf("a page that is not listed got %s", got)
	}
}
