package match

import (
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/topic"
)

// This file compares matchers without a message. It looks for a contradiction, case by case,
// and gives up after a bounded number of steps, so a yes is certain and a no is not.

// Implies reports whether other plainly matches every message that m does.
func (m *Matcher) Implies(other *Matcher) bool {
	return other == nil || contradictory(m.formula(""), other.formula("").negated())
}

// Excludes reports whether plainly no message matches both.
func (m *Matcher) Excludes(other *Matcher) bool {
	return contradictory(m.formula(""), other.formula(""))
}

// Levels is TopicLevels for filters in which + and # may also be part of a level's text.
func Levels(filters ...string) *Matcher {
	choices := make([]condition, len(filters))
	for i, filter := range filters {
		choices[i] = underLevels(filter)
	}
	return single(message.TopicField, either(choices))
}

// A formula is a test of one field, or else all or any of its parts.
type formula struct {
	test  *fieldTest
	any   bool
	parts []formula
}

// A fieldTest has a filter, or a fact, or else spans.
type fieldTest struct {
	path    string
	negated bool
	spans   spans
	filter  string
	strict  bool   // the filter matches only valid topic names
	fact    string // is equal for tests that are, and otherwise says nothing
}

func (f formula) negated() formula {
	if f.test != nil {
		test := *f.test
		test.negated = !test.negated
		return formula{test: &test}
	}
	opposite := formula{any: !f.any}
	for _, part := range f.parts {
		opposite.parts = append(opposite.parts, part.negated())
	}
	return opposite
}

func (m *Matcher) formula(path string) (all formula) {
	if m == nil {
		return all
	}
	for i := range m.entries {
		all.parts = append(all.parts, m.entries[i].formula(path+quote(m.entries[i].field)))
	}
	for _, other := range m.and {
		all.parts = append(all.parts, other.formula(path))
	}
	if m.not != nil {
		all.parts = append(all.parts, m.not.formula(path).negated())
	}
	if m.or != nil {
		or := formula{any: true}
		for _, other := range m.or {
			or.parts = append(or.parts, other.formula(path))
		}
		all.parts = append(all.parts, or)
	}
	return all
}

func (c *condition) formula(path string) formula {
	or := formula{any: true}
	if len(c.spans) > 0 {
		or.parts = append(or.parts, formula{test: &fieldTest{path: path, spans: c.spans}})
	}
	if c.onlySpans() {
		return or
	}
	for _, m := range c.nested {
		or.parts = append(or.parts, formula{parts: []formula{{test: &fieldTest{path: path, fact: "is an object"}}, m.formula(path)}})
	}
	for _, filter := range c.topics {
		or.parts = append(or.parts, formula{test: &fieldTest{path: path, filter: filter, strict: true}})
	}
	for _, operators := range c.compounds {
		or.parts = append(or.parts, operators.formula(path))
	}
	return or
}

func (c *compound) formula(path string) (all formula) {
	if !slices.Equal(c.within, spans{everything}) {
		all.parts = append(all.parts, formula{test: &fieldTest{path: path, spans: c.within}})
	}
	if c.levels != "" {
		all.parts = append(all.parts, formula{test: &fieldTest{path: path, filter: c.levels}})
	}
	if c.contains != nil {
		all.parts = append(all.parts, formula{test: &fieldTest{path: path, fact: "contains " + c.contains.text}})
	}
	if c.not != nil {
		all.parts = append(all.parts, c.not.formula(path).negated())
	}
	for i := range c.all {
		all.parts = append(all.parts, c.all[i].formula(path))
	}
	return all
}

// maxCompareSteps keeps a comparison to a few milliseconds.
const maxCompareSteps = 200_000

// A refutation holds the tests of the case that it is looking at.
type refutation struct {
	assumed map[string][]*fieldTest // by path
	steps   int
}

func contradictory(both ...formula) bool {
	r := refutation{assumed: map[string][]*fieldTest{}}
	return r.refute(formula{parts: both}, nil)
}

