package eftl

import (
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
)

// appendBody adds a message, which must have passed message.Validate, in a form
// that the SDK can read.
//
// eFTL has fewer types than JSON, and an SDK that meets another drops its
// connection, or skips the event and then acknowledges past it.
// Messages are stored as published and translated here, so native subscribers
// see them unchanged.
func (d dialect) appendBody(dst, body []byte) []byte {
	if d.isPlain(jsonscan.View(body)) {
		return append(dst, body...)
	}
	c := jsonscan.Members(jsonscan.View(body))
	return d.appendMessage(dst, &c)
}

// fewNames is how many field names are quicker to search than to hash.
const fewNames = 16

// A nameSet holds the field names met in one object.
type nameSet struct {
	few  [fewNames]string
	n    int
	more map[string]bool
}

// add reports whether name is new.
func (s *nameSet) add(name string) bool {
	switch {
	case slices.Contains(s.few[:s.n], name) || s.more[name]:
		return false
	case s.n < len(s.few):
		s.few[s.n] = name
		s.n++
	case s.more == nil:
		s.more = map[string]bool{name: true}
	default:
		s.more[name] = true
	}
	return true
}

// appendMessage reads the object that c has entered. It keeps the first of repeated fields, as matchers do.
func (d dialect) appendMessage(dst []byte, c *jsonscan.Cursor) []byte {
	dst = append(dst, '{')
	start := len(dst)
	var names nameSet
	for c.More() {
		key := c.RawName()
		name, escaped := key[1:len(key)-1], strings.IndexByte(key, '\\') >= 0
		if escaped {
			name = jsonscan.Unquote(string(d.appendString(nil, key)))
		}
		isNew := names.add(name)
		if !isNew || c.Peek() == 'n' {
			c.Value()
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(dst, '"')
		if d.reserves(name) {
			dst = append(dst, escapeMark)
		}
		if escaped {
			dst = d.appendString(dst, key[1:])
		} else {
			dst = append(dst, key[1:]...)
		}
		dst = d.appendValue(append(dst, ':'), readValue(c), c)
	}
	return append(dst, '}')
}

// appendValue follows readValue, and reads what that has left.
func (d dialect) appendValue(dst []byte, v value, c *jsonscan.Cursor) []byte {
	switch v.kind {
	case kindString:
		return d.appendString(dst, v.raw)
	case kindDigits:
		return append(append(append(dst, '"'), v.raw...), '"')
	case kindBool:
		if v.raw == "true" {
			return append(dst, '1')
		}
		return append(dst, '0')
	case kindLong:
		return v.appendLong(dst)
	case kindDouble:
		return append(v.appendDouble(append(dst, `{"_d_":`...), d.wantsBareNaN()), '}')
	case kindDate:
		return append(v.appendLong(append(dst, `{"_m_":`...)), '}')
	case kindOpaque:
		return append(append(append(dst, `{"_o_":"`...), jsonscan.Unquote(v.raw)...), `"}`...)
	case kindArray:
		c.Enter()
		return d.appendArray(dst, c)
	default:
		c.Enter()
		return d.appendMessage(dst, c)
	}
}

// appendArray reads the array that c has entered. One that eFTL has no type for becomes an
// array of messages, each with its item in the field "value".
func (d dialect) appendArray(dst []byte, c *jsonscan.Cursor) []byte {
	common, uniform := itemKind(*c)
	dst = append(dst, '[')
	start := len(dst)
	for c.More() {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		switch v := readValue(c); {
		case uniform:
			v.kind = common
			dst = d.appendValue(dst, v, c)
		case v.kind == kindNull:
			dst = append(dst, "{}"...)
		default:
			dst = append(d.appendValue(append(dst, `{"value":`...), v, c), '}')
		}
	}
	return append(dst, ']')
}

// appendString copies JSON string text, with U+FFFD for each escape that would
// make the C SDK skip the event or cut the string.
func (d dialect) appendString(dst []byte, text string) []byte {
	for {
		i := strings.IndexByte(text, '\\')
		if i < 0 {
			return append(dst, text...)
		}
		dst, text = append(dst, text[:i]...), text[i:]
		r, size := jsonscan.Escape(text)
		if utf16.IsSurrogate(r) || r == 0 && d.stopsAtNUL() {
			dst = append(dst, `\ufffd`...)
		} else {
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
}
