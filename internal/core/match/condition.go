package match

import (
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/topic"
)

// A condition is what an entry asks of its field. It holds for a value that passes any
// of its parts.
type condition struct {
	spans       spans
	text        string // canonical JSON
	*otherParts        // nil if there are none, as in most
}

// otherParts is what a condition has besides spans.
type otherParts struct {
	nested    []*Matcher // for an object
	topics    []string   // filters, each with a wildcard
	compounds []*compound
}

// A compound is an object of operators that are more than spans. All its parts must hold.
type compound struct {
	within   spans
	all      []condition // $topic and $or
	contains *condition
	not      *condition
	levels   string // a filter, if not empty, that need not be given a valid topic name
}

// absent is the value of a field that is not there.
var absent value

// holds needs raw only if v is an object or an array.
func (c *condition) holds(v *value, raw string, buf *jsonscan.Buffer) bool {
	if c.spans.contain(v) {
		return true
	}
	if c.onlySpans() {
		return false
	}
	if strings.HasPrefix(raw, "{") {
		for _, m := range c.nested {
			if m.matches(raw, nil) {
				return true
			}
		}
	}
	if v.kind == kindString {
		for _, filter := range c.topics {
			if topic.Match(filter, v.text) {
				return true
			}
		}
	}
	for _, operators := range c.compounds {
		if operators.hold(*v, raw, buf) {
			return true
		}
	}
	return false
}

func (c *condition) holdsFor(raw string, buf *jsonscan.Buffer) bool {
	v := decode(raw, buf)
	return c.holds(&v, raw, buf)
}

func (c *compound) hold(v value, raw string, buf *jsonscan.Buffer) bool {
	switch {
	case !c.within.contain(&v):
		return false
	case c.levels != "" && (v.kind != kindString || !topic.MatchLevels(c.levels, v.text)):
		return false
	case c.not != nil && c.not.holds(&v, raw, buf):
		return false
	}
	for i := range c.all {
		if !c.all[i].holds(&v, raw, buf) {
			return false
		}
	}
	if c.contains == nil {
		return true
	}
	for items := jsonscan.Items(raw); items.More(); {
		if c.contains.holdsFor(items.Value(), buf) {
			return true
		}
	}
	return false
}

func (c *condition) admitsAbsence() bool {
	return len(c.spans) > 0 && c.spans[0].from.kind == kindAbsent || !c.onlySpans() && len(c.compounds) > 0 && c.holds(&absent, "", nil)
}

func (c *condition) onlySpans() bool { return c.otherParts == nil }

func (c *condition) onlyEquality() bool { return c.onlySpans() && c.spans.arePoints() }

// soleNested returns the nested matcher, if that is all there is to c.
func (c *condition) soleNested() *Matcher {
	if c.onlySpans() || len(c.nested) != 1 || len(c.spans)+len(c.topics)+len(c.compounds) > 0 {
		return nil
	}
	return c.nested[0]
}

func equalTo(v value) condition {
	text := v.json()
	if v.kind < kindNumber { // bare, these three mean something else
		text = `{"$eq":` + text + "}"
	}
	return condition{spans: spans{point(v)}, text: text}
}

func equalToText(text string) condition { return equalTo(value{kind: kindString, text: text}) }

func nestedIn(m *Matcher) condition {
	return condition{otherParts: &otherParts{nested: []*Matcher{m}}, text: m.String()}
}

func compoundCondition(c compound, text string) condition {
	return condition{otherParts: &otherParts{compounds: []*compound{&c}}, text: text}
}

// underLevels is underFilter for a filter and a value that need not be valid.
func underLevels(filter string) condition {
	return compoundCondition(compound{within: spans{everything}, levels: filter}, `{"$levels":`+quote(filter)+"}")
}

// underFilter takes a valid filter. One without wildcards is a plain string, which is
// quicker to look up.
func underFilter(filter string) condition {
	if !topic.HasWildcard(filter) {
		return equalToText(filter)
	}
	return condition{otherParts: &otherParts{topics: []string{filter}}, text: `{"$topic":` + quote(filter) + "}"}
}

// either joins alternatives, none of which is a list itself.
func either(choices []condition) condition {
	slices.SortFunc(choices, func(a, b condition) int { return strings.Compare(a.text, b.text) })
	choices = slices.CompactFunc(choices, func(a, b condition) bool { return a.text == b.text })
	if len(choices) == 1 {
		return choices[0]
	}
	var all condition
	spelled := make([]string, len(choices))
	for i, c := range choices {
		all.spans = append(all.spans, c.spans...)
		spelled[i] = c.text
		if c.onlySpans() {
			continue
		}
		if all.onlySpans() {
			all.otherParts = new(otherParts)
		}
		all.nested = append(all.nested, c.nested...)
		all.topics = append(all.topics, c.topics...)
		all.compounds = append(all.compounds, c.compounds...)
	}
	all.spans = union(all.spans)
	all.text = "[" + strings.Join(spelled, ",") + "]"
	return all
}
