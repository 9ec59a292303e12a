package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const (
	progressDelay    = time.Second // quick work shows no progress
	progressInterval = 200 * time.Millisecond
)

// A console is a command's standard error, which notes and a progress bar share.
// It is safe for concurrent use.
type console struct {
	mu     sync.Mutex
	w      io.Writer
	prefix string
	bar    *progressbar.ProgressBar // nil unless one is on show
}

func newConsole(cmd *cobra.Command) *console {
	return &console{w: cmd.ErrOrStderr(), prefix: cmd.CommandPath()}
}

// notef prints a line. Quote users' text with %q.
func (c *console) notef(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear()
	}
	fmt.Fprintf(c.w, "%s: %s\n", c.prefix, fmt.Sprintf(format, args...))
}

// A gauge reports the messages handled, and the work done in the unit of its total.
type gauge func() (messages, done int64)

// showProgress draws a bar on a terminal until stop is called, or a spinner if
// total is not positive. It polls, so the work itself pays nothing per message.
func (c *console) showProgress(total int64, read gauge) (stop func()) {
	if !onTerminal(c.w) {
		return func() {}
	}
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		defer c.hideBar()
		last, lastAt := int64(0), time.Now()
		for wait := progressDelay; ; wait = progressInterval {
			select {
			case <-stopped:
				return
			case now := <-time.After(wait):
				messages, done := read()
				rate := int64(float64(messages-last) / now.Sub(lastAt).Seconds())
				c.drawBar(total, done, fmt.Sprintf("%s, %s/s", countOf(messages, "message"), humanize.Comma(rate)))
				last, lastAt = messages, now
			}
		}
	})
	return func() {
		close(stopped)
		drawing.Wait()
	}
}

func (c *console) drawBar(total, done int64, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if total <= 0 {
		total = -1
	} else {
		done = min(done, total-1) // a full bar would end itself while the work goes on
	}
	if c.bar == nil {
		c.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(c.w), progressbar.OptionSetWidth(20), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	c.bar.Describe(text)
	_ = c.bar.Set64(done) // progress is a courtesy
}

func (c *console) hideBar() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear()
		c.bar = nil
	}
}

// onTerminal reports whether a standard stream is a terminal.
func onTerminal[S any](stream S) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// countOf returns text such as "1 message" or "1,200 messages".
func countOf(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}
