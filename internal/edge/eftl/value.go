package eftl

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
)

// A kind says what a JSON value becomes for an SDK.
type kind uint8

const (
	kindNull kind = iota
	kindString
	kindDigits // an integer past 64 bits: only a string keeps it whole
	kindBool
	kindLong
	kindDouble
	kindDate
	kindOpaque
	kindMessage
	kindArray
)

// fitsArray reports whether eFTL has arrays of this kind.
func (k kind) fitsArray() bool { return k != kindNull && k != kindOpaque && k != kindArray }

// maxDoubleBytes is the longest literal that is passed on as it was written.
const maxDoubleBytes = 32

// The spellings that every SDK reads.
const (
	notANumber    = "NaN"
	infinity      = "Infinity"
	minusInfinity = "-Infinity"
)

// A value is a JSON value, as written, with its kind. For a wrapper such as
// {"_d_":1.5}, raw is what it wraps. For a message or an array it is empty.
type value struct {
	raw  string
	kind kind
}

// readValue reads the value at c. It leaves a message or an array unread, so that no level
// of nesting has to be scanned for its end.
func readValue(c *jsonscan.Cursor) value {
	switch c.Peek() {
	case 'n':
		return value{c.Value(), kindNull}
	case '"':
		return value{c.Value(), kindString}
	case 't', 'f':
		return value{c.Value(), kindBool}
	case '[':
		return value{kind: kindArray}
	case '{':
		ahead := *c
		v := unwrap(&ahead)
		if v.kind != kindMessage {
			*c = ahead
		}
		return v
	}
	raw := c.Value()
	return value{raw, numberKind(raw)}
}

func isNumber(raw string) bool { return raw[0] == '-' || '0' <= raw[0] && raw[0] <= '9' }

func isInteger(literal string) bool {
	for i := range len(literal) {
		if b := literal[i]; b == '.' || b|0x20 == 'e' {
			return false
		}
	}
	return true
}

// parseFloat returns an infinity for a number out of range, and zero for other text.
func parseFloat(literal string) float64 {
	f, _ := strconv.ParseFloat(literal, 64)
	return f
}

func numberKind(literal string) kind {
	if k := plainNumberKind(literal); k != kindNull {
		return k
	}
	if isInteger(literal) {
		if _, err := strconv.ParseInt(literal, 10, 64); err != nil {
			return kindDigits
		}
		return kindLong
	}
	// The C SDK writes longs from 10^15 on with an exponent.
	if strings.Contains(literal, "e+") {
		if size := math.Abs(parseFloat(literal)); size >= 1e15 && size < 1<<63 && size == math.Trunc(size) {
			return kindLong
		}
	}
	return kindDouble
}

// unwrap recognises an object that is exactly a double, a date or bytes. Any
// other is a message.
func unwrap(c *jsonscan.Cursor) value {
	asMessage := value{kind: kindMessage}
	c.Enter()
	if !c.More() {
		return asMessage
	}
	name := c.Name(nil)
	if !isWrapper(name) || c.Peek() == '{' || c.Peek() == '[' {
		return asMessage
	}
	switch inner := c.Value(); {
	case c.More():
	case name == "_d_" && isNumber(inner):
		return value{inner, kindDouble}
	case name == "_d_" && inner[0] == '"':
		if _, ok := nonFinite[jsonscan.Unquote(inner)]; ok {
			return value{inner, kindDouble}
		}
	case name == "_m_" && isNumber(inner) && numberKind(inner) == kindLong:
		return value{inner, kindDate}
	case name == "_o_" && inner[0] == '"' && isBase64(jsonscan.Unquote(inner)):
		return value{inner, kindOpaque}
	}
	return asMessage
}

// isWrapper reports whether name is that of the one field of a double, a date or bytes.
func isWrapper(name string) bool { return name == "_d_" || name == "_m_" || name == "_o_" }

// nonFinite includes the Go SDK's own spellings, which the others misread.
var nonFinite = map[string]float64{
	notANumber: math.NaN(),
	infinity:   math.Inf(1), "+Inf": math.Inf(1),
	minusInfinity: math.Inf(-1), "-Inf": math.Inf(-1),
}

// isBase64 accepts the padded form on one line. It decodes in pieces, so as not
// to allocate.
func isBase64(text string) bool {
	var in [512]byte
	var out [len(in) / 4 * 3]byte
	if strings.ContainsAny(text, "\r\n") {
		return false
	}
	for text != "" {
		size := copy(in[:], text)
		n, err := base64.StdEncoding.Decode(out[:], in[:size])
		text = text[size:]
		if err != nil || text != "" && n < len(out) {
			return false
		}
	}
	return true
}

// itemKind returns the one kind that all items can have in the array that c has entered,
// if eFTL has arrays of it. Longs among doubles become doubles.
func itemKind(c jsonscan.Cursor) (common kind, uniform bool) {
	uniform = true
	for uniform && c.More() {
		k := readValue(&c).kind
		if k == kindMessage {
			c.Value()
		}
		switch {
		case !k.fitsArray():
			uniform = false
		case common == kindNull || k == common:
			common = k
		case min(k, common) == kindLong && max(k, common) == kindDouble:
			common = kindDouble
		default:
			uniform = false
		}
	}
	return common, uniform
}

func (v value) appendLong(dst []byte) []byte {
	if isInteger(v.raw) {
		return append(dst, v.raw...)
	}
	return strconv.AppendInt(dst, int64(parseFloat(v.raw)), 10)
}

// appendDouble writes a number that is short enough for the C SDK, in range for
// the Go SDK, and not an integer to the Python SDK.
func (v value) appendDouble(dst []byte, bareNaN bool) []byte {
	switch plainNumberKind(v.raw) {
	case kindDouble:
		return append(dst, v.raw...)
	case kindLong:
		return append(append(dst, v.raw...), ".0"...)
	}
	var number float64
	if v.raw[0] == '"' {
		number = nonFinite[jsonscan.Unquote(v.raw)]
	} else {
		number = parseFloat(v.raw)
	}
	if math.IsNaN(number) || math.IsInf(number, 0) {
		word := notANumber
		if number > 0 {
			word = infinity
		} else if number < 0 {
			word = minusInfinity
		}
		if bareNaN {
			return append(dst, word...)
		}
		return append(append(append(dst, '"'), word...), '"')
	}
	start := len(dst)
	if len(v.raw) <= maxDoubleBytes {
		dst = append(dst, v.raw...)
	} else {
		dst = strconv.AppendFloat(dst, number, 'g', -1, 64)
	}
	if isInteger(jsonscan.View(dst[start:])) {
		dst = append(dst, ".0"...)
	}
	return dst
}
