package match

import (
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
)

var (
	operators = []string{"$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$prefix"}
	// Read as field names, these would quietly match nothing.
	connectives = []string{"$and", "$or", "$nor", "$not"}
)

// Parse reads a matcher. It returns nil for blank text and for {}. An error is a
// *fault.Error with the code BadMatcher or Limit.
func Parse(text string) (*Matcher, error) {
	if len(text) > limit.MatcherBytes {
		return nil, tooLong(len(text))
	}
	if strings.Trim(text, " \t\r\n") == "" {
		return nil, nil
	}
	if err := message.Validate([]byte(text)); err != nil {
		if err.Code == fault.BadMessage {
			err.Code = fault.BadMatcher
		}
		return nil, err
	}
	members, err := parseMembers(text)
	if err != nil || len(members) == 0 {
		return nil, err
	}
	for _, m := range members {
		if slices.Contains(operators, m.name) || slices.Contains(connectives, m.name) {
			return nil, bad(`%q cannot stand in place of a field; write {"field":{"$gt":1}} to compare, or {"field":[1,2]} for any of several`, m.name)
		}
	}
	m, err := parseFields(members)
	if err != nil {
		return nil, err
	}
	// The canonical text is what gets stored, and it can be the longer: 1e15.
	if size := len(m.String()); size > limit.MatcherBytes {
		return nil, tooLong(size)
	}
	return m, nil
}

func bad(format string, args ...any) error { return fault.New(fault.BadMatcher, format, args...) }

func tooLong(size int) error {
	return fault.New(fault.Limit, "the matcher has %d bytes; the most is %d", size, limit.MatcherBytes)
}

type member struct{ name, raw string }

// sortedMembers keeps members with the same name in their order.
func sortedMembers(object string) []member {
	var members []member
	for c := jsonscan.Members(object); c.More(); {
		members = append(members, member{c.Name(nil), c.Value()})
	}
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	return members
}

func parseMembers(object string) ([]member, error) {
	members := sortedMembers(object)
	for i := 1; i < len(members); i++ {
		if members[i].name == members[i-1].name {
			return nil, bad("%.80q appears twice", members[i].name)
		}
	}
	return members, nil
}

func parseFields(members []member) (*Matcher, error) {
	entries := make([]entry, len(members))
	for i, m := range members {
		c, err := parseCondition(m.name, m.raw)
		if err != nil {
			return nil, err
		}
		entries[i] = entry{m.name, c}
	}
	return &Matcher{entries}, nil
}

func parseCondition(field, raw string) (condition, error) {
	var choices []condition
	for _, raw := range alternatives(raw) {
		switch v := decode(raw, nil); {
		case v.kind == kindTrue:
			choices = append(choices, condition{spans: spans{present}, text: "true"})
		case v.kind == kindFalse:
			choices = append(choices, condition{spans: spans{missing}, text: "false"})
		case v.kind == kindNull:
			return condition{}, bad(`field %.80q: null is ambiguous; write false for an absent field, or {"$eq":null}`, field)
		case v.kind != kindComposite:
			choices = append(choices, equalTo(v))
		case raw[0] == '[':
			return condition{}, bad("field %.80q: an array lists alternatives, and cannot hold another array", field)
		default:
			more, err := parseObject(field, raw)
			if err != nil {
				return condition{}, err
			}
			choices = append(choices, more...)
		}
	}
	return either(choices), nil
}

// alternatives returns the items of an array, or else the one value.
func alternatives(raw string) []string {
	if raw[0] != '[' {
		return []string{raw}
	}
	var items []string
	for c := jsonscan.Items(raw); c.More(); {
		items = append(items, c.Value())
	}
	return items
}

// parseObject reads operators or a nested matcher, as alternatives.
func parseObject(field, object string) ([]condition, error) {
	members, err := parseMembers(object)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(members, func(m member) bool { return strings.HasPrefix(m.name, "$") }) {
		return parseOperators(field, members)
	}
	m, err := parseFields(members)
	if err != nil {
		return nil, err
	}
	text := m.String()
	// {"_d_":{"$eq":1}} is {"_d_":1}, which is a number.
	if v := decode(text, nil); v.kind != kindComposite {
		return []condition{equalTo(v)}, nil
	}
	return []condition{{nested: []*Matcher{m}, text: text}}, nil
}

func parseOperators(field string, members []member) ([]condition, error) {
	admitted := spans{everything}
	var ordered kind
	var spelled []string
	for _, m := range members {
		v := decode(m.raw, nil)
		switch {
		case !strings.HasPrefix(m.name, "$"):
			return nil, bad("field %.80q: the nested field %.80q cannot stand beside operators", field, m.name)
		case !slices.Contains(operators, m.name):
			return nil, bad("field %.80q: unknown operator %.80q; the operators are %s", field, m.name, strings.Join(operators, ", "))
		case m.name == "$eq" || m.name == "$ne":
			if v.kind == kindComposite {
				return nil, bad("field %.80q: %s takes a string, a number, true, false or null", field, m.name)
			}
		case m.name == "$prefix" && v.kind != kindString:
			return nil, bad("field %.80q: $prefix takes a string", field)
		case v.kind != kindString && v.kind != kindNumber:
			return nil, bad("field %.80q: %s takes a string or a number", field, m.name)
		case ordered != kindAbsent && ordered != v.kind:
			return nil, bad("field %.80q: one bound is a string and another a number", field)
		default:
			ordered = v.kind
		}
		admitted = admitted.intersect(operatorSpans(m.name, v))
		spelled = append(spelled, quote(m.name)+":"+v.json())
	}
	if !admitted.arePoints() {
		return []condition{{spans: admitted, text: "{" + strings.Join(spelled, ",") + "}"}}, nil
	}
	var choices []condition
	for _, s := range admitted {
		choices = append(choices, equalTo(s.from))
	}
	return choices, nil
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

func equalTo(v value) condition {
	text := v.json()
	if v.kind < kindNumber { // bare, these three mean something else
		text = `{"$eq":` + text + "}"
	}
	return condition{spans: spans{point(v)}, text: text}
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
		all.nested = append(all.nested, c.nested...)
		spelled[i] = c.text
	}
	all.spans = union(all.spans)
	all.text = "[" + strings.Join(spelled, ",") + "]"
	return all
}
