package match

import (
	"maps"
	"slices"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/topic"
)

// A pattern is where a topic filter has its wildcards, with one byte for each level:
// "dev/+/temp/#" has the pattern "=+=#". Of all filters with one pattern, just one matches
// a given topic, and it can be written down from the topic. So the index finds filters by
// equality, with one look-up for each pattern, and there are few however many filters.
// A trie of levels waits for memory at each level, and took over four times as long with 100,000.
type pattern string

const literalLevel = '='

func patternOf(filter string) pattern {
	var p []byte
	for level := range strings.SplitSeq(filter, "/") {
		if level == topic.OneLevel || level == topic.AllLevels {
			p = append(p, level[0])
		} else {
			p = append(p, literalLevel)
		}
	}
	return pattern(p)
}

// fits reports whether a filter with this pattern can match a valid topic of so many levels.
func (p pattern) fits(name string, levels int) bool {
	if p[0] != literalLevel && topic.Reserved(name) {
		return false
	}
	return levels == len(p) || p[len(p)-1] == '#' && levels >= len(p)-1
}

// appendFilter adds the filter that matches a topic which fits p, and whose levels have
// the given ends. Literal levels in a row are copied together.
func (p pattern) appendFilter(buf []byte, name string, ends []int) []byte {
	copied := 0
	for i := range len(p) {
		if p[i] == literalLevel {
			continue
		}
		if i > 0 {
			buf = append(append(buf, name[copied:ends[i-1]]...), '/')
		}
		buf = append(buf, p[i])
		if p[i] == '#' {
			return buf
		}
		copied = ends[i]
	}
	return append(buf, name[copied:]...)
}

// readPatterns gives the fields for the patterns of a field that has been read their values.
func (r *reading) readPatterns(of *field) {
	name := of.value.text
	if of.value.kind != kindString {
		return
	}
	var valid bool
	if r.levelEnds, valid = topic.AppendLevelEnds(r.levelEnds[:0], name); !valid {
		return
	}
	for _, it := range of.patterns.items {
		if p, f := it.key, it.value; p.fits(name, len(r.levelEnds)) {
			start := len(r.filters)
			r.filters = p.appendFilter(r.filters, name, r.levelEnds)
			// A pattern's value is only ever a string, and copying a whole one stalls.
			f.reading, f.value.kind, f.value.text = r.number, kindString, jsonscan.View(r.filters[start:])
			r.found = append(r.found, f)
		}
	}
}

// topicClauses returns a clause for each pattern among some filters.
func topicClauses(path, filters []string) (list []clause) {
	byPattern := map[pattern][]span{}
	for _, filter := range filters {
		p := patternOf(filter)
		byPattern[p] = append(byPattern[p], point(value{kind: kindString, text: filter}))
	}
	for _, p := range slices.Sorted(maps.Keys(byPattern)) {
		list = append(list, only(step{path: path, pattern: p, spans: union(byPattern[p])})...)
	}
	return list
}
