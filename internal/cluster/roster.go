package cluster

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// contactTimeout is how long a node may show no sign of hearing this one. It grows by
	// latenessFactor times the mean by which its answers have lately been late, as they are
	// on an overloaded machine or link.
	contactTimeout, latenessFactor = 1100 * time.Millisecond, 30
	// relinkTime is that for one whose links have all been closed, as by a crash.
	relinkTime = 50 * time.Millisecond
	// longestDelay is the round trip from which beats no longer count.
	longestDelay = 10 * time.Second
	// A node that has itself not run for ownPause gives the others graceTime to be heard.
	ownPause, graceTime = 3 * beatEvery, 5 * beatEvery
)

// A roster is the latest beat of each node, and which of them are in touch.
type roster struct {
	self    string
	listed  atomic.Int64 // how many nodes found the cluster
	started time.Time
	run     uint64
	backing backing

	contacts atomic.Pointer[contacts]
	own      atomic.Pointer[beat] // the last that was sent
	news     signal               // at each beat, whoever sends it
	reshaped signal               // when the layout changes, or who is in touch

	mu         sync.Mutex
	peers      map[string]*peer
	reviewed   int64
	graceUntil int64
}

type peer struct {
	beat      *beat
	answered  int64 // when a beat last showed that it had heard a new one of ours
	lateness  time.Duration
	twinHeard int64 // when another process last beat under its name
	links     int
	unlinked  int64 // when the last link was closed
}

// contacts is the roster at one moment. Its lists are by name, without this node, and never changed.
type contacts struct {
	layout    *layout
	members   group
	heard     []*beat  // of every node, member or not
	inTouch   []string // those of them that hear this node and are heard
	known     []*beat  // of the members
	reachable []*beat  // of the members that are in touch
}

func newRoster(self string, listed int, stored *layout) *roster {
	r := &roster{self: self, started: time.Now(), run: rand.Uint64(), peers: map[string]*peer{}}
	r.listed.Store(int64(listed))
	r.contacts.Store(&contacts{layout: stored, members: stored.members(listed)})
	r.own.Store(&beat{Node: self, Run: r.run})
	return r
}

// now reads a clock that never steps, and that a restart does not set back.
func (r *roster) now() int64 { return r.started.UnixNano() + int64(time.Since(r.started)) }

func (r *roster) since(moment int64) time.Duration { return time.Duration(r.now() - moment) }

// hear notes a beat, unless a later one has come by another link. Of two processes with
// one name, the first counts for as long as it is heard.
func (r *roster) hear(b *beat) {
	b.received = r.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.peers[b.Node] // its link has been counted
	if p.beat != nil && p.beat.Run == b.Run && p.beat.Sent >= b.Sent {
		return
	}
	if p.beat != nil && p.beat.Run != b.Run && r.since(p.beat.received) < contactTimeout && p.unlinked < p.beat.received {
		p.twinHeard = b.received
		return
	}
	echo := b.Heard[r.self].Sent
	if b.Heard[r.self].Run == r.run && r.since(echo) < longestDelay && (p.beat == nil || p.beat.Heard[r.self].Sent != echo) {
		if r.reaches(b.Node) && r.since(r.reviewed) < ownPause && b.received > r.graceUntil {
			const mostLate, samples = 500 * time.Millisecond, 32
			late := min(max(0, r.since(p.answered)-2*beatEvery), mostLate)
			p.lateness += (late - p.lateness) / samples
		}
		p.answered = b.received
	}
	p.beat = b
	r.reviewLocked(r.layout())
}

// countLink notes that a link for beats has been opened or closed.
func (r *roster) countLink(node string, change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.peers[node] == nil {
		r.peers[node] = new(peer)
	}
	r.peers[node].links += change
	if r.peers[node].links == 0 {
		r.peers[node].unlinked = r.now()
		time.AfterFunc(relinkTime, r.review)
	}
}

// adopt takes over whatever is new in a layout.
func (r *roster) adopt(other *layout) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reviewLocked(r.layout().merged(other))
}

// review works out who is in touch.
func (r *roster) review() { r.adopt(&layout{}) }

