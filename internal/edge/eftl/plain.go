package eftl

import (
	"strings"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
)

// isPlain recognises, in one pass and at a fraction of the cost of translating,
// most messages that need nothing: those that SDKs write. When in doubt it says no.
func (d dialect) isPlain(text string) bool {
	p := plainCheck{Cursor: jsonscan.Members(text), dialect: d, hasEscapes: strings.IndexByte(text, '\\') >= 0}
	return (!p.hasEscapes || !hasUnsafeEscape(text)) && p.object() == kindMessage
}

// hasUnsafeEscape looks for U+0000 and the surrogates. It also finds
// the few harmless escapes just below the surrogates.
func hasUnsafeEscape(text string) bool {
	for i := 0; i < len(text)-len(`\u0000`); i++ {
		if text[i] != '\\' {
			continue
		}
		i++
		if text[i] == 'u' && (text[i+1]|0x20 == 'd' || text[i+1:i+5] == "0000") {
			return true
		}
	}
	return false
}

// The methods of a plainCheck read a value and return its kind, or kindNull if it
// may need translating.
type plainCheck struct {
	jsonscan.Cursor
	dialect    dialect
	hasEscapes bool // anywhere in the message
}

func (p *plainCheck) value() kind {
	switch p.Peek() {
	case '{':
		p.Enter()
		return p.object()
	case '[':
		p.Enter()
		return p.array()
	}
	raw := p.Value()
	switch {
	case raw[0] == '"':
		return kindString
	case plainNumberKind(raw) == kindLong:
		return kindLong
	}
	return kindNull
}

// plainNumberKind accepts a short integer, or a short fraction without an exponent.
func plainNumberKind(raw string) kind {
	const safeDigits = 18
	k := kindLong
	for i := range len(raw) {
		switch b := raw[i]; {
		case '0' <= b && b <= '9' || b == '-':
		case b == '.':
			k = kindDouble
		default:
			return kindNull
		}
	}
	if len(raw) > safeDigits && k == kindLong || len(raw) > maxDoubleBytes {
		return kindNull
	}
	return k
}

func (p *plainCheck) array() kind {
	for common := kindNull; p.More(); {
		k := p.value()
		if !k.fitsArray() || common != kindNull && k != common {
			return kindNull
		}
		common = k
	}
	return kindArray
}

func (p *plainCheck) object() kind {
	if !p.More() {
		return kindMessage
	}
	name := p.name()
	if isWrapper(name) {
		return p.wrapped(name)
	}
	var names nameSet
	for !p.dialect.reserves(name) {
		isNew := names.add(name)
		if !isNew || p.value() == kindNull {
			break
		}
		if !p.More() {
			return kindMessage
		}
		name = p.name()
	}
	return kindNull
}

// name returns the empty name, which is reserved, in place of one with escapes.
func (p *plainCheck) name() string {
	if !p.hasEscapes {
		return p.Name(nil)
	}
	if raw := p.RawName(); strings.IndexByte(raw, '\\') < 0 {
		return jsonscan.Unquote(raw)
	}
	return ""
}

// wrapped reads the rest of an object whose first field is _d_, _m_ or _o_.
func (p *plainCheck) wrapped(name string) kind {
	switch raw := p.Value(); {
	case p.More():
	case name == "_d_" && plainNumberKind(raw) == kindDouble:
		return kindDouble
	case name == "_m_" && plainNumberKind(raw) == kindLong:
		return kindDate
	case name == "_o_" && raw[0] == '"' && isBase64(strings.Trim(raw, `"`)):
		return kindOpaque
	}
	return kindNull
}
