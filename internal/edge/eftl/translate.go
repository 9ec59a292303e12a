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
	return d.appendMessage(dst, jsonscan.View(body))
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

// appendMessage keeps the first of repeated fields, as matchers do.
func (d dialect) appendMessage(dst []byte, object string) []byte {
	dst = append(dst, '{')
	start := len(dst)
	var names nameSet
	for c := jsonscan.Members(object); c.More(); {
		key := c.RawName()
		raw := c.Value()
		name := jsonscan.Unquote(key)
		if strings.Contains(key, `\u`) {
			name = jsonscan.Unquote(string(d.appendString(nil, key)))
		}
		isNew := names.add(name)
		if !isNew || raw == "null" {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(dst, '"')
		if d.reserves(name) {
			dst = append(dst, escapeMark)
		}
		dst = append(d.appendString(dst, key[1:]), ':')
		dst = d.appendValue(dst, classify(raw))
	}
	return append(dst, '}')
}

func (d dialect) appendValue(dst []byte, v value) []byte {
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
		return d.appendArray(dst, v.raw)
	default:
		return d.appendMessage(dst, v.raw)
	}
}

// appendArray writes an array that eFTL has no type for as an array of messages,
// each with its item in the field "value".
func (d dialect) appendArray(dst []byte, array string) []byte {
	common, uniform := itemKind(array)
	dst = append(dst, '[')
	start := len(dst)
	for c := jsonscan.Items(array); c.More(); {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		switch v := classify(c.Value()); {
		case uniform:
			v.kind = common
			dst = d.appendValue(dst, v)
		case v.kind == kindNull:
			dst = append(dst, "{}"...)
		default:
			dst = append(d.appendValue(append(dst, `{"value":`...), v), '}')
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
