package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/config"
)

const (
	defaultURL       = "ws://" + config.DefaultListen + "/channel"
	urlVariable      = "CALLSIGN_URL"
	passwordVariable = "CALLSIGN_PASSWORD"
	connectPause     = 100 * time.Millisecond
)

// clientFlags say how a command reaches a server, and as whom.
type clientFlags struct {
	url  string // one or more, separated by commas
	user string
	ca   string
	name string
	wait time.Duration

	tokenFile, cert, certKey string
}

// addServerFlags adds --url, --ca, and the flags for credentials.
func (f *clientFlags) addServerFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.url, "url", defaultURL, "the channel's `URL`; several, separated by commas, to fail over; or set "+urlVariable)
	f.url = cmp.Or(os.Getenv(urlVariable), f.url)
	flags.StringVar(&f.user, "user", "", "the `user` to authenticate as, with the password in "+passwordVariable)
	flags.StringVar(&f.ca, "ca", "", "a PEM `file` of certificates to verify the server against, in place of the system's")
	f.addCredentialFlags(cmd)
}

// addLogonFlags adds the server's flags, --name and --wait, for a command that calls connect.
func (f *clientFlags) addLogonFlags(cmd *cobra.Command) {
	f.addServerFlags(cmd)
	cmd.Flags().StringVar(&f.name, "name", "", "the client's `name` (default: the server assigns one)")
	addDurationFlag(cmd, &f.wait, "wait", 5*time.Second, "how long to keep trying if the server is down at the start")
}

// connect logs on, and from then on notes each loss and return of the connection.
// It passes those to onConnection too, unless that is nil.
func (f *clientFlags) connect(ctx context.Context, notes *console, onConnection func(lost error)) (*callsign.Client, error) {
	credentials, err := f.credentials()
	if err != nil {
		return nil, err
	}
	options := []callsign.Option{callsign.Name(f.name), callsign.CAFile(f.ca), callsign.OnConnection(func(lost error) {
		if onConnection != nil {
			onConnection(lost)
		}
		if lost != nil {
			notes.notef("%v; reconnecting", lost)
		} else {
			notes.notef("connected again")
		}
	})}
	options = append(options, callsign.Logger(slog.New(noteHandler{notes: notes})))
	options = append(options, credentials...)
	giveUp := time.Now().Add(f.wait)
	for tries := 0; ; tries++ {
		client, err := callsign.Connect(ctx, f.url, options...)
		code, _ := errors.AsType[callsign.Code](err)
		switch {
		case err == nil:
			return client, nil
		case ctx.Err() != nil:
			return nil, errInterrupted
		case !code.Retryable() || !time.Now().Before(giveUp):
			return nil, f.withRemedy(err)
		case tries == 0:
			notes.notef("the server cannot be reached; trying for %s", f.wait)
		}
		time.Sleep(connectPause)
	}
}

// withRemedy adds the flag that would help with a failure to connect.
func (f *clientFlags) withRemedy(err error) error {
	switch {
	case errors.Is(err, callsign.ErrUnauthenticated) && !f.hasCredentials():
		return fmt.Errorf("%w; give --user, and the password in %s; or a token in %s; or --cert", err, passwordVariable, tokenVariable)
	case errors.As(err, new(x509.UnknownAuthorityError)) && f.ca == "":
		return fmt.Errorf("%w; give the authority's certificate with --ca", err)
	}
	return err
}
