package match

import (
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/topic"
)

// An operatorParser reads the members of an object of operators.
type operatorParser struct {
	field string
	compound
	ordered kind // of the bounds so far
	spelled []string
	choices []condition // of the last $topic or $or
}

// parseOperators returns alternatives.
func parseOperators(field string, members []member) ([]condition, error) {
	p := operatorParser{field: field, compound: compound{within: spans{everything}}}
	for _, m := range members {
		operand, err := p.read(m)
		if err != nil {
			return nil, err
		}
		p.spelled = append(p.spelled, quote(m.name)+":"+operand)
	}
	text := "{" + strings.Join(p.spelled, ",") + "}"
	switch {
	case len(members) == 1 && len(p.all) == 1:
		return p.choices, nil
	case p.all != nil || p.contains != nil || p.not != nil || p.levels != "":
		return []condition{compoundCondition(p.compound, text)}, nil
	case !p.within.arePoints():
		return []condition{{spans: p.within, text: text}}, nil
	}
	var choices []condition
	for _, s := range p.within {
		choices = append(choices, equalTo(s.from))
	}
	return choices, nil
}

// read returns the operand's canonical text.
func (p *operatorParser) read(m member) (string, error) {
	switch {
	case !strings.HasPrefix(m.name, "$"):
		return "", bad("field %.80q: the nested field %.80q cannot stand beside operators", p.field, m.name)
	case slices.Contains(comparisons, m.name):
		return p.readComparison(m.name, decode(m.raw, nil))
	case m.name == "$topic":
		return p.readTopics(m)
	case m.name == "$levels":
		filter, err := p.readFilter(m.name, m.raw)
		p.levels = filter
		return quote(filter), err
	case !slices.Contains(operators, m.name):
		return "", bad("field %.80q: unknown operator %.80q; the operators are %s", p.field, m.name, strings.Join(operators, ", "))
	}
	choices, err := parseChoices(p.field, m.raw)
	if err != nil {
		return "", err
	}
	c := either(slices.Clone(choices))
	switch m.name {
	case "$contains":
		p.contains = &c
	case "$not":
		p.not = &c
	default:
		p.all, p.choices = append(p.all, c), choices
	}
	return c.text, nil
}

func (p *operatorParser) readComparison(operator string, v value) (string, error) {
	switch {
	case operator == "$eq" || operator == "$ne":
		if v.kind == kindComposite {
			return "", bad("field %.80q: %s takes a string, a number, true, false or null", p.field, operator)
		}
	case operator == "$prefix" && v.kind != kindString:
		return "", bad("field %.80q: $prefix takes a string", p.field)
	case v.kind != kindString && v.kind != kindNumber:
		return "", bad("field %.80q: %s takes a string or a number", p.field, operator)
	case p.ordered != kindAbsent && p.ordered != v.kind:
		return "", bad("field %.80q: one bound is a string and another a number", p.field)
	default:
		p.ordered = v.kind
	}
	p.within = p.within.intersect(operatorSpans(operator, v))
	return v.json(), nil
}

// readTopics reads one filter, or an array of alternatives.
func (p *operatorParser) readTopics(m member) (string, error) {
	var choices []condition
	var spelled []string
	for _, raw := range alternatives(m.raw) {
		filter, err := p.readFilter(m.name, raw)
		if err != nil {
			return "", err
		}
		choices, spelled = append(choices, underFilter(filter)), append(spelled, quote(filter))
	}
	p.all, p.choices = append(p.all, either(slices.Clone(choices))), choices
	slices.Sort(spelled)
	spelled = slices.Compact(spelled)
	if len(spelled) == 1 {
		return spelled[0], nil
	}
	return "[" + strings.Join(spelled, ",") + "]", nil
}

func (p *operatorParser) readFilter(operator, raw string) (string, error) {
	v := decode(raw, nil)
	if v.kind != kindString {
		return "", bad(`field %.80q: %s takes a topic filter, such as "a/+/#"`, p.field, operator)
	}
	if err := topic.CheckFilter(v.text); err != nil {
		return "", bad("field %.80q: %v", p.field, err)
	}
	return v.text, nil
}

func operatorSpans(operator string, v value) spans {
	s := numbers
	if v.kind == kindString {
		s = texts
	}
	switch operator {
	case "$eq":
		s = point(v)
	case "$ne":
		return spans{{everything.from, v}, {v.justAfter(), everything.to}}
	case "$gt":
		s.from = v.justAfter()
	case "$gte":
		s.from = v
	case "$lt":
		s.to = v
	case "$lte":
		s.to = v.justAfter()
	case "$prefix": // UTF-8 has no byte 0xff
		s = span{v, value{kind: kindString, text: v.text + "\xff"}}
	}
	return spans{s}
}
