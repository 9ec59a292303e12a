package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// featureLevel is what this release understands. A release that writes anything which an
// older one would misread raises it, and writes that only once the layout's Level is there.
const featureLevel = 1

// A layout says which nodes belong to the cluster, and where each channel lives. Raft's
// groups have the last word on both, but a node needs to know them without JetStream: when
// it has lost its files, or does not hold the channel. So every node stores a layout, and
// beats spread the newest version of each entry. A layout is never changed.
type layout struct {
	Level   int // the highest feature level that all members have had; it never falls
	Nodes   map[string]membership
	Streams map[string]placement // by the stream's name
}

// A membership is written when a cluster is founded, by an administrator's command, and
// by the planner when a node has left.
type membership struct {
	Version uint64
	State   clusterstate.Membership
	Address string `json:",omitzero"` // empty for a founder, which every node lists in its peers
}

// A placement is written by a channel's owner, and emptied by the planner once the channel is gone.
type placement struct {
	Version  uint64
	Holders  []string   // the voters of the stream's Raft group
	Joining  []string   `json:",omitzero"` // new holders whose copies have yet to catch up
	Replaced []string   `json:",omitzero"` // former holders whose places those take
	Seed     broker.Tip `json:",omitzero"` // the single server's data that the channel began with
}

// compare orders versions. Two that were written at once are ordered alike everywhere.
func (m membership) compare(other membership) int {
	return cmp.Or(cmp.Compare(m.Version, other.Version), cmp.Compare(m.State, other.State), cmp.Compare(m.Address, other.Address))
}

func (p placement) compare(other placement) int {
	return cmp.Or(cmp.Compare(p.Version, other.Version), slices.Compare(p.Holders, other.Holders),
		slices.Compare(p.Joining, other.Joining), slices.Compare(p.Replaced, other.Replaced), p.Seed.Compare(other.Seed))
}

// merged returns the newest of each entry. That is l itself if the other adds nothing.
func (l *layout) merged(other *layout) *layout {
	nodes, newNodes := newest(l.Nodes, other.Nodes, membership.compare)
	streams, newStreams := newest(l.Streams, other.Streams, placement.compare)
	if !newNodes && !newStreams && other.Level <= l.Level {
		return l
	}
	return &layout{max(l.Level, other.Level), nodes, streams}
}

func newest[V any](own, other map[string]V, compare func(V, V) int) (all map[string]V, changed bool) {
	all = own
	for key, value := range other {
		if compare(value, own[key]) <= 0 {
			continue
		}
		if !changed {
			all, changed = make(map[string]V, len(own)+1), true
			maps.Copy(all, own)
		}
		all[key] = value
	}
	return all, changed
}

func (l *layout) founded() bool { return len(l.Nodes) > 0 }

// stateOf takes every node for a member until the cluster is founded.
func (l *layout) stateOf(node string) clusterstate.Membership {
	if !l.founded() {
		return clusterstate.Member
	}
	return cmp.Or(l.Nodes[node].State, clusterstate.Waiting)
}

func (l *layout) leaving(node string) bool { return l.stateOf(node) == clusterstate.Leaving }

// admits reports whether a node is a member, if only one that is leaving.
func (l *layout) admits(node string) bool {
	return l.stateOf(node) == clusterstate.Member || l.leaving(node)
}

// members returns the nodes that it admits. Until it is founded, only their number is known.
func (l *layout) members(listed int) group {
	if !l.founded() {
		return group{size: listed}
	}
	return groupOf(filter(slices.Sorted(maps.Keys(l.Nodes)), l.admits))
}

// withState returns the change that gives a node a state.
func (l *layout) withState(node string, state clusterstate.Membership, address string) *layout {
	was := l.Nodes[node]
	return &layout{Nodes: map[string]membership{node: {was.Version + 1, state, cmp.Or(address, was.Address)}}}
}

var layoutNote = disk.Note{Magic: "CSGN-LAYOUT", Version: 1}

func (c Config) layoutPath() string { return filepath.Join(c.streamDir(), "layout") }

func layoutFields(node *string, text *[]byte) func(*codec.Coder) {
	return func(c *codec.Coder) {
		codec.String(c, node)
		codec.Bytes(c, text)
	}
}

// readLayout takes a file that is damaged for an empty one, which the other nodes fill.
func readLayout(config Config) (*layout, error) {
	var node string
	var text []byte
	l := new(layout)
	err := layoutNote.Read(vfs.Default, config.layoutPath(), layoutFields(&node, &text))
	sound := err == nil && json.Unmarshal(text, l) == nil
	switch {
	case errors.Is(err, disk.ErrNewerFormat):
		return nil, err
	case !sound:
		return new(layout), nil
	case node != config.Node:
		return nil, fmt.Errorf("the data folder is that of node %q, and this node is called %q; set cluster.node, or give it an empty data folder", node, config.Node)
	}
	return l, nil
}

func (l *layout) write(config Config) error {
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if err := disk.MakeDir(vfs.Default, config.streamDir()); err != nil {
		return err
	}
	return layoutNote.Write(vfs.Default, config.layoutPath(), layoutFields(&config.Node, &text))
}
