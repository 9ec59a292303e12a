// Package match decides which messages a subscription wants. It reads the fields
// that matchers name straight from a message's text. If a message repeats a name,
// the first counts. A body that does not start with { has no fields. One that does,
// but fails message.Validate, is safe to read but may seem to have any.
package match

import (
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/limit"
)

// A Matcher selects messages by their fields. It never changes, so it is safe
// for concurrent use. The nil Matcher matches everything.
type Matcher struct {
	entries []entry // sorted by field; empty only in a nested matcher
}

type entry struct {
	field string
	condition
}

// A condition holds for a value that is in its spans, or is an object that one
// of its nested matchers matches.
type condition struct {
	spans  spans
	nested []*Matcher
	text   string // canonical JSON
}

func (c *condition) holds(raw string, buf *jsonscan.Buffer) bool {
	if v := decode(raw, buf); c.spans.contain(&v) {
		return true
	}
	if raw[0] == '{' {
		for _, m := range c.nested {
			if m.matches(raw) {
				return true
			}
		}
	}
	return false
}

func (c *condition) admitsAbsence() bool {
	return len(c.spans) > 0 && c.spans[0].from.kind == kindAbsent
}

func (c *condition) onlyEquality() bool { return len(c.nested) == 0 && c.spans.arePoints() }

// Match reports whether m selects the message. It does not allocate.
func (m *Matcher) Match(body []byte) bool { return m == nil || m.matches(jsonscan.View(body)) }

// matches reads object once, however many entries there are.
func (m *Matcher) matches(object string) bool {
	const maxEntries = limit.MatcherBytes / len(`"":0`)
	seen := make([]uint64, 1)
	if len(m.entries) > 64 {
		seen = make([]uint64, maxEntries/64)
	}
	var buf jsonscan.Buffer
	defer buf.Release()
	unseen := len(m.entries)
	for c := jsonscan.Members(object); unseen > 0 && c.More(); {
		i, found := m.find(c.Name(&buf))
		raw := c.Value()
		if !found || seen[i/64]&(1<<(i%64)) != 0 {
			continue
		}
		if !m.entries[i].holds(raw, &buf) {
			return false
		}
		seen[i/64] |= 1 << (i % 64)
		unseen--
	}
	for i := 0; unseen > 0 && i < len(m.entries); i++ {
		if seen[i/64]&(1<<(i%64)) == 0 && !m.entries[i].admitsAbsence() {
			return false
		}
	}
	return true
}

func (m *Matcher) find(field string) (int, bool) {
	if m == nil {
		return 0, false
	}
	if len(m.entries) > shortList {
		return slices.BinarySearchFunc(m.entries, field, func(e entry, f string) int { return strings.Compare(e.field, f) })
	}
	for i := range m.entries {
		if m.entries[i].field == field {
			return i, true
		}
	}
	return 0, false
}

// String returns canonical JSON that Parse reads back. Spelling does not show in
// it: the order of fields and alternatives, spaces, escapes, the form of a
// number, or a spelled-out $eq.
func (m *Matcher) String() string {
	if m == nil {
		return "{}"
	}
	members := make([]string, len(m.entries))
	for i, e := range m.entries {
		members[i] = quote(e.field) + ":" + e.text
	}
	return "{" + strings.Join(members, ",") + "}"
}

// Split returns m without its entry for a top-level field, and that entry alone.
// Either is nil if it would be empty.
func (m *Matcher) Split(field string) (rest, entry *Matcher) {
	i, found := m.find(field)
	switch {
	case !found:
		return m, nil
	case len(m.entries) == 1:
		return nil, m
	}
	return &Matcher{slices.Concat(m.entries[:i], m.entries[i+1:])}, &Matcher{m.entries[i : i+1]}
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
// anyOf, whatever m asked of it.
func (m *Matcher) WithStrings(field string, anyOf []string) *Matcher {
	choices := make([]condition, len(anyOf))
	for i, text := range anyOf {
		choices[i] = equalTo(value{kind: kindString, text: text})
	}
	entries := []entry{{field, either(choices)}}
	if rest, _ := m.Split(field); rest != nil {
		entries = append(entries, rest.entries...)
	}
	slices.SortFunc(entries, byField)
	return &Matcher{entries}
}

func byField(a, b entry) int { return strings.Compare(a.field, b.field) }
