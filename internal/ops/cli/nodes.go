package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

func newAddNodeCommand() *cobra.Command {
	var f adminFlags
	cmd := f.command(&cobra.Command{
		Use:   "add ADDRESS",
		Short: "Make a running node a member of the cluster",
		Long: `Make a running node a member of the cluster. Channels then move to it.

Start the node first, with an empty data folder, the cluster's configuration, and every
node's address in peers. ADDRESS is its own there. For a node that is a member already,
this notes a new address, and calls its removal off.`,
		Example: "  callsign cluster add node4:7585 --url ws://node1:8585",
		Args:    arguments(1, 1),
	}, func(r remote, args []string) error {
		added, err := r.api.AddNode(r.Context(), strings.TrimSpace(args[0]))
		if err != nil {
			return err
		}
		if r.json {
			return printJSON(r.OutOrStdout(), added)
		}
		_, err = fmt.Fprintf(r.OutOrStdout(), "Node %s is a member. callsign status shows the channels that move to it.\n", shown(added.Node))
		return err
	})
	f.addJSONFlag(cmd)
	return cmd
}

func newRemoveNodeCommand() *cobra.Command {
	var f adminFlags
	var noWait bool
	cmd := f.command(&cobra.Command{
		Use:   "remove NODE",
		Short: "Move a node's channels to the others, and take it out of the cluster",
		Long: `Move a node's channels to the others, and take it out of the cluster. The node may be
down. A removal that would endanger a channel is refused.

This waits until the node can be stopped. The removal goes on if it is interrupted;
callsign cluster add calls it off.`,
		Example: "  callsign cluster remove node1 --url ws://node2:8585 --yes",
		Args:    arguments(1, 1),
	}, func(r remote, args []string) error { return removeNode(r, args[0], !noWait) })
	f.addJSONFlag(cmd)
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask for confirmation")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return once the removal has begun")
	return cmd
}

func removeNode(r remote, node string, wait bool) error {
	if err := r.confirm("remove node %q, which then deletes its copies", node); err != nil {
		return err
	}
	removed, err := r.api.RemoveNode(r.Context(), node)
	outcome := "is leaving; callsign status shows how far it has come"
	if err == nil && wait {
		outcome, err = "has been removed, and can be stopped", awaitRemoval(r, node)
	}
	if err != nil {
		return err
	}
	if r.json {
		return printJSON(r.OutOrStdout(), removed)
	}
	_, err = fmt.Fprintf(r.OutOrStdout(), "Node %s %s.\n", shown(node), outcome)
	return err
}

// awaitRemoval reports the progress on standard error. It outlasts a node that does not answer.
func awaitRemoval(r remote, node string) error {
	const askEvery, reportEvery = 250 * time.Millisecond, 2 * time.Second
	var last string
	var reported time.Time
	for {
		select {
		case <-r.Context().Done():
			return fmt.Errorf("stopped waiting, and the removal goes on: %w", r.Context().Err())
		case <-time.After(askEvery):
		}
		status, err := r.api.Status(r.Context())
		progress := fmt.Sprint("no status: ", err)
		if err == nil && status.Cluster != nil {
			i := slices.IndexFunc(status.Cluster.Nodes, func(n clusterstate.Node) bool { return n.Name == node })
			if i < 0 || status.Cluster.Nodes[i].Membership == clusterstate.Removed {
				return nil
			}
			if status.Cluster.Nodes[i].Membership == clusterstate.Member {
				return fmt.Errorf("the removal of node %q has been called off", node)
			}
			progress = removalProgress(status.Cluster, status.Cluster.Nodes[i])
		}
		if progress != last && time.Since(reported) > reportEvery {
			fmt.Fprintln(r.ErrOrStderr(), progress)
			last, reported = progress, time.Now()
		}
	}
}

func removalProgress(cluster *clusterstate.View, node clusterstate.Node) string {
	parts := []string{fmt.Sprintf("%s holds %s", shown(node.Name), countOf(int64(node.Channels), "channel"))}
	if node.Channels == 0 {
		parts[0] = shown(node.Name) + " waits for the new holders' copies"
	}
	for _, name := range slices.Sorted(maps.Keys(cluster.Channels)) {
		place := cluster.Channels[name]
		for _, move := range place.Moves {
			parts = append(parts, name+" "+describeMove(move))
		}
		if place.Blocked != "" && slices.Contains(place.Holders, node.Name) {
			parts = append(parts, fmt.Sprintf("%s cannot move: %s", name, shown(place.Blocked)))
		}
	}
	return strings.Join(parts, "; ")
}
