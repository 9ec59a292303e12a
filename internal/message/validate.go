package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/limit"
)

// Validate checks that body is one JSON object in UTF-8, within the limits on
// size and nesting. White space may surround it. A good message costs no
// allocation.
func Validate(body []byte) *fault.Error {
	if len(body) > limit.MessageBytes {
		return fault.New(fault.Limit, "the message has %d bytes; the most is %d", len(body), limit.MessageBytes)
	}
	if len(body) == 0 || body[0] != '{' {
		if text := bytes.TrimLeft(body, " \t\r\n"); len(text) == 0 || text[0] != '{' {
			return notAnObject(text)
		}
	}
	// The parser recurses, so depth is checked before it runs.
	if tooDeep(body) {
		return fault.New(fault.Limit, "objects and arrays are nested more than %d deep", limit.Nesting)
	}
	if !utf8.Valid(body) {
		return fault.New(fault.BadMessage, "the text is not UTF-8")
	}
	if !fastjson.Valid(body) {
		return badSyntax(body)
	}
	return nil
}

// tooDeep is exact for valid JSON, and for the valid start of any other text.
func tooDeep(body []byte) bool {
	// Counting is vectorised, and few messages have this many brackets at all.
	if bytes.Count(body, []byte{'{'})+bytes.Count(body, []byte{'['}) <= limit.Nesting {
		return false
	}
	depth := 0
	for i := 0; i < len(body); i++ {
		switch body[i] {
		case '{', '[':
			if depth++; depth > limit.Nesting {
				return true
			}
		case '}', ']':
			depth--
		case '"':
			for i++; i < len(body) && body[i] != '"'; i++ {
				if body[i] == '\\' {
					i++
				}
			}
		}
	}
	return false
}

func notAnObject(text []byte) *fault.Error {
	if len(text) == 0 {
		return fault.New(fault.BadMessage, "expected a JSON object, found nothing")
	}
	return fault.New(fault.BadMessage, "expected a JSON object, found %.24q", text)
}

// badSyntax asks the standard parser, which is slower but says where and why.
func badSyntax(body []byte) *fault.Error {
	if e, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage))); ok {
		return fault.New(fault.BadMessage, "not valid JSON at byte %d: %v", e.Offset, e)
	}
	return fault.New(fault.BadMessage, "not valid JSON")
}