func (r *roster) reviewLocked(l *layout) {
	if r.since(r.reviewed) > ownPause {
		r.graceUntil = r.now() + int64(graceTime)
	}
	r.reviewed = r.now()
	before := r.contacts.Load()
	next := &contacts{layout: l, members: before.members}
	if l != before.layout || !l.founded() {
		next.members = l.members(int(r.listed.Load()))
	}
	for _, name := range slices.Sorted(maps.Keys(r.peers)) {
		p := r.peers[name]
		if p.beat == nil {
			continue
		}
		patience := min(contactTimeout+latenessFactor*p.lateness, longestDelay)
		if r.now() < r.graceUntil && slices.Contains(before.inTouch, name) {
			patience = longestDelay
		}
		next.heard = append(next.heard, p.beat)
		if r.since(p.answered) < patience && (p.links > 0 || r.since(p.unlinked) < relinkTime) {
			next.inTouch = append(next.inTouch, name)
		}
	}
	next.known = next.members.among(next.heard)
	next.reachable = filter(next.known, func(b *beat) bool { return slices.Contains(next.inTouch, b.Node) })
	r.contacts.Store(next)
	r.news.raise()
	if l != before.layout || !slices.Equal(next.inTouch, before.inTouch) {
		r.reshaped.raise()
	}
}

func (r *roster) layout() *layout { return r.contacts.Load().layout }
func (r *roster) members() group  { return r.contacts.Load().members }

// known returns every other member that has ever been heard. The caller must not change the list.
func (r *roster) known() []*beat { return r.contacts.Load().known }

// reachable is known for the members that we are in touch with, both ways.
func (r *roster) reachable() []*beat { return r.contacts.Load().reachable }

// everyone returns a new list of the reachable members' beats, and this node's.
func (r *roster) everyone() []*beat { return append(slices.Clone(r.reachable()), r.own.Load()) }

// reaches reports whether we are in touch with a node, member or not.
func (r *roster) reaches(node string) bool { return slices.Contains(r.contacts.Load().inTouch, node) }

// hasTwin reports whether two processes beat under a node's name.
func (r *roster) hasTwin(node string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.peers[node]
	return p != nil && r.since(p.twinHeard) < contactTimeout && r.since(p.beat.received) < 3*beatEvery
}

// isTwin reports whether the other nodes go on answering another process of this node's name.
func (r *roster) isTwin() bool {
	return time.Since(r.started) > settleTime && slices.ContainsFunc(r.known(), func(b *beat) bool {
		answered := b.Heard[r.self].Run
		return r.since(b.received) < contactTimeout && answered != 0 && answered != r.run
	})
}

// beatOf returns a node's last beat, or an empty one.
func (r *roster) beatOf(node string) *beat {
	if node == r.self {
		return r.own.Load()
	}
	for _, b := range r.contacts.Load().heard {
		if b.Node == node {
			return b
		}
	}
	return &beat{Node: node}
}

// informed returns the reachable members that have heard a beat which this node sent
// after a given time.
func (r *roster) informed(since int64) []*beat {
	return filter(r.reachable(), func(b *beat) bool { return b.Heard[r.self].Sent > since })
}

// present returns how many of a group are this node or in touch with it.
func (r *roster) present(g group) int {
	n := g.count(r.reachable(), anyBeat)
	if g.has(r.self) {
		n++
	}
	return n
}

// hasMajority reports whether this node is in touch with a majority of a group.
func (r *roster) hasMajority(g group) bool { return r.present(g) >= g.majority() }

// complete reports whether this node is in touch with all of a group.
func (r *roster) complete(g group) bool { return r.present(g) >= g.size }

// othersFree returns how many bytes each node of a group's majority without this one has
// free. It reports false if too few of them vote.
func (r *roster) othersFree(g group) (free int64, ok bool) {
	var all []int64
	for _, b := range g.among(filter(r.reachable(), isVoter)) {
		all = append(all, b.Free)
	}
	return g.leastOfMajority(all)
}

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

// namesOf returns the nodes that Raft knows by some IDs, by name. One that has never been
// heard of keeps its ID.
func (r *roster) namesOf(ids []string) []string {
	byID := map[string]string{peerID(r.self): r.self}
	for name := range r.layout().Nodes {
		byID[peerID(name)] = name
	}
	for _, b := range r.known() {
		byID[peerID(b.Node)] = b.Node
	}
	names := slices.Clone(ids)
	for i, id := range ids {
		if name, ok := byID[id]; ok {
			names[i] = name
		}
	}
	slices.Sort(names)
	return names
}

func isOwner(c copyState) bool { return c.Owner }
func isSound(c copyState) bool { return c.Sound }
