package cluster

import "slices"

// A group is some nodes, of which a majority decides: the members, or a channel's holders.
type group struct {
	nodes []string // by name; nil while they are not known, and any node counts
	size  int
}

func groupOf(nodes []string) group { return group{nodes, len(nodes)} }

func (g group) has(node string) bool { return g.nodes == nil || slices.Contains(g.nodes, node) }

func (g group) majority() int { return g.size/2 + 1 }

// among returns those of some beats that are the group's.
func (g group) among(beats []*beat) []*beat {
	return filter(beats, func(b *beat) bool { return g.has(b.Node) })
}

// count returns how many of the group's nodes have a beat that passes a test.
func (g group) count(beats []*beat, test func(*beat) bool) int {
	return count(beats, func(b *beat) bool { return g.has(b.Node) && test(b) })
}

// leastOfMajority returns the largest figure that a majority of the nodes reach. It sorts them.
func (g group) leastOfMajority(figures []int64) (least int64, ok bool) {
	if len(figures) < g.majority() {
		return 0, false
	}
	slices.Sort(figures)
	return figures[len(figures)-g.majority()], true
}

func count[T any](items []T, test func(T) bool) (n int) {
	for _, item := range items {
		if test(item) {
			n++
		}
	}
	return n
}

// filter returns a new slice of the items that pass a test.
func filter[T any](items []T, test func(T) bool) (passed []T) {
	for _, item := range items {
		if test(item) {
			passed = append(passed, item)
		}
	}
	return passed
}

// without returns the names that are not among the others.
func without(names, others []string) []string {
	return filter(names, func(name string) bool { return !slices.Contains(others, name) })
}

func anyBeat(*beat) bool   { return true }
func isVoter(b *beat) bool { return b.Votes }
func isReady(b *beat) bool { return b.Ready }
