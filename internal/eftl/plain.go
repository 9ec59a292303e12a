package eftl

import "strings"

// isPlain recognises, in one pass and at a fraction of the cost of translating,
// most messages that need nothing: those that SDKs write. The text must be valid
// JSON. When in doubt it says no.
func (d dialect) isPlain(text string) bool {
	s := scanner{dialect: d, rest: text, escapes: strings.IndexByte(text, '\\') >= 0}
	return s.value() == kindMessage
}

// A scanner's methods return kindNull for a value that may need translating.
type scanner struct {
	dialect dialect
	rest    string
	escapes bool // there are some in the text
}

// peek moves to the next value or closing bracket, and returns its first byte.
func (s *scanner) peek() byte {
	for s.rest[0] <= ' ' || s.rest[0] == ':' || s.rest[0] == ',' {
		s.rest = s.rest[1:]
	}
	return s.rest[0]
}

// skip moves past the bracket, if it comes next.
func (s *scanner) skip(bracket byte) bool {
	found := s.peek() == bracket
	if found {
		s.rest = s.rest[1:]
	}
	return found
}

func (s *scanner) value() kind {
	switch first := s.peek(); first {
	case '"':
		_, k := s.text()
		return k
	case '{', '[':
		if s.rest = s.rest[1:]; first == '{' {
			return s.object()
		}
		return s.array()
	}
	if s.number() == kindLong {
		return kindLong
	}
	return kindNull
}

// text reads a string, and returns it as written.
func (s *scanner) text() (content string, k kind) {
	end := 1
	if !s.escapes {
		end += strings.IndexByte(s.rest[1:], '"')
	}
	for ; s.rest[end] != '"'; end++ {
		if s.rest[end] != '\\' {
			continue
		}
		// U+0000 and the surrogates, with a few harmless neighbours.
		if end++; s.rest[end] == 'u' && (s.rest[end+1]|0x20 == 'd' || s.rest[end+1:end+5] == "0000") {
			return "", kindNull
		}
	}
	content, s.rest = s.rest[1:end], s.rest[end+1:]
	return content, kindString
}

// number reads a short integer, or a short fraction without an exponent.
func (s *scanner) number() kind {
	const safeDigits = 18
	end, k := 0, kindLong
	for c := s.peek(); c == '-' || c == '.' || '0' <= c && c <= '9'; c = s.rest[end] {
		if end++; c == '.' {
			k = kindDouble
		}
	}
	if end == 0 || s.rest[end]|0x20 == 'e' || end > safeDigits && k == kindLong || end > maxDoubleBytes {
		return kindNull
	}
	s.rest = s.rest[end:]
	return k
}

func (s *scanner) array() kind {
	for common := kindNull; !s.skip(']'); {
		k := s.value()
		if !k.fitsArray() || common != kindNull && k != common {
			return kindNull
		}
		common = k
	}
	return kindArray
}

func (s *scanner) object() kind {
	const wrapperLen = len(`"_d_"`)
	if s.peek(); len(s.rest) > wrapperLen && s.rest[:2] == `"_` && s.rest[3:wrapperLen] == `_"` {
		letter := s.rest[2]
		s.rest = s.rest[wrapperLen:]
		if k := s.wrapped(letter); k != kindNull && s.skip('}') {
			return k
		}
		return kindNull
	}
	var names nameSet
	for !s.skip('}') {
		name, k := s.text()
		if k == kindNull || s.escapes && strings.IndexByte(name, '\\') >= 0 ||
			s.dialect.reserves(name) || !names.add(name) || s.value() == kindNull {
			return kindNull
		}
	}
	return kindMessage
}

// wrapped reads the value of the field _d_, _m_ or _o_.
func (s *scanner) wrapped(letter byte) kind {
	switch {
	case letter == 'd' && s.number() == kindDouble:
		return kindDouble
	case letter == 'm' && s.number() == kindLong:
		return kindDate
	case letter == 'o' && s.peek() == '"':
		if text, k := s.text(); k == kindString && isBase64(text) {
			return kindOpaque
		}
	}
	return kindNull
}
