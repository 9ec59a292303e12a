package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

func init() { register(newClusterCommand) }

var errNoCluster = errors.New("the server is not part of a cluster")

func newClusterCommand() *cobra.Command {
	cluster := &cobra.Command{
		Use:     "cluster",
		Short:   "Look after a cluster",
		Example: "  callsign cluster add node4:7585\n  callsign cluster remove node1",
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

The other channels lose nothing, but they pause for some seconds.

Every node must be running. Start one whose disk is lost with an empty data folder.
A node whose disk is full must be given room first, since it may have what is missing.`,
		Example: `  callsign status
  callsign cluster accept-loss --url ws://node1:8585 --yes`,
		Args: arguments(0, 0),
	}, acceptLoss)
	f.addJSONFlag(accept)
	accept.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask for confirmation")
	cluster.AddCommand(newAddNodeCommand(), newRemoveNodeCommand(), accept)
	return cluster
}

func acceptLoss(r remote, _ []string) error {
	status, err := r.api.Status(r.Context())
	switch {
	case err != nil:
		return err
	case status.Cluster == nil:
		return errNoCluster
	case len(status.Cluster.Losses) == 0:
		return errors.New("no channel has stopped for a loss")
	}
	for _, loss := range status.Cluster.Losses {
		if len(loss.FullNodes) > 0 {
			return fmt.Errorf("nothing was given up; %s", shown(loss.Reason))
		}
	}
	question := describeLosses(status.Cluster.Losses)
	if len(status.Cluster.Losses) < len(status.Cluster.Channels) {
		question += ", and pause the other channels while replication starts anew"
	}
	if err := r.confirm("give up %s", question); err != nil {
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
		parts[i] = fmt.Sprintf("whatever channel %q acknowledged after %s", loss.Channel, loss.End())
		if len(loss.StrandedOn) > 0 {
			parts[i] += fmt.Sprintf(" (some of that may be in the stream files of %s, which stay as cluster/jetstream@aside until the disk is full)",
				clusterstate.NameNodes(loss.StrandedOn))
		}
	}
	return strings.Join(parts, ", and ")
}
