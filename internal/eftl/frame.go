package eftl

import (
	"bytes"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign/internal/fault"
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
	f := frame{op: -1, json: view(payload)}
	if object := gjson.Parse(f.json); object.IsObject() {
		object.ForEach(func(key, value gjson.Result) bool {
			switch key.Str {
			case "op":
				if value.Type == gjson.Number {
					f.op = op(value.Int())
				}
			case "seq":
				f.seq = natural(value)
			case "id":
				f.id = value.String()
			case "body", "value":
				f.body = unsafe.Slice(unsafe.StringData(value.Raw), len(value.Raw))
			}
			return true
		})
	}
	if f.op < 0 {
		return frame{}, fault.New(fault.Protocol, `expected a JSON object with a number "op"`)
	}
	return f, nil
}

// view returns b as a string, which is valid only while b is unchanged.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func natural(value gjson.Result) uint64 { return uint64(max(0, value.Int())) }

func (f *frame) number(field string) uint64 { return natural(gjson.Get(f.json, field)) }

func (f *frame) text(field string) string { return strings.Clone(gjson.Get(f.json, field).String()) }

func (f *frame) flag(field string) (value, present bool) {
	v := gjson.Get(f.json, field)
	return v.Bool(), v.Type != gjson.Null
}

// message returns the body as JSON. Python writes NaN and Infinity bare in an
// array of doubles, and they become the strings that every other SDK writes.
func (f *frame) message() []byte {
	body := f.body
	if !bytes.Contains(body, []byte("NaN}")) && !bytes.Contains(body, []byte("Infinity}")) {
		return body
	}
	mended := make([]byte, 0, len(body)+16)
	for rest := view(body); rest != ""; {
		if word := nonFinitePrefix(rest); word != "" {
			mended = append(append(append(mended, '"'), word...), '"')
			rest = rest[len(word):]
			continue
		}
		n := 1
		if rest[0] == '"' {
			n = stringLen(rest)
		}
		mended, rest = append(mended, rest[:n]...), rest[n:]
	}
	return mended
}

func nonFinitePrefix(text string) string {
	for _, word := range [...]string{notANumber, infinity, minusInfinity} {
		if strings.HasPrefix(text, word) {
			return word
		}
	}
	return ""
}

// stringLen returns the length of the JSON string that text starts with.
func stringLen(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}
