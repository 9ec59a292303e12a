package match

import "slices"

// A matcher has a place in the index for each combination of its alternatives.
// These bounds keep that in proportion to its text. What they leave out is
// checked against the message instead.
const (
	maxEqualities  = 16
	maxRanges      = 4
	placesPerSpan  = 4
	placesForSmall = 64
)

// A route is the way through an index to one matcher.
type route struct {
	equalities []step
	ranges     []step
	// partial says that a message which follows the route may yet fail to match.
	partial bool
}

// A step asks that a field be present, with a value in one of the spans.
type step struct {
	path  []string
	spans spans
	field *field // set by the index
}

// plan gives equal matchers equal routes.
func plan(m *Matcher) route {
	var r route
	if m == nil {
		return r
	}
	steps := r.flatten(m, nil, nil)
	budget, places := placesForSmall, 1
	for _, s := range steps {
		budget += placesPerSpan * len(s.spans)
	}
	for _, s := range steps {
		switch {
		case places*len(s.spans) > budget:
			r.partial = true
			continue
		case s.spans.arePoints() && len(r.equalities) < maxEqualities:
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

// flatten appends the steps that every message which m matches must pass.
func (r *route) flatten(m *Matcher, parent []string, steps []step) []step {
	for _, e := range m.entries {
		path := append(slices.Clip(parent), e.field)
		switch {
		case e.admitsAbsence():
			r.partial = true
		case len(e.nested) == 0:
			steps = append(steps, step{path: path, spans: e.spans})
		case len(e.nested) == 1 && len(e.spans) == 0 && len(e.nested[0].entries) > 0:
			steps = r.flatten(e.nested[0], path, steps)
		default:
			r.partial = true
			steps = append(steps, step{path: path, spans: spans{{value{kind: kindFalse}, everything.to}}})
		}
	}
	return steps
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
func (r *route) bind(find func(path []string) *field) {
	for _, steps := range [...][]step{r.equalities, r.ranges} {
		for i := range steps {
			steps[i].field = find(steps[i].path)
		}
	}
}
