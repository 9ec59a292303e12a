package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"

	"github.com/spf13/cobra"
)

func init() { register(newClusterCommand) }

func newClusterCommand() *cobra.Command {
	cluster := &cobra.Command{
		Use:     "cluster",
		Short:   "Look after a cluster",
		Example: "  callsign cluster accept-loss",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var f adminFlags
	accept := f.command(&cobra.Command{
		Use:   "accept-loss",
		Short: "Let channels go on that have stopped because acknowledged messages may be gone",
		Long: `Let channels go on that have stopped because acknowledged messages may be gone.

Each goes on from the best copy that is left, in a new epoch, and whatever that copy
lacks is lost for good. If the missing nodes can come back with their files, start
them instead: the channels then go on by themselves.

Every node must be running. Start one whose disk is lost with an empty data folder.`,
		Example: `  callsign status
  callsign cluster accept-loss --url ws://node1:8585 --yes`,
		Args: arguments(0, 0),
	}, acceptLoss)
	f.addJSONFlag(accept)
	accept.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask for confirmation")
	cluster.AddCommand(accept)
	return cluster
}

func acceptLoss(r remote, _ []string) error {
	status, err := r.api.Status(r.Context())
	switch {
	case err != nil:
		return err
	case status.Cluster == nil:
		return errors.New("the server is not part of a cluster")
	case len(status.Cluster.Losses) == 0:
		return errors.New("no channel has stopped for a loss")
	}
	if err := r.confirm("give up %s", describeLosses(status.Cluster.Losses)); err != nil {
		return err
	}
	accepted, err := r.api.AcceptLoss(r.Context())
	if err != nil {
		return err
	}
	if r.json {
		return printJSON(r.OutOrStdout(), accepted)
	}
	_, err = fmt.Fprintf(r.OutOrStdout(), "Gave up %s. The nodes will be ready shortly.\n", describeLosses(accepted.Items))
	return err
}

func describeLosses(losses []clusterstate.Loss) string {
	parts := make([]string, len(losses))
	for i, loss := range losses {
		parts[i] = fmt.Sprintf("whatever channel %q acknowledged after position %d", loss.Channel, loss.LastPosition)
	}
	return strings.Join(parts, ", and ")
}
