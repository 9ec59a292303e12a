package cli

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign"
)

func init() { register(newUnsubCommand) }

func newUnsubCommand() *cobra.Command {
	var flags clientFlags
	var durable, typeName string
	cmd := &cobra.Command{
		Use:   "unsub --durable NAME",
		Short: "Delete a durable",
		Long: `Delete a durable and discard the messages that it holds. Give the --name, --durable
and --type that sub was given. A static durable is emptied but stays. A user who may
not delete the durable is refused, and it keeps its messages.`,
		Example: `  callsign unsub --name desk --durable fills
  callsign unsub --durable jobs --type shared`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if durable == "" {
				return usagef("--durable must name the durable to delete")
			}
			client, err := flags.connect(cmd.Context(), newConsole(cmd), nil)
			if err != nil {
				return err
			}
			err = client.Unsubscribe(cmd.Context(), durable, durableType(typeName))
			if errors.Is(err, callsign.ErrNotFound) && flags.name == "" && strings.Contains(err.Error(), client.Name()) {
				err = errNeedsName(durable) // the server looked under the name that it had just assigned
			}
			return cmp.Or(err, client.Close(cmd.Context()))
		},
	}
	flags.addLogonFlags(cmd)
	cmd.Flags().StringVar(&durable, "durable", "", "the `name` of the durable")
	cmd.Flags().StringVar(&typeName, "type", "", typeUsage)
	return cmd
}
