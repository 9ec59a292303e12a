package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/notation"
)

// A Node is one value in a Document. Its methods read it as some type. If it is
// not, they record a problem in the Document and return the zero value.
type Node struct {
	doc   *Document
	value *value
	line  int
	path  string
}

// Line returns the line of the node's key, or else its own.
func (n Node) Line() int { return n.line }

// IsNull reports whether no value was written.
func (n Node) IsNull() bool { return n.value.kind == nullKind }

const notSingle = "expected a single value"

// Fail records a problem at this node.
func (n Node) Fail(format string, args ...any) {
	// The first problem with a value explains it; later ones follow from its zero.
	if count := len(n.doc.problems); count > 0 {
		last := n.doc.problems[count-1]
		if last.Path == n.path && last.Line == n.line && (n.value.kind != mapKind || last.Message == notSingle) {
			return
		}
	}
	n.doc.problems = append(n.doc.problems, n.problem(format, args...))
}

// Warn records a warning at this node.
func (n Node) Warn(format string, args ...any) {
	n.doc.warnings = append(n.doc.warnings, n.problem(format, args...))
}

func (n Node) problem(format string, args ...any) Problem {
	return Problem{File: n.doc.file, Line: n.line, Path: n.path, Message: fmt.Sprintf(format, n.asWritten(args)...)}
}

var plainKey = regexp.MustCompile(`^[\w-]+$`)

// Entries returns a mapping's keys and values, in the file's order. Null has none.
func (n Node) Entries() iter.Seq2[string, Node] {
	if n.value.kind != mapKind && !n.IsNull() {
		n.Fail("expected keys with values")
	}
	return func(yield func(string, Node) bool) {
		for _, e := range n.value.entries {
			step := e.key
			if !plainKey.MatchString(step) {
				step = strconv.Quote(step)
			}
			child := Node{n.doc, e.value, e.line, strings.TrimPrefix(n.path+"."+step, ".")}
			if !yield(child.literalKey(e.key), child) {
				return
			}
		}
	}
}

// Fields maps each key that a mapping may have to the code that reads its value.
type Fields map[string]func(Node)

// Read reads a mapping with fixed keys, refusing all others. It returns the nodes
// of the keys that were present.
func (n Node) Read(fields Fields) map[string]Node {
	present := map[string]Node{}
	for key, child := range n.Entries() {
		read, known := fields[key]
		if !known {
			parent := Node{n.doc, n.value, child.line, n.path}
			parent.Fail("unknown key %q; the keys here are %s", firstWord(key), strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
			continue
		}
		present[key] = child
		read(child)
	}
	return present
}

// firstWord keeps a secret out of a message when a missing colon or space has made
// it part of its key, as in {secret abc}.
func firstWord(key string) string {
	if end := strings.IndexAny(key, ":= "); end >= 0 {
		return key[:end+1] + "..."
	}
	return key
}

// Require records a problem for each key that Read did not find.
func (n Node) Require(present map[string]Node, keys ...string) {
	for _, key := range keys {
		if _, ok := present[key]; !ok {
			n.Fail("the key %q is missing", key)
		}
	}
}

// Items returns a list's items. A lone value counts as a list of one.
func (n Node) Items() []Node {
	switch n.value.kind {
	case nullKind:
		n.Fail("expected a list; write [] for an empty one, or leave the key out")
		return nil
	case listKind:
		items := make([]Node, len(n.value.items))
		for i, item := range n.value.items {
			items[i] = Node{n.doc, item, item.line, fmt.Sprintf("%s[%d]", n.path, i)}
			items[i].refuseBareList()
		}
		return items
	default:
		n.refuseBareList()
		return []Node{n}
	}
}

// refuseBareList refuses a, b without its brackets, which YAML takes for one value.
func (n Node) refuseBareList() {
	if n.value.unquoted && strings.Contains(n.value.text, ",") {
		n.Fail("write a list in brackets, as [a, b]; if the comma is part of one value, put that in quotes")
	}
}

// Text returns a single, non-empty value as it was written, with its variables filled in.
func (n Node) Text() string {
	switch {
	case n.value.kind == listKind || n.value.kind == mapKind:
		n.Fail(notSingle)
	case n.value.text == "":
		n.Fail("the value is missing")
	}
	return n.expand()
}

// Texts returns a list of single values. It is never nil.
func (n Node) Texts() []string {
	texts := []string{}
	for _, item := range n.Items() {
		texts = append(texts, item.Text())
	}
	return texts
}

// Bool reads true or false, also spelled yes and no, or on and off.
func (n Node) Bool() bool {
	switch strings.ToLower(n.Text()) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		n.Fail("expected true or false, not %q", n.value.text)
	}
	return false
}

