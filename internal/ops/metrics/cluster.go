package metrics

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

func (s series) cluster(state clusterstate.View) {
	s.flag("cluster_majority", !state.NoMajority, "Whether this node is in touch with a majority of the members.")
	s.gauge("cluster_feature_level", float64(state.Level), "The feature level that the members have agreed on.")
	labels := peerLabels(state.Nodes)
	for i, node := range state.Nodes {
		peer := s.with("peer", labels[i])
		peer.flag("cluster_peer_reachable", node.Reachable, "Whether this node hears from the peer.")
		peer.flag("cluster_peer_ready", node.Ready, "Whether the peer is ready.")
		peer.flag("cluster_peer_settings_differ", node.SettingsDiffer, "Whether the peer's channels are configured differently.")
		peer.flag("cluster_peer_member", node.Membership == clusterstate.Member, "Whether the peer is a member, and is not leaving.")
	}
	for name, place := range state.Channels {
		ch := s.with("channel", name)
		ch.flag("cluster_owner", place.Owner == state.Self, "Whether this node owns the channel.")
		ch.flag("cluster_channel_owned", place.Owner != "", "Whether the channel has an owner that this node reaches.")
		ch.flag("cluster_holder", slices.Contains(place.Holders, state.Self), "Whether this node keeps a replica of the channel.")
		ch.flag("cluster_channel_majority", !place.NoMajority, "Whether this node is in touch with a voting majority of the channel's holders.")
		ch.flag("cluster_move_blocked", place.Blocked != "", "Whether the channel has to move, and cannot.")
		for _, move := range place.Moves {
			if move.To == state.Self {
				ch.gauge("cluster_copy_done_bytes", float64(move.DoneBytes), "How much has come of a copy that is on its way to this node.")
				ch.gauge("cluster_copy_total_bytes", float64(move.TotalBytes), "The size of that copy.")
			}
		}
		if lag, known := place.Lag[state.Self]; known {
			ch.gauge("cluster_lag_batches", float64(lag), "How far this node's copy is behind the owner's.")
		}
	}
}

// peerLabels names each node by its address or, where that does not tell it from the
// others, by its name or its place. Two series with one label would fail the scrape.
func peerLabels(nodes []clusterstate.Node) []string {
	sharing := map[string]int{}
	for _, node := range nodes {
		sharing[node.Address]++
	}
	labels := make([]string, len(nodes))
	for i, node := range nodes {
		label := node.Address
		if label == "" || sharing[label] > 1 {
			label = cmp.Or(node.Name, "unknown")
		}
		label = strings.ToValidUTF8(label, "\uFFFD")
		for slices.Contains(labels[:i], label) {
			label += "-" + strconv.Itoa(i+1)
		}
		labels[i] = label
	}
	return labels
}
