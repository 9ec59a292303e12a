package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
)

const (
	// eftlTimeout is how long an eFTL client waits before it tries another connection.
	eftlTimeout = 2 * time.Second
	// eftlTakenOver is the close code of a takeover.
	eftlTakenOver = 4000
)

// conclude ends the workload if a client has stopped for any reason but a takeover.
func (w *Workload) conclude(name string, err error) {
	if err != nil && !errors.Is(err, callsign.ErrTakenOver) && eftltest.Code(err) != eftlTakenOver {
		w.stop(fmt.Errorf("%s: %w", name, err))
	}
}

// withClient runs a program on a new Go client.
func (w *Workload) withClient(name string, program func(*callsign.Client) error) error {
	first := rand.IntN(len(w.URLs))
	urls := strings.Join(slices.Concat(w.URLs[first:], w.URLs[:first]), ",")
	c, err := callsign.Connect(w.ctx, urls, callsign.Name(name), callsign.WaitForServer())
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		_ = c.Close(ctx) // whatever is unsettled stays unknown
	}()
	return program(c)
}

func newEFTLClient(name string) *eftltest.Client {
	dialect := eftltest.Dialects[rand.IntN(len(eftltest.Dialects))]
	return eftltest.New("", eftltest.Options{Dialect: dialect, ClientID: name, Timeout: eftlTimeout})
}

// redial connects an eFTL client, unless the cause or a later error is one that
// a new connection cannot cure.
func (w *Workload) redial(c *eftltest.Client, cause error) error {
	for {
		_, refused := errors.AsType[*eftltest.Error](cause)
		if refused || errors.Is(cause, eftltest.ErrBreach) || eftltest.Code(cause) == eftlTakenOver {
			return cause
		}
		if err := w.ctx.Err(); err != nil {
			return err
		}
		c.URL = w.URLs[rand.IntN(len(w.URLs))]
		cause = c.Reconnect()
		if cause == nil {
			return nil
		}
		time.Sleep(around(30 * time.Millisecond))
	}
}
