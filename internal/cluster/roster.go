package cluster

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

const (
	beatEvery = 200 * time.Millisecond
	// lease is how long a node counts on a peer that has heard it. It is shorter
	// than an election, so that waiting for it to end adds nothing to a failover.
	lease = 2500 * time.Millisecond
)

// A beat is what a node tells the others several times a second.
type beat struct {
	Node    string
	Address string
	Run     uint64           // random, for each start of the process
	Sent    int64            // by the sender's clock
	Heard   map[string]int64 // the last Sent of each other node
	Ready   bool
	Problem string // why it is not ready
	Halted  bool   // it has stopped a channel for a loss
	Free    int64  // bytes that its disk can still take
	Copies  map[string]copyState
	standingState

	received int64 // by this node's clock
}

// copyState describes one node's copy of one channel.
type copyState struct {
	Tip      broker.Tip       // of a copy that is closed, the last that was known
	Head     message.Position // of the next message
	Bytes    int64            // that another node needs to copy it
	Sound    bool             // it is open, at Tip, with no known damage
	Broken   bool             // it is damaged, or the stream does not continue it
	Stream   bool             // the node votes, and has a replica of the stream
	Current  bool             // that replica keeps up with a leader
	Settings uint64           // a digest
	// Remainder is nil until the node has read its stream files for a stopped channel.
	Remainder *remainder `json:",omitempty"`

	Backs channel.Term // the one claim that the node supports
	Claim channel.Term // the term that the node is about to begin, or has begun
	Owner bool         // it has begun
	// Of an owner: the last batch that it has tried to replicate, and whether that
	// takes too long or keeps failing.
	Offered uint64
	Stalled bool
}

// A roster is the latest beat of each other node. A beat is never changed.
type roster struct {
	self    string
	size    int
	started time.Time
	run     uint64
	backing backing

	mu      sync.Mutex
	beats   map[string]*beat
	changed chan struct{}
}

func newRoster(self string, size int) *roster {
	return &roster{self: self, size: size, started: time.Now(), run: rand.Uint64(), beats: map[string]*beat{}, changed: make(chan struct{})}
}

// now reads a clock that never steps, and that a restart does not set back.
func (r *roster) now() int64 { return r.started.UnixNano() + int64(time.Since(r.started)) }

func (r *roster) majority() int { return r.size/2 + 1 }

// hear notes a beat. It reports whether its sender is waiting to be answered.
func (r *roster) hear(b *beat) (answer bool) {
	b.received = r.now()
	r.mu.Lock()
	before := r.beats[b.Node]
	r.beats[b.Node] = b
	r.mu.Unlock()
	r.notify()
	if before == nil || !r.answers(before) && r.answers(b) {
		return true
	}
	for name, c := range b.Copies {
		if c.Claim != before.Copies[name].Claim {
			return true
		}
	}
	return false
}

// notify wakes those who wait for news.
func (r *roster) notify() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.changed)
	r.changed = make(chan struct{})
}

// news returns a channel that is closed at the next beat, whoever sends it.
func (r *roster) news() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changed
}

// answers reports whether a beat's sender has heard us within the lease. Judging by
// our own clock, as it comes back, discounts beats that were held up on the way.
func (r *roster) answers(b *beat) bool {
	age := time.Duration(r.now() - b.Heard[r.self])
	return age >= 0 && age < lease
}

// known returns every other node that has ever been heard, by name.
func (r *roster) known() []*beat {
	r.mu.Lock()
	defer r.mu.Unlock()
	beats := make([]*beat, 0, len(r.beats))
	for _, name := range slices.Sorted(maps.Keys(r.beats)) {
		beats = append(beats, r.beats[name])
	}
	return beats
}

// reachable returns the other nodes that we are in touch with, both ways.
func (r *roster) reachable() []*beat {
	return slices.DeleteFunc(r.known(), func(b *beat) bool { return !r.answers(b) })
}

// informed returns the reachable nodes that have heard a beat which this node sent
// after a given time.
func (r *roster) informed(since int64) []*beat {
	return slices.DeleteFunc(r.reachable(), func(b *beat) bool { return b.Heard[r.self] <= since })
}

// voters returns the reachable nodes that take part in elections.
func (r *roster) voters() []*beat {
	return slices.DeleteFunc(r.reachable(), func(b *beat) bool { return !b.Votes })
}

// othersFree returns how many bytes each node of a majority without this one has
// free. It reports false if too few of them vote.
func (r *roster) othersFree() (free int64, ok bool) {
	var all []int64
	for _, b := range r.voters() {
		all = append(all, b.Free)
	}
	return r.leastOfMajority(all)
}

// leastOfMajority returns the largest figure that a majority of the nodes reach.
func (r *roster) leastOfMajority(figures []int64) (least int64, ok bool) {
	if len(figures) < r.majority() {
		return 0, false
	}
	slices.Sort(figures)
	return figures[len(figures)-r.majority()], true
}

// count returns how many of some beats pass a test.
func count(beats []*beat, test func(*beat) bool) (n int) {
	for _, b := range beats {
		if test(b) {
			n++
		}
	}
	return n
}

// ready returns the reachable nodes that have caught up.
func (r *roster) ready() []*beat {
	return slices.DeleteFunc(r.reachable(), func(b *beat) bool { return !b.Ready })
}

// leased reports whether this node is in touch with a majority.
func (r *roster) leased() bool { return 1+len(r.reachable()) >= r.majority() }

// complete reports whether this node is in touch with all others.
func (r *roster) complete() bool { return 1+len(r.reachable()) >= r.size }

// best returns the reachable node whose copy of a channel has come furthest, among
// those that pass a test. The name is empty if there is none.
func (r *roster) best(channelName string, test func(copyState) bool) (node string, state copyState) {
	for _, b := range r.reachable() {
		if c, ok := b.Copies[channelName]; ok && test(c) && (node == "" || c.Tip.Compare(state.Tip) > 0) {
			node, state = b.Node, c
		}
	}
	return node, state
}

func isOwner(c copyState) bool { return c.Owner }
func isSound(c copyState) bool { return c.Sound }
