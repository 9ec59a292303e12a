package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/limit"
)

// Validate checks that body is one JSON object in UTF-8, within the limits on
// size and nesting. White space may surround it. A good message costs no
// allocation.
func Validate(body []byte) *fault.Error {
	if len(body) > limit.MessageBytes {
		return tooLarge(len(body))
	}
	if len(body) > 0 && body[0] == '{' { // the usual case, with fewer steps
		if size, verdict := jsonscan.Check(jsonscan.View(body), limit.Nesting); size == len(body) && verdict == jsonscan.Valid {
			return nil
		}
	}
	size, err := ValidateFirst(body)
	if err == nil && jsonscan.SkipSpace(jsonscan.View(body), size) < len(body) {
		return malformed(body, len(body))
	}
	return err
}

// ValidateFirst is Validate for the message that text starts with, and returns its size.
func ValidateFirst(text []byte) (size int, err *fault.Error) {
	if len(text) == 0 || text[0] != '{' {
		if start := bytes.TrimLeft(text, " \t\r\n"); len(start) == 0 || start[0] != '{' {
			return 0, notAnObject(start)
		}
	}
	size, verdict := jsonscan.Check(jsonscan.View(text), limit.Nesting)
	switch {
	case size > limit.MessageBytes:
		return 0, tooLarge(size)
	case verdict == jsonscan.TooDeep:
		return 0, tooDeep()
	case verdict == jsonscan.Malformed:
		return 0, malformed(text, size)
	}
	return size, nil
}

func tooLarge(size int) *fault.Error {
	return fault.New(fault.Limit, "the message has %d bytes; the most is %d", size, limit.MessageBytes)
}

func tooDeep() *fault.Error {
	return fault.New(fault.Limit, "objects and arrays are nested more than %d deep", limit.Nesting)
}

func notAnObject(text []byte) *fault.Error {
	if len(text) == 0 {
		return fault.New(fault.BadMessage, "expected a JSON object, found nothing")
	}
	if bytes.HasPrefix(text, []byte("\x1f\x8b")) {
		return fault.New(fault.BadMessage, "expected a JSON object, found gzip; unpack it first")
	}
	return fault.New(fault.BadMessage, "expected a JSON object, found %.24q", text)
}

// malformed explains a fault that lies no later than the character at text[offset].
// It asks the standard parser, which is slower but says where and why.
func malformed(text []byte, offset int) *fault.Error {
	_, size := utf8.DecodeRune(text[offset:])
	body := text[:offset+size]
	if !utf8.Valid(body) {
		return fault.New(fault.BadMessage, "the text is not UTF-8")
	}
	if size > 1 { // the parser would show only its first byte
		return fault.New(fault.BadMessage, "not valid JSON at byte %d: invalid character %q", offset+1, text[offset:offset+size])
	}
	if e, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage))); ok {
		return fault.New(fault.BadMessage, "not valid JSON at byte %d: %v", e.Offset, e)
	}
	return fault.New(fault.BadMessage, "not valid JSON")
}
