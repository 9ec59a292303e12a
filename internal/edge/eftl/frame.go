package eftl

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/jsonscan"
)

// An op says what a frame is for.
type op int64

// The ops that clients send. Ours are spelled out where they are written.
const (
	opHeartbeat   op = 0
	opLogin       op = 1
	opSubscribe   op = 3
	opUnsubscribe op = 5
	opPublish     op = 8
	opAck         op = 9
	opDisconnect  op = 11
	opRequest     op = 13
	opReply       op = 15
	opMapDestroy  op = 18
	opMapSet      op = 20
	opMapGet      op = 22
	opMapRemove   op = 24
	opStop        op = 28
	opStart       op = 30
)

// A frame is one message from a client. It aliases the read buffer, so only what
// text returns may be kept.
//
// Decoding is loose, because SDKs disagree on types: a flag may be false, "false"
// or 0, and a number 1e+15. It leaves the body unchecked, so that a bad one fails
// its own call and not the connection.
type frame struct {
	op   op
	seq  uint64 // zero if absent or negative
	id   string
	body []byte // or a map's value
	json string
}

// decode reads, in one pass, the fields that publishes and acknowledgements need.
func decode(payload []byte) (frame, *fault.Error) {
	f := frame{op: -1, json: jsonscan.View(payload)}
	for c := jsonscan.Members(f.json); c.More(); {
		name := c.Name(nil)
		raw := c.Value()
		switch name {
		case "op":
			if isNumber(raw) {
				f.op = op(asInteger(raw))
			}
		case "seq":
			f.seq = asNatural(raw)
		case "id":
			f.id = asText(raw)
		case "body", "value":
			f.body = jsonscan.Bytes(raw)
		}
	}
	if f.op < 0 {
		return frame{}, fault.New(fault.Protocol, `expected a JSON object with a number "op"`)
	}
	return f, nil
}

// raw returns a field's value as written, or null if it is absent.
func (f *frame) raw(field string) string {
	if raw, found := jsonscan.Field(f.json, field, nil); found {
		return raw
	}
	return "null"
}

func (f *frame) number(field string) uint64 { return asNatural(f.raw(field)) }

func (f *frame) text(field string) string { return strings.Clone(asText(f.raw(field))) }

func (f *frame) flag(field string) (value, present bool) {
	raw := f.raw(field)
	if isNumber(raw) {
		return parseFloat(raw) != 0, true
	}
	value, _ = strconv.ParseBool(strings.ToLower(asText(raw)))
	return value, raw != "null"
}

// asText reads a value of any type as text.
func asText(raw string) string {
	switch {
	case raw[0] == '"':
		return jsonscan.Unquote(raw)
	case raw == "null":
		return ""
	case isNumber(raw) && !isInteger(raw):
		return strconv.FormatFloat(parseFloat(raw), 'f', -1, 64)
	}
	return raw
}

// asInteger reads a number, one in a string, or true as the nearest int64 toward
// zero. Anything else is zero.
func asInteger(raw string) int64 {
	if raw == "true" {
		return 1
	}
	if raw[0] == '"' {
		raw = jsonscan.Unquote(raw)
	}
	if n, err := strconv.ParseInt(raw, 10, 64); err == nil {
		return n
	}
	switch f := parseFloat(raw); {
	case math.IsNaN(f):
		return 0
	case f >= math.MaxInt64:
		return math.MaxInt64
	default:
		return int64(max(f, math.MinInt64))
	}
}

func asNatural(raw string) uint64 { return uint64(max(0, asInteger(raw))) }

// message returns the body as JSON. Python writes NaN and Infinity bare in an
// array of doubles, and they become the strings that every other SDK writes.
func (f *frame) message() []byte {
	body := f.body
	if !bytes.Contains(body, []byte("NaN}")) && !bytes.Contains(body, []byte("Infinity}")) {
		return body
	}
	quoted := make([]byte, 0, len(body)+16)
	for rest := jsonscan.View(body); rest != ""; {
		if word := nonFinitePrefix(rest); word != "" {
			quoted = append(append(append(quoted, '"'), word...), '"')
			rest = rest[len(word):]
			continue
		}
		n := 1
		if rest[0] == '"' {
			n = jsonscan.StringEnd(rest, 0)
		}
		quoted, rest = append(quoted, rest[:n]...), rest[n:]
	}
	return quoted
}

func nonFinitePrefix(text string) string {
	for _, word := range [...]string{notANumber, infinity, minusInfinity} {
		if strings.HasPrefix(text, word) {
			return word
		}
	}
	return ""
}
