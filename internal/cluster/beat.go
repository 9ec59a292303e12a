package cluster

import (
	"context"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

const (
	beatEvery = 100 * time.Millisecond
	// leastBeatGap gathers the news of many channels into one beat.
	leastBeatGap = 5 * time.Millisecond
)

// A beat is what a node tells the others several times a second. It is never changed.
type beat struct {
	Node    string
	Address string
	Run     uint64          // random, for each start of the process
	Sent    int64           // by the sender's clock
	Heard   map[string]echo // of each other node
	Level   int             // the feature level of its release
	Listed  int64           // how many peers it lists
	Ready   bool            `json:",omitzero"`
	Problem string          `json:",omitzero"` // why it is not ready
	Halted  bool            `json:",omitzero"` // it has stopped a channel for a loss
	Free    int64           // bytes that its disk can still take
	Unused  []string        `json:",omitzero"` // channels that it has files of, but has not configured
	Meta    ballot          // in JetStream's own Raft group
	standingState

	// A link carries only what has changed of these.
	Copies map[string]copyState `json:",omitempty"`
	Layout *layout              `json:",omitzero"`

	received int64 // by this node's clock
}

// An echo answers a node's latest beat.
type echo struct {
	Run   uint64
	Sent  int64
	Lease time.Duration // from then, for the claims that the answer backs
}

// copyState describes one node's copy of one channel. A node that does not hold the
// channel has an empty one.
type copyState struct {
	Tip      broker.Tip       `json:",omitzero"` // of a copy that is closed, the last that was known
	Head     message.Position `json:",omitzero"` // of the next message
	Bytes    int64            `json:",omitzero"` // that another node needs to copy it
	Sound    bool             `json:",omitzero"` // it is open, at Tip, with no known damage
	Broken   bool             `json:",omitzero"` // it is damaged, or the stream does not continue it
	Leftover bool             `json:",omitzero"` // the node does not hold the channel, and may have files to delete
	Served   bool             `json:",omitzero"` // the node has lately had an owner to pass clients to
	Settings uint64           // a digest
	ballot
	// Of a copy that is being made: how many of its bytes have come.
	Copied, ToCopy int64 `json:",omitzero"`
	// Replicated is the last batch of the last term that has ended in this process.
	Replicated broker.Tip `json:",omitzero"`
	// Remainder is nil until the node has read its stream files for a stopped channel.
	Remainder *remainder `json:",omitzero"`

	Backs channel.Term `json:",omitzero"` // the one claim that the node supports
	Claim channel.Term `json:",omitzero"` // the term that the node is about to begin, or has begun
	Owner bool         `json:",omitzero"` // it has begun
	// Of an owner: the last batch that it has tried to replicate, and whether that
	// takes too long or keeps failing.
	Offered uint64 `json:",omitzero"`
	Stalled bool   `json:",omitzero"`
}

// beatOften makes this node's beats, which the links send. It waits for no disk and no
// lock of JetStream's.
func (n *Node) beatOften(ctx context.Context) {
	for rested := time.Now(); ctx.Err() == nil; {
		urgent := n.urgent.next()
		n.roster.review()
		before, b := n.roster.own.Load(), n.nextBeat()
		n.roster.own.Store(b)
		n.beaten.raise()
		n.roster.news.raise()
		due := time.Since(rested) > restEvery
		for name, r := range *n.replicas.Load() {
			if b.Copies[name] != before.Copies[name] {
				r.notify()
			} else if due {
				r.changed.raise()
			}
		}
		if due {
			rested = time.Now()
		}
		pause(ctx, leastBeatGap)
		await(ctx, urgent, beatEvery-leastBeatGap)
	}
}

// announce sends the next beat now.
func (n *Node) announce() { n.urgent.raise() }

func (n *Node) nextBeat() *beat {
	replicas := *n.replicas.Load()
	// The time comes first: all that the beat says was so after it.
	b := &beat{
		Node: n.config.Node, Address: n.config.Listen, Run: n.roster.run, Sent: n.roster.now(), Level: n.config.level, Listed: n.roster.listed.Load(),
		Problem: n.Problem(), Halted: n.Halted(), Free: n.broker.FreeBytes(), Unused: n.broker.UnusedChannels(),
		Meta: n.meta.Load().told(), standingState: n.standing.state(), Copies: make(map[string]copyState, len(replicas)),
	}
	b.Ready = b.Problem == ""
	if !n.outdated() { // or it would pass on what it has misread
		b.Layout = n.roster.layout()
	}
	for name, r := range replicas {
		b.Copies[name] = r.state()
	}
	n.roster.back(b)
	return b
}
