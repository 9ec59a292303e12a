package console_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

const patience = 30 * time.Second

// A browser is one tab of a real Chromium.
type browser struct {
	*testing.T
	ctx context.Context
}

// openBrowser opens a tab that shares no storage and no connections with other tests'.
func openBrowser(t *testing.T, url string) browser {
	return openTab(chromium(t), t, url, chromedp.WithNewBrowserContext())
}

// another opens a second tab, as the same person would.
func (b browser) another(url string) browser { return openTab(b.ctx, b.T, url) }

// openTab fails the test if the page throws, or breaks its security policy.
// A request that is refused, by the server or for CORS, is for the test to judge.
func openTab(parent context.Context, t *testing.T, url string, options ...chromedp.ContextOption) browser {
	ctx, closeTab := chromedp.NewContext(parent, append(options, chromedp.WithNewWindow(true))...)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		listening.Wait()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err == nil && m.Source != "network" && !strings.Contains(fmt.Sprint(m), "blocked by CORS policy") && (m.IsException() || m.Type == "error") {
				t.Errorf("the page reported: %v", m)
			}
		}
	})
	b := browser{t, ctx}
	b.resize(wide)
	b.do(chromedp.Navigate(url))
	return b
}

// A screen is a width and a height.
type screen [2]int64

var wide, phone = screen{1440, 1000}, screen{390, 844}

func (b browser) resize(to screen) { b.do(chromedp.EmulateViewport(to[0], to[1])) }

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.Fatalf("%v; the page says:\n%s", err, b.text())
	}
}

func (b browser) text() string {
	return strings.Join(strings.Fields(evaluate[string](b, "document.body.innerText")), " ")
}

func evaluate[T any](b browser, expression string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		b.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (b browser) await(condition string) {
	b.Helper()
	for deadline := time.Now().Add(patience); !evaluate[bool](b, "Boolean("+condition+")"); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("never true: %s\nThe page says:\n%s", condition, b.text())
		}
	}
}

// element returns JavaScript for the first element that has all the texts.
func element(selector string, texts ...string) string {
	condition := "true"
	for _, text := range texts {
		condition += fmt.Sprintf(" && e.textContent.includes(%q)", text)
	}
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find(e => %s)", selector, condition)
}

func (b browser) see(selector string, texts ...string) {
	b.Helper()
	b.await(element(selector, texts...))
}

func (b browser) miss(selector string, texts ...string) {
	b.Helper()
	b.await("!" + element(selector, texts...))
}

// locate waits until an element can be used, and returns its middle.
func (b browser) locate(selector string, texts ...string) (x, y float64) {
	b.Helper()
	var at []float64
	for found := element(selector, texts...); len(at) == 0; {
		b.await("(e => e && e.ariaDisabled !== 'true')(" + found + ")")
		at = evaluate[[]float64](b, `(e => {
			if (!e) return [];
			e.scrollIntoView({block: 'center'});
			const r = e.getClientRects()[0];
			return [r.x + r.width / 2, r.y + r.height / 2];
		})(`+found+")")
	}
	return at[0], at[1]
}

func (b browser) click(selector string, texts ...string) {
	b.Helper()
	b.do(chromedp.MouseClickXY(b.locate(selector, texts...)))
}

// visit follows a link of the sidebar.
func (b browser) visit(section string) {
	b.Helper()
	b.click("nav a", section)
	b.await(element("nav a", section) + ".hash === document.querySelector('main:has(h1)')?.dataset.address")
}

// open goes to an address of the console, and waits for a heading.
func (b browser) open(address, heading string) {
	b.Helper()
	evaluate[string](b, fmt.Sprintf("location.hash = %q", address))
	b.see("h1", heading)
}

// refresh spares a test the wait for the page's own.
func (b browser) refresh() {
	evaluate[bool](b, "document.dispatchEvent(new Event('visibilitychange'))")
}

func (b browser) press(keys string) {
	b.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// shortcut presses a key as a keyboard does. Unlike press, it types nothing if the
// page takes the key for itself.
func (b browser) shortcut(key string) {
	testkit.Value(chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key}))
}
