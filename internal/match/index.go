package match

import "iter"

// An Index holds values, each with a matcher, and finds those that a message
// matches without looking at the others. The zero Index is empty and ready. It
// is for one goroutine at a time.
//
// A message goes this way:
//
//	fields   one pass reads each field that any matcher names
//	shapes   the sets of fields that matchers test for equality, as a trie
//	buckets  one hash look-up per shape, by all those fields' values together
//	crowds   below a bucket, a tree of spans for each range or prefix test
//	groups   equal matchers, checked once if the way here left a test out
//
// Hashing the values together, instead of descending by one value at a time,
// keeps what is large to a single table, so a look-up misses the cache about once.
type Index[T comparable] struct{ in *index[T] }

type index[T comparable] struct {
	size    int
	groups  map[string]*group[T] // by canonical text
	fields  field
	shapes  shape[T]
	reading reading
	probes  []probe[T]
	hits    []hit[T]
}

type shape[T comparable] struct {
	buckets table[bucket[T]]
	longer  list[*field, *shape[T]]
}

// A bucket holds a crowd, or else one group of one value that needs no more tests.
type bucket[T comparable] struct {
	crowd *crowd[T]
	sole  T
	owner *group[T]
}

type crowd[T comparable] struct {
	groups list[*group[T], struct{}]
	ranges list[*field, *spanTree[crowd[T]]]
}

type group[T comparable] struct {
	check   *Matcher // nil if the route tests everything
	members list[T, struct{}]
}

// Len returns the number of values.
func (x *Index[T]) Len() int {
	if x.in == nil {
		return 0
	}
	return x.in.size
}

// Equal yields the values whose matcher equals m.
func (x *Index[T]) Equal(m *Matcher) iter.Seq[T] {
	return func(yield func(T) bool) {
		if x.in == nil || x.in.groups[m.String()] == nil {
			return
		}
		for _, member := range x.in.groups[m.String()].members.items {
			if !yield(member.key) {
				return
			}
		}
	}
}

// Add adds v with the matcher m. Adding the same pair again does nothing; a value
// that is added with two different matchers counts as two.
func (x *Index[T]) Add(m *Matcher, v T) {
	if x.in == nil {
		x.in = &index[T]{groups: make(map[string]*group[T])}
	}
	in, text := x.in, m.String()
	g := in.groups[text]
	if g == nil {
		g = new(group[T])
		in.groups[text] = g
	}
	if !g.members.add(v, struct{}{}) {
		return
	}
	in.size++
	switch len(g.members.items) {
	case 1:
		in.place(m, g)
	case 2: // its buckets may hold the first member alone
		in.displace(m, g)
		in.place(m, g)
	}
}

// Remove undoes Add, given an equal matcher. It does nothing if there was no Add.
func (x *Index[T]) Remove(m *Matcher, v T) {
	if x.in == nil {
		return
	}
	in, text := x.in, m.String()
	g := in.groups[text]
	if g == nil || !g.members.remove(v) {
		return
	}
	if in.size--; in.size == 0 {
		x.in = nil
	} else if g.members.empty() {
		in.displace(m, g)
		delete(in.groups, text)
	}
}

func (in *index[T]) place(m *Matcher, g *group[T]) {
	r := plan(m)
	r.bind(in.fields.use)
	if r.partial {
		g.check = m
	}
	alone := !r.partial && len(r.ranges) == 0 && len(g.members.items) == 1
	in.shapes.edit(r.equalities, func(buckets *table[bucket[T]]) {
		for _, key := range r.keys() {
			b := buckets.get(key)
			switch {
			case b == nil && alone:
				*buckets.add(key) = bucket[T]{sole: g.members.items[0].key, owner: g}
				continue
			case b == nil:
				b = buckets.add(key)
				b.crowd = new(crowd[T])
			case b.crowd == nil:
				c := new(crowd[T])
				c.groups.add(b.owner, struct{}{})
				*b = bucket[T]{crowd: c}
			}
			b.crowd.edit(r.ranges, func(c *crowd[T]) { c.groups.add(g, struct{}{}) })
		}
	})
}

func (in *index[T]) displace(m *Matcher, g *group[T]) {
	r := plan(m)
	r.bind(in.fields.drop)
	in.shapes.edit(r.equalities, func(buckets *table[bucket[T]]) {
		for _, key := range r.keys() {
			c := buckets.get(key).crowd
			if c == nil || c.edit(r.ranges, func(c *crowd[T]) { c.groups.remove(g) }) {
				buckets.remove(key)
			}
		}
	})
}

// edit applies change at the end of the steps. It makes the shapes on the way,
// removes those that are left empty, and reports whether s is.
func (s *shape[T]) edit(steps []step, change func(*table[bucket[T]])) (empty bool) {
	if len(steps) == 0 {
		change(&s.buckets)
	} else if f := steps[0].field; obtain(&s.longer, f).edit(steps[1:], change) {
		s.longer.remove(f)
	}
	return s.buckets.size == 0 && s.longer.empty()
}

// edit applies change to each crowd that the steps lead to. It makes the crowds
// on the way, removes those that are left empty, and reports whether c is.
func (c *crowd[T]) edit(steps []step, change func(*crowd[T])) (empty bool) {
	if len(steps) == 0 {
		change(c)
	} else {
		tree := obtain(&c.ranges, steps[0].field)
		for _, s := range steps[0].spans {
			if tree.obtain(s).edit(steps[1:], change) {
				tree.remove(s)
			}
		}
		if tree.root == nil {
			c.ranges.remove(steps[0].field)
		}
	}
	return c.groups.empty() && c.ranges.empty()
}
