package cli

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/ops/admin"
)

const (
	dialPatience       = 5 * time.Second
	answerPatience     = 15 * time.Second // longer than a cluster waits for a new owner
	completionPatience = 2 * time.Second
)

// adminFlags say how a command reaches the admin API, and how it reports.
type adminFlags struct {
	clientFlags
	channel string
	json    bool
	yes     bool

	patience time.Duration // for an answer to begin; zero for answerPatience
}

// A remote is one run of a command that uses the admin API.
type remote struct {
	*adminFlags
	*cobra.Command
	api *admin.Client
}

// command gives cmd the server's flags, and has it run with a client.
func (f *adminFlags) command(cmd *cobra.Command, run func(r remote, args []string) error) *cobra.Command {
	f.addServerFlags(cmd)
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := f.client(cmd.Context(), cmd)
		if err == nil {
			defer api.Transport.(*http.Transport).CloseIdleConnections()
			err = run(remote{f, cmd, api}, args)
		}
		if err != nil && cmd.Context().Err() != nil {
			return errInterrupted
		}
		return f.withRemedy(err)
	}
	return cmd
}

// channelCommand is command for one that works on a channel, and has --json.
func (f *adminFlags) channelCommand(cmd *cobra.Command, run func(r remote, args []string) error) *cobra.Command {
	f.addJSONFlag(cmd)
	cmd.Flags().StringVar(&f.channel, "channel", "", "the `channel` (default: the one in --url)")
	_ = cmd.RegisterFlagCompletionFunc("channel", f.completion(func(ctx context.Context, api *admin.Client, _ string) []string {
		status, _ := api.Status(ctx)
		return namesOf(status.Channels, func(s admin.Summary) string { return s.Name })
	}))
	return f.command(cmd, run)
}

// destructiveCommand is channelCommand for one that calls confirm.
func (f *adminFlags) destructiveCommand(cmd *cobra.Command, run func(r remote, args []string) error) *cobra.Command {
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask for confirmation")
	return f.channelCommand(cmd, run)
}

func (f *adminFlags) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON")
}

// completion offers the names that a search of the server finds. The shell has
// nowhere to show an error, so one only makes for no offers.
func (f *adminFlags) completion(search func(ctx context.Context, api *admin.Client, typed string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
		defer cancel()
		api, err := f.client(ctx, cmd)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		// Clients choose these names, and completion scripts evaluate what they are given.
		return slices.DeleteFunc(search(ctx, api, typed), func(name string) bool {
			return !strings.HasPrefix(name, typed) || !plainWord.MatchString(name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

var plainWord = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@/:+-]*$`)

func namesOf[T any](items []T, name func(T) string) (names []string) {
	for _, item := range items {
		names = append(names, name(item))
	}
	return names
}
