package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/callsign-mq/callsign/internal/base/textfile"
)

// A Problem is something wrong at one line of a file.
type Problem struct {
	File    string
	Line    int
	Path    string // of keys, such as channels.orders.retain
	Message string
}

func (p Problem) Error() string {
	where := fmt.Sprintf("%s, line %d: ", p.File, p.Line)
	if p.Path != "" {
		where += p.Path + ": "
	}
	return where + p.Message
}

// A Document is a YAML file that is being read. Reading goes on after a bad value,
// so that one run reports all of them.
type Document struct {
	file     string
	root     *value
	anchors  map[string]*value
	problems []Problem
	warnings []Problem
	groups   groupMentions

	lookupEnv func(name string) (string, bool) // nil: the document has no variables
}

// A value is YAML with its aliases and merge keys resolved.
type value struct {
	kind     kind
	line     int
	text     string // of a scalar, as written
	unquoted bool
	items    []*value
	entries  []entry
}

type entry struct {
	key   string
	line  int
	value *value
}

type kind uint8

const (
	nullKind kind = iota
	textKind
	numberKind
	boolKind
	listKind
	mapKind
)

// lineOfRepeatedHeader finds a --- that follows another, after which the parser would
// drop the rest of the file in silence. It returns zero if there is none.
func lineOfRepeatedHeader(tokens token.Tokens) int {
	afterHeader := false
	for _, t := range tokens {
		switch {
		case t.Type == token.CommentType:
		case t.Type == token.DocumentHeaderType && afterHeader:
			return lineOf(t)
		default:
			afterHeader = t.Type == token.DocumentHeaderType
		}
	}
	return 0
}

// ParseYAML parses one document. The file's name serves only for messages.
func ParseYAML(file string, data []byte) (*Document, error) {
	d := &Document{file: file, anchors: map[string]*value{}, root: &value{line: 1}}
	data, err := io.ReadAll(textfile.Decode(bytes.NewReader(data)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	// The parser miscounts lines that end in CRLF.
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	// Files that were joined have a mark at the start of each.
	data = bytes.ReplaceAll(data, []byte("\n"+textfile.ByteOrderMark), []byte("\n"))
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, Problem{File: file, Line: i + 1, Message: "this is not UTF-8 text; save the file as UTF-8"}
		}
	}

	tokens := lexer.Tokenize(string(insertStandIns(data)))
	if err := findInvisible(file, tokens); err != nil {
		return nil, err
	}
	if line := lineOfRepeatedHeader(tokens); line > 0 {
		return nil, Problem{File: file, Line: line, Message: "a second document begins here; remove this ---"}
	}
	parsed, err := parser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		// The library's own text quotes the lines around, which may hold secrets.
		message := restoreStandIns(syntax.GetMessage())
		if strings.Contains(message, "\t") {
			message = "YAML does not allow a tab here; indent with spaces"
		}
		return nil, Problem{File: file, Line: lineOf(syntax.GetToken()), Message: message}
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	for _, doc := range parsed.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if d.root.kind != nullKind {
			d.failAt(lineOf(doc.Body.GetToken()), "a second document begins here; remove the --- before it")
			break
		}
		d.root = d.resolve(doc.Body)
	}
	if err := d.Err(); err != nil {
		return nil, err
	}
	return d, nil
}

// Root returns the top of the document, which is null if the file is empty.
func (d *Document) Root() Node { return Node{doc: d, value: d.root, line: d.root.line} }

