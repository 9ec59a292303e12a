package match

import "math/rand/v2"

// A spanTree maps spans, which may overlap, to a V each, and finds those that
// contain a value. It is a treap in which each node knows how far its subtree
// reaches. Chance decides its shape, but not the order of its results.
type spanTree[V any] struct{ root *spanNode[V] }

type spanNode[V any] struct {
	reach       value // the greatest span.to in this subtree
	left, right *spanNode[V]
	span        span
	priority    uint32
	value       V
}

func (n *spanNode[V]) order(s *span) int {
	if order := compare(&s.from, &n.span.from); order != 0 {
		return order
	}
	return compare(&s.to, &n.span.to)
}

// obtain returns the value for s, which it adds if need be.
func (t *spanTree[V]) obtain(s span) *V {
	for n := t.root; n != nil; {
		switch order := n.order(&s); {
		case order < 0:
			n = n.left
		case order > 0:
			n = n.right
		default:
			return &n.value
		}
	}
	n := &spanNode[V]{reach: s.to, span: s, priority: rand.Uint32()}
	before, after := t.root.split(&s)
	t.root = before.join(n).join(after)
	return &n.value
}

func (t *spanTree[V]) remove(s span) {
	before, after := t.root.split(&s)
	t.root = before.join(after)
}

// split returns the nodes that come before s and after it, without s itself.
func (n *spanNode[V]) split(s *span) (before, after *spanNode[V]) {
	if n == nil {
		return nil, nil
	}
	switch order := n.order(s); {
	case order < 0:
		before, n.left = n.left.split(s)
		return before, n.measure()
	case order > 0:
		n.right, after = n.right.split(s)
		return n.measure(), after
	}
	return n.left, n.right
}

func (n *spanNode[V]) join(after *spanNode[V]) *spanNode[V] {
	switch {
	case n == nil:
		return after
	case after == nil:
		return n
	case n.priority > after.priority:
		n.right = n.right.join(after)
		return n.measure()
	}
	after.left = n.join(after.left)
	return after.measure()
}

func (n *spanNode[V]) measure() *spanNode[V] {
	n.reach = n.span.to
	for _, child := range [...]*spanNode[V]{n.left, n.right} {
		if child != nil && compare(&child.reach, &n.reach) > 0 {
			n.reach = child.reach
		}
	}
	return n
}

// containing visits the value of each span under n that contains v.
func (n *spanNode[V]) containing(v *value, visit func(*V)) {
	for n != nil && compare(v, &n.reach) < 0 {
		if compare(v, &n.span.from) < 0 {
			n = n.left
			continue
		}
		n.left.containing(v, visit)
		if compare(v, &n.span.to) < 0 {
			visit(&n.value)
		}
		n = n.right
	}
}
