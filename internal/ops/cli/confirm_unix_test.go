//go:build unix

package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/callsign-mq/callsign/internal/ops/cli"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// An answerer reads a command's standard error, and calls answer at each question.
type answerer struct {
	strings.Builder
	answer func()
}

func (a *answerer) Write(p []byte) (int, error) {
	if strings.HasSuffix(string(p), "[y/N] ") {
		a.answer()
	}
	return a.Builder.Write(p)
}

// converse runs a command on a terminal. It calls meanwhile before it gives each answer.
func (o operator) converse(meanwhile func(), answers, want string, args ...string) {
	o.Helper()
	keyboard, terminal, err := pty.Open()
	testkit.Must(o, err)
	defer keyboard.Close()
	defer terminal.Close()
	person := &answerer{answer: func() {
		meanwhile()
		fmt.Fprintln(keyboard, answers[:1])
		answers = answers[1:]
	}}
	cli.Run(o.Context(), append(args, "--url", o.url), terminal, person, person)
	if !strings.Contains(person.String(), want) || answers != "" {
		o.Errorf("callsign %q: want %q, got %q, with the answers %q left", args, want, person, answers)
	}
}

func TestACommandDoesNoMoreThanWasConfirmed(t *testing.T) {
	o := newOperator(t)
	o.makeBacklog("desk", "fills")
	publish := func() { o.sees(0, "", "pub", `{"n":3}`) }
	o.converse(publish, "y", "Purged 2 messages", "durables", "purge", "desk.fills")

	o.sees(0, "", "durables", "park", "desk.fills", "3")
	o.converse(func() {
		publish()
		o.sees(0, "", "durables", "park", "desk.fills", "4")
	}, "y", "Discarded 1 message", "durables", "discard", "desk.fills", "--all")

	delay := func() { o.sees(0, "", "pub", "--delay", "1h", `{}`) }
	delay()
	o.converse(delay, "y", "Cancelled 1 message", "delayed", "cancel", "--all")

	o.converse(publish, "yn", "from the 1 confirmed to 2", "clients", "delete", "desk")
	o.converse(publish, "yy", "Deleted the durable and 5 messages", "durables", "delete", "desk.fills")
	o.sees(0, `No refusals are remembered`, "clients", "refusals")
}
