package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/ops/admin"
)

// A plan is a change that needs someone's agreement.
type plan struct {
	what   string        // it goes on from "This will"
	bounds []admin.Bound // with which the server keeps to that
	change func(...admin.Bound) (admin.Affected, error)
}

// confirmed makes a change that someone has agreed to, and no larger one. With --yes no
// figure has been shown, so none bounds it.
func (r remote) confirmed(p plan) (admin.Affected, error) {
	if r.yes {
		return p.change()
	}
	if err := r.confirm("%s", p.what); err != nil {
		return admin.Affected{}, err
	}
	affected, err := p.change(p.bounds...)
	if !errors.Is(err, fault.Conflict) {
		return affected, err
	}
	// A durable that is still collecting would outgrow any figure.
	fmt.Fprintf(r.ErrOrStderr(), "Meanwhile, %s.\n", fault.From(err, fault.Conflict).Reason)
	if err := r.confirm("do the same with however many messages there are by then"); err != nil {
		return admin.Affected{}, err
	}
	return p.change()
}

// confirm says what is about to happen, and fails unless someone agrees.
func (r remote) confirm(format string, args ...any) error {
	if r.yes {
		return nil
	}
	what := fmt.Sprintf(format, args...)
	if !onTerminal(r.InOrStdin()) {
		return fmt.Errorf("this would %s; give --yes to go ahead", what)
	}
	fmt.Fprintf(r.ErrOrStderr(), "This will %s.\nGo ahead? [y/N] ", what)
	answer, err := readUnlessInterrupted(r.Command, "the answer", func() ([]byte, error) { return bufio.NewReader(r.InOrStdin()).ReadBytes('\n') })
	answer = strings.ToLower(strings.TrimSpace(answer))
	if err != nil || answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}
