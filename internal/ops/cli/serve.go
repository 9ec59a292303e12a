package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/ops/config"
	"github.com/callsign-mq/callsign/server"
)

func init() { register(newServeCommand) }

func newServeCommand() *cobra.Command {
	var options server.Options
	var checkOnly bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: `Run the server until it is interrupted or gets SIGTERM. SIGHUP reloads the
configuration. The log goes to standard error.

With no configuration, it has the persistent channels "channel" and "map", and the
channel "live" without persistence. With no users, it listens on loopback only.`,
		Example: `  callsign serve
  callsign serve --config callsign.yaml
  callsign serve --config callsign.yaml --check
  callsign serve --data /var/lib/callsign --listen 127.0.0.1:9000`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if checkOnly {
				return checkServeOptions(cmd, options)
			}
			options.LogOutput = cmd.ErrOrStderr()
			return runServer(cmd, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.ConfigFile, "config", "", "the YAML configuration `file`")
	flags.StringVar(&options.Data, "data", "", "the data `folder` (default: the configuration's, or "+config.DefaultData+")")
	flags.StringVar(&options.Listen, "listen", "", "the `host:port` to listen on (default: the configuration's, or "+config.DefaultListen+")")
	flags.BoolVar(&checkOnly, "check", false, "check the configuration and exit")
	return cmd
}

func checkServeOptions(cmd *cobra.Command, options server.Options) error {
	warnings, err := server.Check(options)
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
	if err == nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "The configuration is valid.")
	}
	return err
}

func runServer(cmd *cobra.Command, options server.Options) error {
	// Caught before the start, or a reload during a long recovery would kill us.
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	defer signal.Stop(hangUp)

	srv, err := server.Start(options)
	if errors.Is(err, fault.Damaged) {
		return fmt.Errorf("%w; run 'callsign verify', then restore a backup or run 'callsign salvage'", err)
	} else if err != nil {
		return err
	}
	var memory trimmer
	for trim := time.Tick(trimInterval); ; {
		select {
		case <-trim:
			memory.tick(srv.Connections())
		case <-hangUp:
			_ = srv.Reload() // logs why it failed, and the server carries on
		case <-cmd.Context().Done():
			return srv.Close()
		case <-srv.Done():
			return srv.Close()
		}
	}
}
