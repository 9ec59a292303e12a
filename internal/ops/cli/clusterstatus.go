package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
	"github.com/callsign-mq/callsign/internal/ops/admin"
)

func clusterTables(s admin.Status) []*table {
	if s.Cluster == nil {
		return nil
	}
	nodes := newTable("NODE", "ADDRESS", "STATE", ">CHANNELS", ">STORED", ">FREE")
	for _, n := range s.Cluster.Nodes {
		row := []string{shown(n.Name), shown(n.Address), nodeState(n, s.Cluster.Self), number(n.Channels)}
		if n.Reachable {
			row = append(row, humanize.IBytes(uint64(n.Bytes)), humanize.IBytes(uint64(n.FreeBytes)))
		}
		nodes.add(row...)
	}
	places := newTable("CHANNEL", "OWNER", "OTHER HOLDERS (LAG)", "MOVING")
	for _, c := range s.Channels {
		place := s.Cluster.Channels[c.Name]
		var others, moves []string
		for _, node := range place.Holders {
			if node != place.Owner {
				others = append(others, describeHolder(s.Cluster, place, node))
			}
		}
		for _, move := range place.Moves {
			moves = append(moves, describeMove(move))
		}
		places.add(c.Name, shown(cmp.Or(place.Owner, "none")), strings.Join(others, ", "), strings.Join(moves, ", "))
	}
	return []*table{nodes, places}
}

func describeHolder(cluster *clusterstate.View, place clusterstate.Placement, node string) string {
	lag, known := place.Lag[node]
	switch {
	case !slices.ContainsFunc(cluster.Nodes, func(n clusterstate.Node) bool { return n.Name == node && n.Reachable }):
		return shown(node) + " (down)"
	case !known:
		return shown(node) + " (?)"
	}
	return fmt.Sprintf("%s (%s)", shown(node), number(lag))
}

func describeMove(move clusterstate.Move) string {
	text := "to " + shown(move.To)
	if move.From != "" {
		text = "from " + shown(move.From) + " " + text
	}
	return fmt.Sprintf("%s: %s of %s", text, humanize.IBytes(uint64(move.DoneBytes)), humanize.IBytes(uint64(move.TotalBytes)))
}

func nodeState(n clusterstate.Node, self string) string {
	state := "ready"
	switch {
	case !n.Reachable:
		state = "unreachable"
	case n.Membership == clusterstate.Waiting:
		state = "waiting to be added"
	case n.Membership == clusterstate.Removed:
		state = "removed"
	case !n.Ready:
		state = "not ready"
	}
	if n.Membership == clusterstate.Leaving {
		state += ", leaving"
	}
	if n.SettingsDiffer {
		state += ", channel settings differ"
	}
	if n.Name == self {
		state += " (answering)"
	}
	return state
}

func clusterWarnings(cluster *clusterstate.View) (warnings []string) {
	if cluster == nil {
		return nil
	}
	if cluster.NoMajority {
		warnings = append(warnings, fmt.Sprintf("Node %s cannot reach a majority, so all this may be out of date.", shown(cluster.Self)))
	}
	for _, n := range cluster.Nodes {
		if n.Twin {
			warnings = append(warnings, fmt.Sprintf("A second process runs as node %s, and is ignored; give it a name of its own.", shown(n.Name)))
		}
		if n.Problem != "" && (n.Name != cluster.Self || !cluster.NoMajority) {
			warnings = append(warnings, fmt.Sprintf("Node %s is not ready: %s", shown(n.Name), shown(n.Problem)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cluster.Channels)) {
		switch place := cluster.Channels[name]; {
		case slices.ContainsFunc(cluster.Losses, func(loss clusterstate.Loss) bool { return loss.Channel == name }):
		case place.NoMajority && !cluster.NoMajority:
			warnings = append(warnings, fmt.Sprintf("%s waits for a majority of its holders to be up and vote.", name))
		case place.Blocked != "":
			warnings = append(warnings, fmt.Sprintf("%s cannot move: %s", name, shown(place.Blocked)))
		}
	}
	return warnings
}
