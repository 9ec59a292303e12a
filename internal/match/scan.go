package match

import (
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/segmentio/encoding/json"
)

// This file finds its way through JSON that is known to be valid. It checks
// nothing and copies nothing, except to resolve escapes.

// view returns b as a string, which must not outlive b's contents.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// A cursor steps through the members of an object or the items of an array.
type cursor struct {
	text string
	at   int
}

// enter returns a cursor on the object or array with which text starts.
func enter(text string) cursor { return cursor{text, skipSpace(text, 0) + 1} }

// more moves to the next member or item, and reports whether there is one.
func (c *cursor) more() bool {
	for ; c.at < len(c.text); c.at++ {
		if b := c.text[c.at]; b > ' ' && b != ',' {
			return b != '}' && b != ']'
		}
	}
	return false
}

// name reads a member's name and moves to its value.
func (c *cursor) name(s *scratch) string {
	text, start := c.text, c.at
	end := start + 1
	for text[end] != '"' && text[end] != '\\' {
		end++
	}
	name := text[start+1 : end]
	if end++; text[end-1] == '\\' {
		end = skipString(text, start)
		name = s.unescape(text[start:end])
	}
	c.at = skipSpace(text, skipSpace(text, end)+1)
	return name
}

// raw reads the text of a value.
func (c *cursor) raw() string {
	text, start := c.text, c.at
	end := start + 1
	switch text[start] {
	case '"':
		end = skipString(text, start)
	case '{', '[':
		end = skipBrackets(text, start)
	default:
		for end < len(text) && text[end] > ' ' && text[end] != ',' && text[end] != '}' && text[end] != ']' {
			end++
		}
	}
	c.at = end
	return text[start:end]
}

func skipSpace(text string, i int) int {
	for i < len(text) && text[i] <= ' ' {
		i++
	}
	return i
}

func skipString(text string, i int) int {
	for {
		i += 1 + strings.IndexByte(text[i+1:], '"')
		run := i
		for text[run-1] == '\\' {
			run--
		}
		if (i-run)%2 == 0 {
			return i + 1
		}
	}
}

func skipBrackets(text string, i int) int {
	for depth := 0; ; i++ {
		switch text[i] {
		case '"':
			i = skipString(text, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
}

// lookup returns the value of the first member of object that has this name.
func lookup(object, name string, s *scratch) (raw string, found bool) {
	for c := enter(object); c.more(); {
		if found, raw = c.name(s) == name, c.raw(); found {
			return raw, true
		}
	}
	return "", false
}

// A scratch holds unescaped strings. They last until release, or for ever if it
// is never called. Text without escapes does not touch the pool.
type scratch struct{ buf *[]byte }

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// unquote returns the meaning of a JSON string.
func (s *scratch) unquote(raw string) string {
	if strings.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	return s.unescape(raw)
}

func (s *scratch) unescape(raw string) string {
	if s.buf == nil {
		s.buf = buffers.Get().(*[]byte)
	}
	// Unescaping never lengthens a string, so it lands in the room made here.
	buf := slices.Grow(*s.buf, len(raw))
	text := json.RawValue(unsafe.Slice(unsafe.StringData(raw), len(raw))).AppendUnquote(buf[len(buf):])
	*s.buf = buf[:len(buf)+len(text)]
	return view(text)
}

func (s *scratch) release() {
	if s.buf != nil {
		*s.buf = (*s.buf)[:0]
		buffers.Put(s.buf)
		s.buf = nil
	}
}