// refute reports whether f and the open choices cannot all hold, given what is assumed.
func (r *refutation) refute(f formula, open []formula) bool {
	var added []*fieldTest
	defer func() {
		for _, test := range added {
			r.assumed[test.path] = r.assumed[test.path][:len(r.assumed[test.path])-1]
		}
	}()
	r.steps += len(open)
	open = slices.Clone(open)
	for todo := []formula{f}; len(todo) > 0 && r.steps < maxCompareSteps; r.steps++ {
		f, todo = todo[len(todo)-1], todo[:len(todo)-1]
		switch {
		case f.test != nil:
			added, r.assumed[f.test.path] = append(added, f.test), append(r.assumed[f.test.path], f.test)
			if r.impossible(r.assumed[f.test.path]) {
				return true
			}
		case !f.any || len(f.parts) == 1:
			todo = append(todo, f.parts...)
		case len(f.parts) == 0:
			return true
		default:
			open = append(open, f)
		}
	}
	if len(open) == 0 || r.steps >= maxCompareSteps {
		return false
	}
	for _, choice := range open[0].parts {
		if !r.refute(choice, open[1:]) {
			return false
		}
	}
	return true
}

// impossible reports whether no value passes all the tests of one field.
func (r *refutation) impossible(tests []*fieldTest) bool {
	valid := slices.ContainsFunc(tests, func(test *fieldTest) bool { return test.strict && !test.negated })
	values := spans{everything}
	for _, test := range tests {
		if !test.negated && slices.ContainsFunc(tests, func(other *fieldTest) bool { return test.contradicts(other, valid) }) {
			return true
		}
		bounds := test.bounds()
		r.steps += 1 + len(values)*len(bounds)
		if !test.negated {
			r.steps += len(tests)
		}
		if r.steps >= maxCompareSteps {
			return false
		}
		values = values.intersect(bounds)
	}
	r.steps += len(values) * len(tests)
	return r.steps < maxCompareSteps && !slices.ContainsFunc(values, func(s span) bool {
		return !s.isPoint() || s.from.kind != kindString || !slices.ContainsFunc(tests, func(test *fieldTest) bool { return test.refuses(s.from.text) })
	})
}

// contradicts compares a fact or a filter that holds with another. Valid says that the
// value is known to be a valid topic name.
func (t *fieldTest) contradicts(other *fieldTest, valid bool) bool {
	switch {
	case t.fact != "":
		return other.negated && t.fact == other.fact
	case t.filter == "" || other.filter == "":
		return false
	case other.negated:
		return (valid || !other.strict) && topic.Covers(other.filter, t.filter)
	}
	return !topic.Overlap(t.filter, other.filter)
}

// refuses reports whether t is a filter that a text fails.
func (t *fieldTest) refuses(text string) bool {
	return t.filter != "" && t.negated == (topic.MatchLevels(t.filter, text) && (!t.strict || topic.ValidName(text)))
}

// bounds returns spans that have every value which passes t.
func (t *fieldTest) bounds() spans {
	withPrefix := func(prefix string) spans { return operatorSpans("$prefix", value{kind: kindString, text: prefix}) }
	stem, open := strings.CutSuffix(t.filter, "/#")
	switch {
	case t.fact != "":
	case t.filter == "" && t.negated:
		return t.spans.complement()
	case t.filter == "":
		return t.spans
	case !t.negated:
		return withPrefix(topic.LiteralPrefix(t.filter))
	case open && !t.strict && !topic.HasWildcard(stem):
		return withPrefix(stem + "/").complement()
	}
	return spans{everything}
}

func (ss spans) complement() (rest spans) {
	from := everything.from
	for _, s := range append(slices.Clip(ss), span{from: everything.to}) {
		if compare(&from, &s.from) < 0 {
			rest = append(rest, span{from, s.from})
		}
		from = s.to
	}
	return rest
}
