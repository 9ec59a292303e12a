package cluster

import (
	"errors"
	"fmt"
	"sync"

	"github.com/callsign-mq/callsign/internal/broker"
)

// A holding is one of the two places in which a node keeps acknowledged batches.
type holding int

const (
	streamFiles  holding = iota // JetStream's, on which the node's votes rest
	channelFiles                // its copy of the channel
)

// A guard decides whether this node may do without files that may hold acknowledged
// batches. Nothing deletes such files without its consent, and a node that has lost
// them does not vote without it.
//
// The node first stops using the files, and says so in its beats. Only answers to
// those count, so two nodes never rely on each other. The first such answer from the
// channel's owner names a batch after which none can have gone into the files. They
// are no longer needed once the logs of a majority of the holders have that batch.
type guard struct {
	node    *Node
	holding holding
	since   int64 // when the node's beats began to say so

	mu    sync.Mutex
	goals map[string]broker.Tip // by channel
}

func (n *Node) newGuard(h holding) *guard {
	return &guard{node: n, holding: h, since: n.roster.now(), goals: map[string]broker.Tip{}}
}

var errNoOwner = errors.New("no owner can say what has been acknowledged")

// check returns nil if every batch of a channel that has been acknowledged is on a
// majority's disks without the files, and else the reason.
func (g *guard) check(name string) error {
	roster, r := g.node.roster, (*g.node.replicas.Load())[name]
	if r == nil {
		return errNotBegun
	}
	others := roster.informed(g.since)
	all, members, holders := append([]*beat{roster.own.Load()}, others...), roster.members(), r.holders()
	if !r.begun(all) {
		// A stream starts while all nodes vote, so any that has kept its files would know.
		if members.count(all, anyBeat) >= members.size || count(others, isVoter) > members.size-members.majority() {
			return nil
		}
		return errNotBegun
	}
	if g.holding == streamFiles && !holders.has(roster.self) && members.count(all, anyBeat) >= members.majority() {
		return nil
	}
	g.learnGoal(name, all)
	goal := g.goal(name)
	if goal.Index == 0 {
		return errNoOwner
	}
	logs := others
	if g.holding == streamFiles {
		logs = all
		if voters := holders.count(others, func(b *beat) bool { return b.Copies[name].Current }); voters < holders.majority() {
			return fmt.Errorf("only %d of the other nodes have the stream", voters)
		}
	}
	having := holders.count(logs, func(b *beat) bool {
		c := b.Copies[name]
		return c.Sound && c.Tip.Compare(goal) >= 0
	})
	if having < holders.majority() {
		return fmt.Errorf("only %d of %d nodes would have batch %d", having, holders.size, goal.Index)
	}
	return nil
}

// goal returns the batch that a majority must have, or zero until an owner has named it.
func (g *guard) goal(name string) broker.Tip {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.goals[name]
}

func (g *guard) learnGoal(name string, beats []*beat) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, b := range beats {
		if c := b.Copies[name]; c.Owner && g.goals[name].Index == 0 {
			g.goals[name] = broker.Tip{Term: c.Claim, Index: c.Offered}
		}
	}
}

// begun reports whether, by some nodes' beats, the cluster may have written to the channel.
func (r *replica) begun(beats []*beat) bool {
	return r.placement().Holders != nil || count(beats, func(b *beat) bool {
		c := b.Copies[r.channel.Name()]
		return c.Stream || c.Broken || fromCluster(c.Tip)
	}) > 0
}
