package cli

import (
	"github.com/spf13/cobra"
)

// noArguments is the Args of a command that takes only flags.
func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usagef("this command takes flags and no arguments, so %q is out of place", args[0])
	}
	return nil
}

// arguments refuses, as a mistake on the command line, fewer than least or more than most.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > most && cmd.HasSubCommands():
			return usagef("there is no subcommand %q; to look for text, use --search", args[0])
		case len(args) < least || len(args) > most:
			return usagef("expected: %s", cmd.UseLine())
		}
		return nil
	}
}

// firstArgument completes only that.
func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}
