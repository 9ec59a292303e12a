package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

var screenshots = flag.String("screenshots", "", "a `folder` for pictures of every view, in both themes")

const patience = 30 * time.Second

// A browser is one tab of a real Chromium.
type browser struct {
	*testing.T
	ctx context.Context
}

// openBrowser fails the test if the page throws, or breaks its security policy.
// A request that is refused, by the server or for CORS, is for the test to judge.
func openBrowser(t *testing.T, url string, more ...chromedp.ExecAllocatorOption) browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("this test of the console needs the program chromium on PATH")
	}
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.WindowSize(1440, 1000),
	}
	for _, name := range []string{"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync", "disable-dev-shm-usage"} {
		options = append(options, chromedp.Flag(name, true))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // it will not start as root otherwise
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	ctx, closeTab := chromedp.NewContext(allocator)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stop()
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
	b.do(chromedp.Navigate(url))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.Fatalf("%v; the page says:\n%s", err, evaluate[string](b, "document.body.innerText"))
	}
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
			b.Fatalf("never true: %s\nThe page says:\n%s", condition, evaluate[string](b, "document.body.innerText"))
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

func (b browser) click(selector string, texts ...string) {
	b.Helper()
	b.see(selector, texts...)
	at := evaluate[[2]float64](b, fmt.Sprintf(
		"(e => { e.scrollIntoView({block: 'nearest'}); const r = e.getClientRects()[0]; return [r.x + r.width / 2, r.y + r.height / 2] })(%s)", element(selector, texts...)))
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// visit follows a link of the sidebar.
func (b browser) visit(section string) {
	b.Helper()
	b.click("nav a", section)
	b.await(element("nav a", section) + ".hash === document.querySelector('main:has(h1)')?.key")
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

// photograph saves the view in both themes, if pictures were asked for.
func (b browser) photograph(name string) {
	if *screenshots == "" {
		return
	}
	for _, theme := range []string{"dark", "light"} {
		testkit.Value(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
		}))
		picture := testkit.Value(chromedp.Run(b.ctx, chromedp.CaptureScreenshot()))
		testkit.Value(0, os.WriteFile(filepath.Join(*screenshots, name+"-"+theme+".png"), picture, 0o644))
	}
}
