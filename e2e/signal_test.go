//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestSIGTERMStopsTheServerCleanlyAndClientsComeBack(t *testing.T) {
	s := startWithDesk(t)
	subscriber := desk(s, "--count", "20").Start(t)
	fed(s.Client("pub"), lines(1, 10)).Output(t)
	subscriber.AwaitStdout(lines(10, 10))
	s.Stop()
	s.Start()
	fed(s.Client("pub"), lines(11, 30)).Output(t)
	sameLines(t, subscriber.Output(), lines(1, 20))
	s.Stop()
	s.Start()
	wantBacklog(t, s, lines(21, 30))
}

func TestSIGHUPReloadsTheConfigurationUnlessItIsBad(t *testing.T) {
	s := testproc.StartServer(t, "channels: {channel: {}}\n")
	desk(s, "--count", "0").Output(t)
	subscriber := desk(s, "--count", "1").Start(t)
	toOrders := s.Client("pub", "--url", s.URL("orders"), `{}`)

	s.Configure("channels:\n  channel: {}\n  orders: {}\nlisten: nowhere\n")
	s.Signal(syscall.SIGHUP)
	s.AwaitStderr("line 4")
	wantFailure(t, toOrders.Run(t), "no such channel")

	s.Configure("channels:\n  channel: {}\n  orders: {}\n")
	s.Signal(syscall.SIGHUP)
	s.AwaitStderr("configuration reloaded")
	toOrders.Output(t)
	s.Client("pub", `{"n":1}`).Output(t)
	if result := subscriber.Wait(); result != (testproc.Result{Stdout: lines(1, 1)}) {
		t.Errorf("the subscriber was disturbed: %+v", result)
	}
}

func TestASupersededProcessThatMissedTheNoticeCannotComeBack(t *testing.T) {
	s := startWithDesk(t)
	old := desk(s).Start(t)
	s.Client("pub", `{"n":1}`).Output(t)
	old.AwaitStdout(lines(1, 1))
	old.Signal(syscall.SIGSTOP)
	s.Crash() // with the old connection, so no notice can reach it
	desk(s, "--count", "0").Output(t)
	s.Crash()
	old.Signal(syscall.SIGCONT)
	wantFailure(t, old.Wait(), "taken over")
}

func TestAnInterruptedSubKeepsItsPlace(t *testing.T) {
	s := startWithDesk(t)
	subscriber := desk(s).Start(t)
	fed(s.Client("pub"), lines(1, 10)).Output(t)
	subscriber.AwaitStdout(lines(10, 10))
	subscriber.Signal(os.Interrupt)
	sameLines(t, subscriber.Output(), lines(1, 10))
	s.Crash()
	wantBacklog(t, s, "")
}

func TestAnInterruptedPubSaysWhatWasStored(t *testing.T) {
	s := startWithDesk(t)
	load := s.Client("pub")
	r, w := testproc.Pipe(t)
	load.Stdin = r
	loader := load.Start(t)
	fmt.Fprint(w, lines(1, 3))
	desk(s, "--count", "3").Output(t)
	loader.Signal(os.Interrupt)
	wantFailure(t, loader.Wait(), "interrupted", "3 messages stored")
}

func TestSubLosesNothingItCouldNotWrite(t *testing.T) {
	const total = 200_000
	for name, end := range map[string]func(*testproc.Process, *os.File){
		"its pipe is closed":      func(_ *testproc.Process, r *os.File) { r.Close() },
		"interrupted while stuck": func(p *testproc.Process, _ *os.File) { p.Signal(os.Interrupt) },
	} {
		t.Run(name, func(t *testing.T) {
			s := startWithDesk(t)
			fed(s.Client("pub"), lines(1, total)).Output(t)
			command := desk(s)
			r, w := testproc.Pipe(t)
			command.Stdout = w
			subscriber := command.Start(t)
			taken := make([]byte, 20_000)
			if _, err := io.ReadFull(r, taken); err != nil {
				t.Fatal(err)
			}
			end(subscriber, r)
			if result := subscriber.Wait(); result != (testproc.Result{}) {
				t.Fatalf("ended with %+v", result)
			}

			written := 1 << 20 / len(`{"n":1}`) // more than a pipe holds
			w.Close()
			if name == "interrupted while stuck" {
				rest, _ := io.ReadAll(r) // a short read only makes the test stricter
				written = bytes.Count(append(taken, rest...), []byte("\n"))
			}
			var next int
			if _, err := fmt.Sscanf(desk(s, "--count", "1").Output(t), `{"n":%d}`, &next); err != nil || next > written+1 {
				t.Fatalf("the durable resumes at %d (%v), past all that was written", next, err)
			}
			wantBacklog(t, s, lines(next+1, total))
		})
	}
}

// openTerminal returns a terminal, and a function that reads it up to a text.
func openTerminal(t *testing.T) (terminal *os.File, readUntil func(string) string) {
	t.Helper()
	screen, terminal, err := pty.Open()
	if err != nil {
		t.Skipf("no pseudo-terminal: %v", err)
	}
	t.Cleanup(func() {
		terminal.Close()
		screen.Close()
	})
	shown := bufio.NewReader(screen)
	return terminal, func(want string) string {
		t.Helper()
		// Hanging up ends a read that would otherwise wait for ever.
		defer time.AfterFunc(testproc.Patience, func() { screen.Close() }).Stop()
		var text strings.Builder
		for !strings.HasSuffix(text.String(), want) {
			b, err := shown.ReadByte()
			if err != nil {
				t.Fatalf("the terminal showed %q and not %q: %v", text.String(), want, err)
			}
			text.WriteByte(b)
		}
		return text.String()
	}
}

func TestMessagesCannotDriveATerminal(t *testing.T) {
	s := startWithDesk(t)
	s.Client("pub", "{\"a\":\"\u009b2J\u202e\x7fé\",\r\t\"b\":1}").Output(t)
	command := desk(s, "--count", "1")
	terminal, readUntil := openTerminal(t)
	command.Stdout = terminal
	command.Output(t)
	if got, want := readUntil("\r\n"), `{"a":"\u009b2J\u202e\u007fé",  "b":1}`+"\r\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLongWorkShowsProgressOnATerminal(t *testing.T) {
	s := startWithDesk(t)
	r, w := testproc.Pipe(t)
	fmt.Fprint(w, lines(1, 1200))
	var waits []func(string) string
	for _, command := range []testproc.Command{s.Client("pub"), desk(s)} {
		terminal, readUntil := openTerminal(t)
		command.Stdin, command.Stderr = r, terminal
		command.Start(t)
		waits = append(waits, readUntil)
	}
	for _, readUntil := range waits {
		readUntil("1,200 messages")
	}
}
