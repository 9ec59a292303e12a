package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

// A plan says where channels should live, from one look at the cluster. JetStream moves a
// stream in a moment, but knows nothing of the logs that must follow it. So a channel takes
// one step at a time, and only while a majority of those who stay have all of it.
type plan struct {
	nodes    map[string]*plannedNode // the members
	channels []*plannedChannel
}

type plannedNode struct {
	name        string
	leaving     bool
	votes       bool // and is in touch
	givenUp     bool // it has not voted for so long that channels stop moving to it
	channels    int
	bytes, free int64
}

type plannedChannel struct {
	name, owner string
	configured  int // its replicas, or zero
	bytes       int64
	placement
	fit    []string              // holders that have caught up
	tips   map[string]broker.Tip // of the copies that exist
	leftOn []string              // former holders that have yet to delete theirs
}

// A step gives a channel other holders.
type step struct {
	channel *plannedChannel
	size    int
	holders []string // nil if only their number changes, and JetStream picks
}

// newPlan makes a plan from the beats.
func (n *Node) newPlan() *plan {
	p, l := &plan{nodes: map[string]*plannedNode{}}, n.roster.layout()
	beats := n.roster.everyone()
	for _, name := range n.roster.members().nodes {
		p.nodes[name] = &plannedNode{name: name, leaving: l.leaving(name)}
	}
	beats = filter(beats, func(b *beat) bool { return p.nodes[b.Node] != nil })
	for _, b := range beats {
		p.nodes[b.Node].votes, p.nodes[b.Node].free = b.Votes, b.Free
	}
	replicas := *n.replicas.Load()
	for _, name := range slices.Sorted(maps.Keys(replicas)) {
		r := replicas[name]
		c := &plannedChannel{name: name, configured: r.channel.Config().Replicas, placement: r.placement(), tips: map[string]broker.Tip{}}
		for _, b := range beats {
			copied := b.Copies[name]
			if copied.Owner {
				c.owner = b.Node
			}
			if copied.Leftover {
				c.leftOn = append(c.leftOn, b.Node)
			}
			if copied.Fit && slices.Contains(c.Holders, b.Node) {
				c.fit = append(c.fit, b.Node)
			}
			c.bytes, c.tips[b.Node] = max(c.bytes, copied.Bytes), copied.Tip
			if node := p.nodes[b.Node]; slices.Contains(c.Joining, b.Node) {
				node.free -= max(0, copied.ToCopy-copied.Copied)
			}
		}
		p.channels = append(p.channels, c)
		p.charge(c, c.Holders, 1)
	}
	return p
}

// charge counts a channel for some nodes, or with a negative sign no longer.
func (p *plan) charge(c *plannedChannel, nodes []string, sign int) {
	for _, name := range nodes {
		if node := p.nodes[name]; node != nil {
			node.channels, node.bytes = node.channels+sign, node.bytes+int64(sign)*c.bytes
		}
	}
}

// take counts a step as done, so that the next are planned around it.
func (p *plan) take(s step) {
	c := s.channel
	if s.holders == nil {
		return
	}
	added := without(s.holders, c.Holders)
	p.charge(c, without(c.Holders, s.holders), -1)
	p.charge(c, added, 1)
	for _, name := range added {
		if node := p.nodes[name]; node != nil {
			node.free -= c.bytes
		}
	}
	c.Holders, c.Joining = s.holders, added
}

func (p *plan) leaving(node string) bool { return p.nodes[node] == nil || p.nodes[node].leaving }
func (p *plan) absent(node string) bool  { return p.nodes[node] == nil || !p.nodes[node].votes }

// staying returns the members that are not leaving, the least loaded first.
func (p *plan) staying() []*plannedNode {
	nodes := filter(slices.Collect(maps.Values(p.nodes)), func(n *plannedNode) bool { return !n.leaving })
	slices.SortFunc(nodes, func(a, b *plannedNode) int {
		return cmp.Or(cmp.Compare(a.channels, b.channels), cmp.Compare(a.bytes, b.bytes), cmp.Compare(a.name, b.name))
	})
	return nodes
}

// replicas returns how many holders a channel should have, of the nodes that there are.
func (p *plan) replicas(c *plannedChannel) int {
	staying := count(slices.Collect(maps.Values(p.nodes)), func(n *plannedNode) bool { return !n.leaving })
	return max(limit.LeastReplicas, min(cmp.Or(c.configured, limit.MostReplicas), staying))
}

// obstacle returns why a channel cannot get the holders that it is to have, or nil.
func (p *plan) obstacle(c *plannedChannel) error {
	if _, err := p.needed(c); err != nil && !errors.Is(err, errWait) {
		return err
	}
	// Until it has holders, the members may not all be known.
	if most := p.replicas(c); c.configured > most && len(c.Holders) > 0 {
		return fmt.Errorf("it is to have %d replicas, but the cluster has only %d nodes, so it survives the loss of just one; add nodes, or lower its replicas", c.configured, most)
	}
	return nil
}

func (n *plannedNode) hasRoomFor(c *plannedChannel) bool {
	return n.free > c.bytes+c.bytes/8+marginBytes
}

// targets returns the nodes that could become a channel's holders, the least loaded first.
// One that has just been replaced still has its files, and comes before all.
func (p *plan) targets(c *plannedChannel) (names []string) {
	for _, node := range p.staying() {
		switch {
		case !node.votes || slices.Contains(c.Holders, node.name):
		case slices.Contains(c.Replaced, node.name):
			names = slices.Insert(names, 0, node.name)
		case node.hasRoomFor(c):
			names = append(names, node.name)
		}
	}
	return names
}

