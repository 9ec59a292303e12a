package match

import (
	"cmp"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/jsonscan"
)

// A kind is a type of value. The numbers go into keys, so they never change.
type kind uint8

const (
	kindAbsent kind = iota
	kindFalse
	kindNull
	kindTrue
	kindNumber
	kindNaN
	kindString
	kindComposite // an object or an array
	kindEnd
)

// A value is the meaning of a JSON value. Values have one total order, by kind
// first, so every test but a nested matcher is a set of spans in that order.
type value struct {
	kind kind
	// past makes this a bound that lies just after the value.
	past bool
	// A number is the nearest float64 and, for a 64-bit integer that the float
	// misses, the distance from it.
	excess int16
	number float64
	text   string
}

func (v value) justAfter() value {
	v.past = true
	return v
}

func compare(a, b *value) int {
	switch {
	case a.kind != b.kind:
		return cmp.Compare(a.kind, b.kind)
	case a.kind == kindString:
		if order := strings.Compare(a.text, b.text); order != 0 {
			return order
		}
	case a.number < b.number:
		return -1
	case a.number > b.number:
		return 1
	case a.excess != b.excess:
		return cmp.Compare(a.excess, b.excess)
	}
	switch {
	case a.past == b.past:
		return 0
	case a.past:
		return 1
	}
	return -1
}

// decode returns the meaning of raw. A string aliases raw or buf.
func decode(raw string, buf *jsonscan.Buffer) value {
	switch raw[0] {
	case '"':
		return value{kind: kindString, text: buf.Unquote(raw)}
	case 't':
		return value{kind: kindTrue}
	case 'f':
		return value{kind: kindFalse}
	case 'n':
		return value{kind: kindNull}
	case '[':
		return value{kind: kindComposite}
	case '{':
		return decodeObject(raw, buf)
	}
	return decodeNumber(raw)
}

// decodeObject sees the number in eFTL's doubles and dates.
func decodeObject(object string, buf *jsonscan.Buffer) value {
	composite := value{kind: kindComposite}
	c := jsonscan.Members(object)
	if !c.More() {
		return composite
	}
	name := c.Name(buf)
	if name != "_d_" && name != "_m_" {
		return composite
	}
	switch raw := c.Value(); {
	case c.More():
	case raw[0] == '-' || '0' <= raw[0] && raw[0] <= '9':
		return decodeNumber(raw)
	case raw[0] == '"' && name == "_d_":
		switch buf.Unquote(raw) {
		case "NaN":
			return value{kind: kindNaN}
		case "Infinity", "+Inf":
			return value{kind: kindNumber, number: math.Inf(1)}
		case "-Infinity", "-Inf":
			return value{kind: kindNumber, number: math.Inf(-1)}
		}
	}
	return composite
}

// Every integer below exactFloats is a float64, as is any of exactDigits digits.
const (
	exactFloats = 1 << 53
	exactDigits = 15
)

func decodeNumber(raw string) value {
	digits, negative := strings.CutPrefix(raw, "-")
	v := value{kind: kindNumber}
	small, i := 0.0, 0
	for ; i < min(len(digits), exactDigits) && digits[i]-'0' <= 9; i++ {
		small = small*10 + float64(digits[i]-'0')
	}
	v.number = small
	if i < len(digits) {
		v.number, _ = strconv.ParseFloat(digits, 64) // too large reads as infinity
		if exactFloats <= v.number && v.number <= 1<<64 {
			v.excess = excess(digits, v.number)
		}
	}
	if negative && v.number != 0 {
		v.number, v.excess = -v.number, -v.excess
	}
	return v
}

// excess returns how far digits lies from nearest, its float64, or 0 if it is
// not a 64-bit integer. Nearest gives the magnitude, so the point and the
// exponent need not be read.
func excess(digits string, nearest float64) int16 {
	if e := strings.IndexAny(digits, "eE"); e >= 0 {
		digits = digits[:e]
	}
	var n uint64
	for float64(n) < nearest/2 {
		var digit uint64
		digits = strings.TrimPrefix(digits, ".")
		if digits != "" {
			digit, digits = uint64(digits[0]-'0'), digits[1:]
		}
		high, low := bits.Mul64(n, 10)
		n = low + digit
		if high != 0 || n < low {
			return 0
		}
	}
	if strings.Trim(digits, ".0") != "" {
		return 0
	}
	return int16(n - wrap(nearest))
}

// wrap returns f, from 0 to 2^64, modulo 2^64.
func wrap(f float64) uint64 {
	if f == 1<<64 {
		return 0
	}
	return uint64(f)
}

// json returns the one spelling of a value that is neither absent nor composite.
func (v value) json() string {
	switch v.kind {
	case kindFalse:
		return "false"
	case kindNull:
		return "null"
	case kindTrue:
		return "true"
	case kindNaN:
		return `{"_d_":"NaN"}`
	case kindString:
		return quote(v.text)
	}
	switch f := v.number; {
	case f < 0:
		return "-" + value{kind: kindNumber, number: -f, excess: -v.excess}.json()
	case math.IsInf(f, 1):
		return "1e999"
	case f == math.Trunc(f) && (f < 1<<64 || v.excess != 0):
		return strconv.FormatUint(wrap(f)+uint64(v.excess), 10)
	case 1 <= f && f < exactFloats:
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return strconv.FormatFloat(v.number, 'g', -1, 64)
}

func quote(text string) string { return string(jsonscan.AppendQuoted(nil, text)) }
