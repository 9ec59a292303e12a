// Package jsonscan reads JSON in place, without allocating. Check says whether
// text is JSON. A Cursor finds its way through text without checking it: on
// anything but JSON its results mean nothing, but it stays in bounds and ends.
package jsonscan

import (
	"strings"
	"unsafe"
)

// View returns b as a string, which is valid only while b is unchanged.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Bytes returns the memory of s, which must not be written to.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// A Cursor steps through the members of an object or the items of an array. After
// each More, read the name if there is one, and then call Value or Enter.
type Cursor struct {
	text string
	at   int
}

// Members returns a cursor in the object that text starts with. Other text has no members.
func Members(text string) Cursor { return inside(text, '{') }

// Items returns a cursor in the array that text starts with. Other text has no items.
func Items(text string) Cursor { return inside(text, '[') }

func inside(text string, bracket byte) Cursor {
	if i := SkipSpace(text, 0); i < len(text) && text[i] == bracket {
		return Cursor{text, i + 1}
	}
	return Cursor{}
}

// More moves to the next member or item. If there is none, it moves past the
// closing bracket and reports false.
func (c *Cursor) More() bool {
	for ; c.at < len(c.text); c.at++ {
		switch b := c.text[c.at]; {
		case b == '}' || b == ']':
			c.at++
			return false
		case b > ' ' && b != ',':
			return true
		}
	}
	return false
}

// Name reads a member's name, with its escapes resolved in buf, and moves to its value.
func (c *Cursor) Name(buf *Buffer) string {
	text, start := c.text, c.at
	for end := start + 1; end+1 < len(text) && text[end] != '\\'; end++ {
		if text[end] == '"' {
			if text[end+1] != ':' {
				break
			}
			c.at = SkipSpace(text, end+2)
			return text[start+1 : end]
		}
	}
	return buf.Unquote(c.RawName())
}

// RawName reads a member's name as written, with its quotes, and moves to its value.
func (c *Cursor) RawName() string {
	name := c.Value()
	c.at = SkipSpace(c.text, min(SkipSpace(c.text, c.at)+1, len(c.text)))
	return name
}

// Peek returns the first byte of the value, or zero at the end of the text.
func (c *Cursor) Peek() byte {
	if c.at < len(c.text) {
		return c.text[c.at]
	}
	return 0
}

// Enter moves into the value, which is an object or an array. Once More has
// reported its end, the cursor is back in what surrounds it.
func (c *Cursor) Enter() { c.at++ }

// Value reads a value as written. It is never empty: a missing one reads as null.
func (c *Cursor) Value() string {
	text, start := c.text, c.at
	if start >= len(text) {
		return "null"
	}
	end := start + 1
	switch text[start] {
	case '"':
		end = StringEnd(text, start)
	case '{', '[':
		end = bracketsEnd(text, start)
	default:
		for end < len(text) && classes[text[end]]&endsWord == 0 {
			end++
		}
	}
	c.at = end
	return text[start:end]
}

// Field returns, as written, the value of the first member of object that has this name.
func Field(object, name string, buf *Buffer) (raw string, found bool) {
	for c := Members(object); c.More(); {
		if c.Name(buf) == name {
			return c.Value(), true
		}
		c.Value()
	}
	return "", false
}

// StringEnd returns the offset just past the string that opens at text[start], or
// the length of text if it never closes.
func StringEnd(text string, start int) int {
	quote := start + 1 + strings.IndexByte(text[start+1:], '"')
	if quote == start {
		return len(text)
	}
	if text[quote-1] != '\\' {
		return quote + 1
	}
	// One escaped quote is a sign of more, and then a search for each is slower.
	for i := start + 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

// bracketsEnd is StringEnd for an object or an array.
func bracketsEnd(text string, start int) int {
	depth := 0
	for i := start; i < len(text); i++ {
		if classes[text[i]]&nests == 0 {
			for i%8 == 0 && i+8 < len(text) && !anyNests(text[i+1:i+9]) { // a long run of numbers
				i += 8
			}
			continue
		}
		switch text[i] {
		case '"':
			i = StringEnd(text, i) - 1
		case '{', '[':
			depth++
		default:
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

// anyNests reports whether the first eight bytes of s have a bracket or a quote.
func anyNests(s string) bool {
	return (classes[s[0]]|classes[s[1]]|classes[s[2]]|classes[s[3]]|classes[s[4]]|classes[s[5]]|classes[s[6]]|classes[s[7]])&nests != 0
}

// SkipSpace returns the offset of the first byte from i on that is not white space.
func SkipSpace(text string, i int) int {
	for i < len(text) && classes[text[i]]&space != 0 {
		i++
	}
	return i
}

// The classes of bytes.
const (
	space    = 1 << iota
	endsWord // follows a number, true, false or null
	nests    // a bracket or a quote
)

var classes = [256]uint8{
	' ': space | endsWord, '\t': space | endsWord, '\r': space | endsWord, '\n': space | endsWord,
	',': endsWord, '}': endsWord | nests, ']': endsWord | nests,
	'{': nests, '[': nests, '"': nests,
}