// first returns the holders for a new stream. After a loss, or with a single server's
// data, those are the nodes that have the most of it.
func (p *plan) first(c *plannedChannel) step {
	nodes := p.staying()
	slices.SortStableFunc(nodes, func(a, b *plannedNode) int { return c.tips[b.name].Compare(c.tips[a.name]) })
	s := step{channel: c}
	for _, node := range nodes[:min(len(nodes), p.replicas(c))] {
		s.holders = append(s.holders, node.name)
	}
	slices.Sort(s.holders)
	s.size = len(s.holders)
	return s
}

// errWait says that a step has to wait for something that is under way.
var errWait = errors.New("a move is under way")

// needed returns the next step off the nodes that leave, or towards the right number of
// holders. It has no channel if none is needed.
func (p *plan) needed(c *plannedChannel) (step, error) {
	size, want := len(c.Holders), p.replicas(c)
	leaving := filter(c.Holders, func(node string) bool {
		return p.leaving(node) || p.nodes[node].givenUp && slices.Contains(c.Joining, node)
	})
	switch stuck := filter(without(c.Joining, leaving), p.absent); {
	case stuck != nil:
		return step{}, fmt.Errorf("it is moving to %s, which is down, full or too slow; after %v it goes elsewhere, if it can", clusterstate.NameNodes(stuck), joinPatience)
	case size == 0 || size == want && leaving == nil:
		return step{}, nil
	case c.owner == "":
		return step{}, errors.New("it has no owner")
	case without(c.Joining, leaving) != nil:
		return step{}, errWait
	case size > want:
		// JetStream drops a holder that is down, if there is one.
		fit := len(c.fit)
		if !slices.ContainsFunc(c.Holders, p.absent) {
			fit--
		}
		return step{c, size - 1, nil}, p.checkMajority(c, fit, size-1, nil)
	}

	going := filter(leaving, p.absent)
	if others := without(leaving, []string{c.owner}); going == nil && others != nil {
		going = others[:1]
	}
	targets := p.targets(c)
	if len(targets) == 0 {
		return step{}, fmt.Errorf("no other node takes part and has room for its %s", humanize.IBytes(uint64(c.bytes)))
	}
	if leaving == nil {
		return step{c, size + 1, nil}, p.checkMajority(c, len(c.fit), size+1, nil)
	}
	if going == nil {
		return step{}, cmp.Or(p.checkMajority(c, len(without(c.fit, leaving)), size, leaving), errWait) // for the owner to hand over
	}
	going = going[:min(len(going), len(targets))]
	holders := slices.Sorted(slices.Values(slices.Concat(without(c.Holders, going), targets[:len(going)])))
	return step{c, size, holders}, p.checkMajority(c, len(without(c.fit, going)), size, going)
}

func (p *plan) checkMajority(c *plannedChannel, fit, size int, going []string) error {
	if fit >= (group{size: size}).majority() {
		return nil
	}
	return fmt.Errorf("too few of its copies would be whole, as %s must be up and catch up first",
		clusterstate.NameNodes(without(without(c.Holders, c.fit), going)))
}

// evening returns a step from a node to one that holds at least two channels fewer, if there
// is any. Counts decide whether, so that growth moves nothing, and sizes decide which.
func (p *plan) evening(busy func(*plannedChannel) bool) (best step) {
	nodes := p.staying()
	if len(nodes) < len(p.nodes) || slices.ContainsFunc(nodes, func(n *plannedNode) bool { return !n.votes }) {
		return step{}
	}
	for _, to := range nodes {
		for _, from := range slices.Backward(nodes) {
			if from.channels-to.channels < 2 {
				break
			}
			var least int64
			for _, c := range p.channels {
				movable := slices.Contains(c.Holders, from.name) && !slices.Contains(c.Holders, to.name) && c.owner != "" && c.owner != from.name
				if !movable || busy(c) || c.Joining != nil || len(c.fit) < len(c.Holders) || !to.hasRoomFor(c) {
					continue
				}
				// The gap that is left if the other moves between the two are of this size too.
				gap := from.bytes - to.bytes - c.bytes*int64(from.channels-to.channels)
				if gap = max(gap, -gap); best.channel == nil || gap < least {
					holders := append(without(c.Holders, []string{from.name}), to.name)
					best, least = step{c, len(holders), slices.Sorted(slices.Values(holders))}, gap
				}
			}
			if best.channel != nil {
				return best
			}
		}
	}
	return step{}
}

// checkRemoval returns why a node cannot leave without endangering a channel, or nil.
func (p *plan) checkRemoval(node string) error {
	p.nodes[node].leaving = true
	staying := p.staying()
	if len(staying) < limit.LeastReplicas {
		return fmt.Errorf("a cluster needs %d nodes; add one first", limit.LeastReplicas)
	}
	if up := count(staying, func(n *plannedNode) bool { return n.votes }); up < (group{size: len(staying)}).majority() {
		return fmt.Errorf("only %d of the %d nodes that would stay are up", up, len(staying))
	}
	for _, c := range p.channels {
		if !slices.Contains(c.Holders, node) {
			continue
		}
		if c.configured > len(staying) && len(c.Holders) > len(staying) {
			return fmt.Errorf("channel %q is to have %d replicas, and only %d nodes would stay; add one, or lower its replicas", c.name, c.configured, len(staying))
		}
		s, err := p.needed(c)
		if err != nil && !errors.Is(err, errWait) {
			return fmt.Errorf("channel %q cannot move: %w", c.name, err)
		}
		if targets := p.targets(c); err != nil && len(targets) > 0 { // its room will be taken all the same
			s = step{c, len(c.Holders), append(without(c.Holders, []string{node}), targets[0])}
		}
		p.take(s)
	}
	return nil
}
