package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

var (
	full        = flag.Bool("full", false, "also run the tests that wait for outages, elections and time-outs, or open many pages")
	screenshots = flag.String("screenshots", "", "a `folder` for pictures of every view, in both themes and both widths")
	tourLength  = flag.Duration("tour", time.Minute, "how much traffic the pictures show")
)

var stopChromium = func() {}

func TestMain(m *testing.M) {
	defer func() { stopChromium() }()
	testproc.Main(m)
}

func needFull(t *testing.T) {
	if !*full {
		t.Skip("this test needs -full")
	}
}

// startChromium runs once for all tests, since a start costs more than most of them.
var startChromium = sync.OnceValues(func() (context.Context, error) {
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath("chromium"), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.IgnoreCertErrors,
		// The public name of the proxies' tests leads to loopback, and no other name leads anywhere.
		chromedp.Flag("host-resolver-rules", "MAP mq.example.com 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	}
	for _, name := range []string{
		"no-proxy-server", "disable-quic", "disable-background-networking", "disable-component-update", "disable-sync", "disable-dev-shm-usage", "hide-scrollbars",
	} {
		options = append(options, chromedp.Flag(name, true))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // it will not start as root otherwise
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	stopChromium = func() {
		closeTab()
		stop()
	}
	return ctx, chromedp.Do(ctx)
})

func chromium(t *testing.T) context.Context {
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip("this test of the console needs the program chromium on PATH")
	}
	ctx, err := startChromium()
	testkit.Must(t, err)
	return ctx
}

// photograph saves the page in both themes and both widths, if pictures were asked for.
func (b browser) photograph(name string) {
	if *screenshots == "" {
		return
	}
	const tallest = 2400
	for _, size := range []screen{phone, wide} {
		b.resize(size)
		if !evaluate[bool](b, "Boolean(document.querySelector('dialog[open]'))") {
			b.resize(screen{size[0], min(tallest, evaluate[int64](b, "scrollTo(0, 0), document.documentElement.scrollHeight"))})
		}
		for _, theme := range []string{"dark", "light"} {
			testkit.Value(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
			}))
			picture := testkit.Value(chromedp.Run(b.ctx, chromedp.CaptureScreenshot()))
			testkit.Must(b, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, size[0], theme)), picture, 0o644))
		}
	}
	b.resize(wide)
}