// Int reads a whole number from least up.
func (n Node) Int(least int) int {
	i, err := strconv.Atoi(strings.ReplaceAll(n.Text(), "_", ""))
	if err != nil || i < least || i > math.MaxInt32 {
		n.Fail("expected a whole number from %d to %d, not %q", least, math.MaxInt32, n.value.text)
		return 0
	}
	return i
}

// OneOf reads one of the choices, in any letter case and with - or _ alike.
func OneOf[T ~string](n Node, choices ...T) T {
	fold := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "_", "-")) }
	text := n.Text()
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
		if fold(names[i]) == fold(text) {
			return choice
		}
	}
	n.Fail("expected one of %s, not %q", strings.Join(names, ", "), text)
	return ""
}

// Duration reads a duration such as 500ms, 1h30m or 7d.
func (n Node) Duration() time.Duration {
	d, err := notation.ParseDuration(n.Text())
	if err != nil {
		n.Fail("%q: %v", n.value.text, err)
	}
	return d
}

// PositiveDuration is Duration without zero.
func (n Node) PositiveDuration() time.Duration {
	d := n.Duration()
	if d == 0 {
		n.Fail("the time must be more than zero")
	}
	return d
}

// Size reads a number of bytes.
func (n Node) Size() int64 {
	size, err := ParseSize(n.Text())
	if err != nil {
		n.Fail("%q: %v", n.value.text, err)
	}
	return size
}

// unclearSize finds what the library would misread. It drops commas, which makes 1,5GiB ten
// times too much, and takes 1.024 for one byte.
var unclearSize = regexp.MustCompile(`,|\.\d*\s*[bB]?$`)

// ParseSize reads a number of bytes such as 4096, 500MB or 1.5GiB.
func ParseSize(text string) (int64, error) {
	text = strings.TrimSpace(text)
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64 || unclearSize.MatchString(text) {
		return 0, errors.New("expected a size such as 4096, 500MB or 1.5GiB")
	}
	return int64(size), nil
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

// MatcherJSON returns a matcher as JSON text, with numbers digit for digit. It may
// be written in YAML, or as JSON inside a string.
func (n Node) MatcherJSON() string {
	if n.value.kind == textKind {
		return n.value.text
	}
	if n.IsNull() {
		return "{}"
	}
	text := n.appendJSON(nil, n.value)
	if len(text) > limit.MatcherBytes {
		n.Fail("the matcher is longer than %d bytes", limit.MatcherBytes)
		return "{}"
	}
	return string(text)
}

func (n Node) appendJSON(b []byte, v *value) []byte {
	if len(b) > limit.MatcherBytes { // aliases can multiply a small file without end
		return b
	}
	switch v.kind {
	case textKind:
		return appendQuoted(b, v.text)
	case numberKind:
		number := strings.TrimPrefix(v.text, "+")
		if !jsonNumber.MatchString(number) {
			n.Fail("write %s as a plain decimal number, or put it in quotes if it is text", v.text)
			number = "0" // so that the matcher draws no second complaint
		}
		return append(b, number...)
	case boolKind:
		return append(b, strings.ToLower(v.text)...)
	case listKind:
		b = append(b, '[')
		for i, item := range v.items {
			if i > 0 {
				b = append(b, ',')
			}
			b = n.appendJSON(b, item)
		}
		return append(b, ']')
	case mapKind:
		b = append(b, '{')
		for i, e := range v.entries {
			if i > 0 {
				b = append(b, ',')
			}
			b = n.appendJSON(append(appendQuoted(b, e.key), ':'), e.value)
		}
		return append(b, '}')
	default:
		return append(b, "null"...)
	}
}

func appendQuoted(b []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // cannot fail for a string
	return append(b, quoted...)
}
