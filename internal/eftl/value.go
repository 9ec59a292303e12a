package eftl

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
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

// A value is a JSON value with its kind. For a wrapper such as {"_d_":1.5}, the
// Result is what it wraps.
type value struct {
	gjson.Result
	kind kind
}

func classify(r gjson.Result) value {
	switch {
	case r.Type == gjson.Null:
		return value{r, kindNull}
	case r.Type == gjson.String:
		return value{r, kindString}
	case r.Type == gjson.Number:
		return value{r, numberKind(r)}
	case r.IsBool():
		return value{r, kindBool}
	case r.IsArray():
		return value{r, kindArray}
	}
	return unwrap(r)
}

func isInteger(literal string) bool { return !strings.ContainsAny(literal, ".eE") }

func numberKind(r gjson.Result) kind {
	if isInteger(r.Raw) {
		if _, err := strconv.ParseInt(r.Raw, 10, 64); err != nil {
			return kindDigits
		}
		return kindLong
	}
	// The C SDK writes longs from 10^15 on with an exponent.
	if size := math.Abs(r.Num); size >= 1e15 && size < 1<<63 && size == math.Trunc(size) && strings.Contains(r.Raw, "e+") {
		return kindLong
	}
	return kindDouble
}

// unwrap recognises an object that is exactly a double, a date or bytes. Any
// other is a message.
func unwrap(object gjson.Result) value {
	var name string
	var inner gjson.Result
	fields := 0
	object.ForEach(func(key, v gjson.Result) bool {
		name, inner = key.Str, v
		fields++
		return fields == 1 && len(name) == len("_d_")
	})
	switch {
	case fields != 1:
	case name == "_d_" && inner.Type == gjson.Number:
		return value{inner, kindDouble}
	case name == "_d_" && inner.Type == gjson.String:
		if number, ok := nonFinite[inner.Str]; ok {
			inner.Num = number
			return value{inner, kindDouble}
		}
	case name == "_m_" && inner.Type == gjson.Number && numberKind(inner) == kindLong:
		return value{inner, kindDate}
	case name == "_o_" && inner.Type == gjson.String && isBase64(inner.Str):
		return value{inner, kindOpaque}
	}
	return value{object, kindMessage}
}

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
		if text = text[size:]; err != nil || text != "" && n < len(out) {
			return false
		}
	}
	return true
}

// itemKind returns the one kind that all of an array's items can have, if eFTL
// has arrays of it. Longs among doubles become doubles.
func itemKind(array gjson.Result) (common kind, uniform bool) {
	uniform = true
	array.ForEach(func(_, item gjson.Result) bool {
		switch k := classify(item).kind; {
		case !k.fitsArray():
			uniform = false
		case common == kindNull || k == common:
			common = k
		case min(k, common) == kindLong && max(k, common) == kindDouble:
			common = kindDouble
		default:
			uniform = false
		}
		return uniform
	})
	return common, uniform
}

func (v value) appendLong(dst []byte) []byte {
	if isInteger(v.Raw) {
		return append(dst, v.Raw...)
	}
	return strconv.AppendInt(dst, int64(v.Num), 10)
}

// appendDouble writes a number that is short enough for the C SDK, in range for
// the Go SDK, and not an integer to the Python SDK.
func (v value) appendDouble(dst []byte, bareNaN bool) []byte {
	if math.IsNaN(v.Num) || math.IsInf(v.Num, 0) {
		word := notANumber
		if v.Num > 0 {
			word = infinity
		} else if v.Num < 0 {
			word = minusInfinity
		}
		if bareNaN {
			return append(dst, word...)
		}
		return append(append(append(dst, '"'), word...), '"')
	}
	start := len(dst)
	if len(v.Raw) <= maxDoubleBytes {
		dst = append(dst, v.Raw...)
	} else {
		dst = strconv.AppendFloat(dst, v.Num, 'g', -1, 64)
	}
	if isInteger(view(dst[start:])) {
		dst = append(dst, ".0"...)
	}
	return dst
}