// Err returns the problems found so far, one to a line, or nil.
func (d *Document) Err() error {
	slices.SortStableFunc(d.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	errs := make([]error, len(d.problems))
	for i, p := range d.problems {
		errs[i] = p
	}
	return errors.Join(errs...)
}

// Warnings returns what is allowed but probably not meant.
func (d *Document) Warnings() []Problem { return d.warnings }

func (d *Document) failAt(line int, format string, args ...any) {
	d.problems = append(d.problems, Problem{File: d.file, Line: line, Message: fmt.Sprintf(format, args...)})
}

func lineOf(t *token.Token) int {
	if t == nil || t.Position == nil {
		return 1
	}
	return t.Position.Line
}

func (d *Document) resolve(node ast.Node) *value {
	if node == nil {
		return &value{}
	}
	v := &value{line: lineOf(node.GetToken())}
	switch n := node.(type) {
	case *ast.NullNode:
	case *ast.StringNode:
		v.kind, v.text, v.unquoted = textKind, restoreStandIns(n.Value), n.Token.Type == token.StringType
		if v.unquoted && jsonNumber.MatchString(n.Value) {
			v.kind = numberKind // such as 1e6, which the parser takes for text
		}
		if v.unquoted && strings.IndexAny(n.Value, "“”„‘’") == 0 {
			d.failAt(v.line, "YAML takes curly quotes for part of the text; use straight ones")
		}
	case *ast.LiteralNode:
		v.kind, v.text = textKind, restoreStandIns(n.Value.Value)
	case *ast.IntegerNode, *ast.FloatNode, *ast.InfinityNode, *ast.NanNode:
		v.kind, v.text = numberKind, n.GetToken().Value
	case *ast.BoolNode:
		v.kind, v.text = boolKind, n.Token.Value
	case *ast.SequenceNode:
		v.kind = listKind
		for _, item := range n.Values {
			v.items = append(v.items, d.resolveItem(item))
		}
	case *ast.MappingNode:
		v.kind, v.entries = mapKind, d.resolveEntries(n.Values)
	case *ast.AnchorNode:
		v = d.resolve(n.Value)
		d.anchors[n.Name.GetToken().Value] = v
	case *ast.AliasNode:
		if anchored, ok := d.anchors[n.Value.GetToken().Value]; ok {
			return anchored
		}
		d.failAt(v.line, "no anchor has this name; put text that begins with * in quotes")
	default:
		d.failAt(v.line, "a YAML %s is not supported here; put text that begins with ! or ? in quotes", strings.ToLower(node.Type().String()))
	}
	return v
}

// resolveItem corrects a mistake of the parser, which inside braces takes an item
// such as the one in [host:7001] for a key and a value.
func (d *Document) resolveItem(node ast.Node) *value {
	if m, ok := node.(*ast.MappingNode); ok && len(m.Values) == 1 {
		colon := m.Values[0].Start
		if before, after := colon.Prev, colon.Next; before == m.Values[0].Key.GetToken() && isPlain(before) && isPlain(after) &&
			before.Prev.Type != token.MappingStartType && strings.HasPrefix(after.Origin, after.Value) {
			return &value{kind: textKind, line: lineOf(before), text: restoreStandIns(before.Value + ":" + after.Value)}
		}
	}
	return d.resolve(node)
}

// isPlain reports whether t is a scalar without quotes.
func isPlain(t *token.Token) bool { return t != nil && t.Indicator == token.NotIndicator }

// resolveEntries returns a mapping's own entries, then those that it merges in
// with << and does not override.
func (d *Document) resolveEntries(pairs []*ast.MappingValueNode) []entry {
	var own, merged []entry
	lines := map[string]int{}
	for _, pair := range pairs {
		if pair.Key.IsMergeKey() {
			merged = append(merged, d.resolveMerge(pair)...)
			continue
		}
		key := d.resolve(pair.Key)
		if key.kind == nullKind {
			key.text = pair.Key.GetToken().Value
		}
		if first, repeated := lines[key.text]; repeated {
			d.failAt(key.line, "the key %q is already on line %d", key.text, first)
		}
		lines[key.text] = key.line
		own = append(own, entry{key.text, key.line, d.resolve(pair.Value)})
	}
	for _, e := range merged {
		if _, overridden := lines[e.key]; !overridden {
			lines[e.key] = e.line
			own = append(own, e)
		}
	}
	return own
}

func (d *Document) resolveMerge(pair *ast.MappingValueNode) (entries []entry) {
	sources := []*value{d.resolve(pair.Value)}
	if sources[0].kind == listKind {
		sources = sources[0].items
	}
	for _, source := range sources {
		if source.kind != mapKind {
			d.failAt(lineOf(pair.Key.GetToken()), "<< can only merge keys with values")
		}
		entries = append(entries, source.entries...)
	}
	return entries
}
