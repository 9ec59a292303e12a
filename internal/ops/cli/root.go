// Package cli is the callsign command. Each subcommand has a file of its own, and
// registers itself there.
//
// Commands read and write only through cmd.InOrStdin, cmd.OutOrStdout (data) and
// cmd.ErrOrStderr (everything else). They return errors and never print them.
// cmd.Context ends on an interrupt or SIGTERM.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/base/version"
)

// commands make the subcommands afresh for each run, so runs share no flags.
var commands []func() *cobra.Command

// register adds a subcommand. Call it from init in the command's file.
func register(newCommand func() *cobra.Command) { commands = append(commands, newCommand) }

// Exit statuses.
const (
	exitFailure = 1
	exitUsage   = 2
)

// A usageError is a mistake on the command line.
type usageError struct{ error }

// usagef returns an error that is followed by a pointer to the command's help.
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs the process's command line and returns its exit status. The first
// interrupt or SIGTERM asks the command to stop; a second one kills it.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run runs one command line and returns its exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := execute(ctx, root, args)
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "%s: %v\n", cmd.CommandPath(), err)
	if errors.As(err, new(usageError)) || cmd == root {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

// execute returns the command that args name, and its error.
func execute(ctx context.Context, root *cobra.Command, args []string) (*cobra.Command, error) {
	if cmd, _, err := root.Find(args); err == nil {
		if err := refuseValueAfterSwitch(cmd, args); err != nil {
			return cmd, err
		}
	}
	return root.ExecuteContextC(ctx)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "callsign",
		Short: "A durable publish/subscribe server in which a client's name carries its reliability",
		Example: `  callsign serve
  callsign sub --name desk --durable fills --count 0
  callsign pub '{"_dest":"fills","qty":100}'
  callsign sub --name desk --durable fills --count 1`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,

		PersistentPreRunE: refuseEmptyFlags,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	readNumbersAsDecimal(root)
	return root
}
