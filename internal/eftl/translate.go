package eftl

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/tidwall/gjson"
)

// appendBody adds a message, which must have passed message.Validate, in a form
// that the SDK can read.
//
// eFTL has fewer types than JSON, and an SDK that meets another drops its
// connection, or skips the event and buries it with its next acknowledgement.
// Messages are stored as published and translated here, so native subscribers
// see them unchanged.
func (d dialect) appendBody(dst, body []byte) []byte {
	if d.isPlain(view(body)) {
		return append(dst, body...)
	}
	return d.appendMessage(dst, gjson.Parse(view(body)))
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
func (d dialect) appendMessage(dst []byte, object gjson.Result) []byte {
	dst = append(dst, '{')
	start := len(dst)
	var names nameSet
	object.ForEach(func(key, value gjson.Result) bool {
		name := key.Str
		if strings.Contains(key.Raw, `\u`) {
			name = gjson.ParseBytes(d.appendString(nil, key.Raw)).Str
		}
		if !names.add(name) || value.Type == gjson.Null {
			return true
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if dst = append(dst, '"'); d.reserves(name) {
			dst = append(dst, escapeMark)
		}
		dst = append(d.appendString(dst, key.Raw[1:]), ':')
		dst = d.appendValue(dst, classify(value))
		return true
	})
	return append(dst, '}')
}

func (d dialect) appendValue(dst []byte, v value) []byte {
	switch v.kind {
	case kindString:
		return d.appendString(dst, v.Raw)
	case kindDigits:
		return append(append(append(dst, '"'), v.Raw...), '"')
	case kindBool:
		if v.Type == gjson.True {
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
		return append(append(append(dst, `{"_o_":"`...), v.Str...), `"}`...)
	case kindArray:
		return d.appendArray(dst, v.Result)
	default:
		return d.appendMessage(dst, v.Result)
	}
}

// appendArray writes an array that eFTL has no type for as an array of messages,
// each with its item in the field "value".
func (d dialect) appendArray(dst []byte, array gjson.Result) []byte {
	common, uniform := itemKind(array)
	dst = append(dst, '[')
	start := len(dst)
	array.ForEach(func(_, item gjson.Result) bool {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		switch v := classify(item); {
		case uniform:
			v.kind = common
			dst = d.appendValue(dst, v)
		case v.kind == kindNull:
			dst = append(dst, "{}"...)
		default:
			dst = append(d.appendValue(append(dst, `{"value":`...), v), '}')
		}
		return true
	})
	return append(dst, ']')
}

// appendString copies JSON string text, with U+FFFD for each escape that would
// make the C SDK skip the event or cut the string.
func (d dialect) appendString(dst []byte, text string) []byte {
	const escapeLen = len(`\u0000`)
	for {
		i := strings.IndexByte(text, '\\')
		if i < 0 {
			return append(dst, text...)
		}
		dst, text = append(dst, text[:i]...), text[i:]
		n, fit := escapeLen, true
		switch r := escapedRune(text); {
		case r < 0:
			n = len(`\n`)
		case r == 0:
			fit = !d.stopsAtNUL()
		case utf16.IsSurrogate(r):
			if fit = utf16.DecodeRune(r, escapedRune(text[n:])) != '\ufffd'; fit {
				n += escapeLen
			}
		}
		if fit {
			dst = append(dst, text[:n]...)
		} else {
			dst = append(dst, `\ufffd`...)
		}
		text = text[n:]
	}
}

// escapedRune returns the value of the \u escape that text starts with, or -1.
func escapedRune(text string) rune {
	if !strings.HasPrefix(text, `\u`) {
		return -1
	}
	r, _ := strconv.ParseUint(text[2:6], 16, 16) // valid JSON has four hex digits here
	return rune(r)
}
