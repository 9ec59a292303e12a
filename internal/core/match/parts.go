package match

import (
	"cmp"
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/topic"
)

// This file puts matchers together and takes them apart. What is put together has no
// limit on its size.

func single(field string, c condition) *Matcher { return newMatcher([]entry{{field, c}}, logic{}) }

// Topic returns a matcher for the topics that any of some MQTT filters match. A filter
// that fails topic.CheckFilter matches none.
func Topic(filters ...string) *Matcher { return anyFilter(filters, underFilter) }

// TopicLevels is Topic with the rule of topic.MatchLevels, for what must not be got
// around by a topic that MQTT would refuse. It is not indexed.
func TopicLevels(filters ...string) *Matcher {
	return anyFilter(filters, underLevels)
}

func anyFilter(filters []string, under func(filter string) condition) *Matcher {
	choices := make([]condition, 0, len(filters))
	for _, filter := range filters {
		if topic.CheckFilter(filter) == nil {
			choices = append(choices, under(filter))
		}
	}
	return single(message.TopicField, either(choices))
}

// Sender returns a matcher for a sender's name and user. An empty one is not asked for.
func Sender(name, user string) *Matcher {
	var entries []entry
	if name != "" {
		entries = append(entries, entry{"name", equalToText(name)})
	}
	if user != "" {
		entries = append(entries, entry{"user", equalToText(user)})
	}
	return single(SenderField, nestedIn(newMatcher(entries, logic{})))
}

// Not returns a matcher for what m does not match.
func Not(m *Matcher) *Matcher {
	if m == nil {
		return Any()
	}
	return newMatcher(nil, logic{not: m})
}

// Any returns a matcher for what any of some match, and so for nothing if there are none.
func Any(matchers ...*Matcher) *Matcher {
	or := make([]*Matcher, 0, len(matchers))
	for _, m := range matchers {
		switch {
		case m == nil:
			return nil
		case len(m.entries) == 0 && m.and == nil && m.not == nil:
			or = append(or, m.or...)
		default:
			or = append(or, m)
		}
	}
	or = sortedOnce(or)
	if len(or) == 1 {
		return or[0].orNil()
	}
	return newMatcher(nil, logic{or: or})
}

// All returns a matcher for what all of some match.
func All(matchers ...*Matcher) *Matcher {
	var entries []entry
	var l logic
	for _, m := range sortedOnce(slices.DeleteFunc(slices.Clone(matchers), func(m *Matcher) bool { return m == nil })) {
		// One pass over a message reads all the entries of one matcher, so merge what can be.
		repeats := slices.ContainsFunc(entries, func(e entry) bool { _, found := m.find(e.field); return found })
		if repeats || len(entries)+len(m.entries) > maxEntries || l.or != nil && m.or != nil || l.not != nil && m.not != nil {
			l.and = append(l.and, m)
			continue
		}
		entries, l.and, l.not = append(entries, m.entries...), append(l.and, m.and...), cmp.Or(l.not, m.not)
		if m.or != nil {
			l.or = m.or
		}
	}
	slices.SortFunc(entries, byField)
	l.and = sortedOnce(l.and)
	return newMatcher(entries, l).orNil()
}

func sortedOnce(list []*Matcher) []*Matcher {
	slices.SortFunc(list, func(a, b *Matcher) int { return strings.Compare(a.text, b.text) })
	return slices.CompactFunc(list, func(a, b *Matcher) bool { return a.text == b.text })
}

func byField(a, b entry) int { return strings.Compare(a.field, b.field) }

// Split returns m without its entry for a durable's key, and that entry alone. Either
// is nil if it would be empty.
func (m *Matcher) Split(key string) (rest, entry *Matcher) {
	object, name, inEnvelope := cutEnvelopeKey(key)
	if !inEnvelope {
		return m.splitField(key)
	}
	others, wanted := m.nestedAt(object).splitField(name)
	if wanted == nil {
		return m, nil
	}
	rest, _ = m.splitField(object)
	if others != nil {
		rest = rest.with(object, nestedIn(others))
	}
	return rest, single(object, nestedIn(wanted))
}

func (m *Matcher) splitField(field string) (rest, entry *Matcher) {
	i, found := m.find(field)
	if !found {
		return m, nil
	}
	return newMatcher(slices.Concat(m.entries[:i], m.entries[i+1:]), *m.logic).orNil(), single(field, m.entries[i].condition)
}

// nestedAt returns the matcher that is the whole of m's entry for a field, or nil.
func (m *Matcher) nestedAt(field string) *Matcher {
	if i, found := m.find(field); found {
		return m.entries[i].soleNested()
	}
	return nil
}

// with returns a copy of m that has c as its entry for a field.
func (m *Matcher) with(field string, c condition) *Matcher {
	rest, _ := m.splitField(field)
	if rest == nil {
		return single(field, c)
	}
	entries := append([]entry{{field, c}}, rest.entries...)
	slices.SortFunc(entries, byField)
	return newMatcher(entries, *rest.logic)
}

// Strings returns, in order, the strings that a top-level field must equal one
// of. It returns nil if there is no entry for the field, or one that also admits
// anything else.
func (m *Matcher) Strings(field string) []string {
	i, found := m.find(field)
	if !found || !m.entries[i].onlyEquality() {
		return nil
	}
	var list []string
	for _, s := range m.entries[i].spans {
		if s.from.kind != kindString {
			return nil
		}
		list = append(list, s.from.text)
	}
	return list
}

// WithStrings returns a copy of m in which a top-level field must equal one of
// anyOf, whatever m's entry asked of it.
func (m *Matcher) WithStrings(field string, anyOf []string) *Matcher {
	choices := make([]condition, len(anyOf))
	for i, text := range anyOf {
		choices[i] = equalToText(text)
	}
	return m.with(field, either(choices))
}
