package match

import (
	"slices"
)

// A matcher has a place in the index for each combination of its alternatives.
// These bounds keep that in proportion to its text. What they leave out is
// checked against the message instead.
const (
	maxEqualities  = 16
	maxRanges      = 4
	placesPerSpan  = 4
	placesForSmall = 64
)

// A route is one way through an index to a matcher.
type route struct {
	equalities []step
	ranges     []step
	// partial says that a message which follows the route may yet fail to match.
	partial bool
}

// A step asks that a field be present, with a value in one of the spans.
type step struct {
	path    []string
	spans   spans
	pattern pattern // if not empty, it is the filter of this pattern for the field's topic that must be
	ofItems bool    // it is an item of the field's array that must be
	field   *field  // set by the index
}

// A clause is steps that must all be passed. A message that a matcher selects passes at
// least one of its clauses, and one that passes a clause that is not partial is selected.
type clause struct {
	steps   []step
	partial bool
}

// plan gives equal matchers equal routes. One that matches nothing may have none.
func plan(m *Matcher) []route {
	if m == nil {
		return []route{{}}
	}
	clauses := m.clauses(nil)
	routes := make([]route, len(clauses))
	for i, c := range clauses {
		routes[i] = c.route()
	}
	return routes
}

func (c clause) route() route {
	r := route{partial: c.partial}
	budget, places := placesForSmall, 1
	for _, s := range c.steps {
		budget += placesPerSpan * len(s.spans)
	}
	for _, s := range c.steps {
		switch {
		case places*len(s.spans) > budget:
			r.partial = true
			continue
		case !s.ofItems && s.spans.arePoints() && len(r.equalities) < maxEqualities:
			r.equalities = append(r.equalities, s)
		case len(r.ranges) < maxRanges:
			r.ranges = append(r.ranges, s)
		default:
			r.partial = true
			continue
		}
		places *= max(len(s.spans), 1)
	}
	return r
}

func (m *Matcher) clauses(parent []string) []clause {
	all, budget := []clause{{partial: m.not != nil}}, placesForSmall+len(m.text)
	for i := range m.entries {
		e := &m.entries[i]
		all = both(all, e.clauses(append(slices.Clip(parent), e.field)), budget)
	}
	for _, other := range m.and {
		all = both(all, other.clauses(parent), budget)
	}
	if m.or != nil {
		var alternatives []clause
		for _, other := range m.or {
			alternatives = append(alternatives, other.clauses(parent)...)
		}
		all = both(all, alternatives, budget)
	}
	return all
}

// both returns the clauses for passing one of a, which it may change, and one of b. If
// those would be larger than a budget, it leaves out the side that has fewer.
func both(a, b []clause, budget int) []clause {
	switch {
	case len(b) > 1 && slices.ContainsFunc(b, func(c clause) bool { return len(c.steps) == 0 }):
		return partial(a) // every message would have to be checked anyway
	case len(a) == 1 && len(b) == 1:
		a[0] = clause{append(a[0].steps, b[0].steps...), a[0].partial || b[0].partial}
		return a
	case len(a)*weight(b)+len(b)*weight(a) <= budget || weight(a) == 0:
	case len(a) < len(b):
		return partial(b)
	default:
		return partial(a)
	}
	product := make([]clause, 0, len(a)*len(b))
	for _, x := range a {
		for _, y := range b {
			product = append(product, clause{slices.Concat(x.steps, y.steps), x.partial || y.partial})
		}
	}
	return product
}

func weight(clauses []clause) (sum int) {
	for _, c := range clauses {
		for _, s := range c.steps {
			sum += len(s.spans)
		}
	}
	return sum
}

func partial(clauses []clause) []clause {
	for i := range clauses {
		clauses[i].partial = true
	}
	return clauses
}

func only(s step) []clause { return []clause{{steps: []step{s}}} }

// anyValue is the spans of a field that is there.
var anyValue = spans{{value{kind: kindFalse}, everything.to}}

func (c *condition) clauses(path []string) (list []clause) {
	if c.admitsAbsence() {
		return []clause{{partial: true}}
	}
	if len(c.spans) > 0 {
		list = only(step{path: path, spans: c.spans})
	}
	if c.onlySpans() {
		return list
	}
	if len(c.topics) > 0 {
		list = append(list, topicClauses(path, c.topics)...)
	}
	for _, m := range c.nested {
		if len(m.entries) == 0 {
			list = append(list, partial(only(step{path: path, spans: anyValue}))...)
		} else {
			list = append(list, m.clauses(path)...)
		}
	}
	for _, operators := range c.compounds {
		list = append(list, operators.clauses(path)...)
	}
	return list
}

// clauses goes by one of the operators, which together admit no absent field.
func (c *compound) clauses(path []string) []clause {
	switch {
	case c.contains != nil && c.contains.onlySpans():
		list := only(step{path: path, spans: c.contains.spans, ofItems: true})
		list[0].partial = len(c.all) > 0 || c.not != nil || c.levels != "" || !c.within.contain(&value{kind: kindComposite})
		return list
	case len(c.all) > 0:
		return partial(c.all[0].clauses(path))
	}
	return partial(only(step{path: path, spans: c.within.intersect(anyValue)}))
}

// keys returns a key for each combination of values that passes the equalities.
func (r *route) keys() []Key {
	keys := []Key{{}}
	for _, s := range r.equalities {
		longer := make([]Key, 0, len(keys)*len(s.spans))
		for i := range s.spans {
			for _, key := range keys {
				longer = append(longer, extend(key, &s.spans[i].from))
			}
		}
		keys = longer
	}
	return keys
}

// extend adds v to the key of a combination of values, which is zero for none.
func extend(key Key, v *value) Key {
	if key == (Key{}) {
		return v.key()
	}
	return key.then(v.key())
}

// bind gives each step its field.
func (r *route) bind(find func([]string, pattern) *field) {
	for _, steps := range [...][]step{r.equalities, r.ranges} {
		for i := range steps {
			steps[i].field = find(steps[i].path, steps[i].pattern)
		}
	}
}
