package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/textfile"
)

// A badInput is an error that names a line or an argument which was never sent.
type badInput struct{ error }

func (b badInput) Unwrap() error { return b.error }

// A messageReader reads what HTTP's publish takes, but as a stream of any length: JSON
// objects one after another, on lines or indented, or arrays of them.
type messageReader struct {
	scanner  *bufio.Scanner
	maxBytes int
	expects  expectation
	line     int // where the scanner is
	start    int // the line on which the last message began
}

// An expectation is what may come next in the input.
type expectation uint8

const (
	messageOrArray expectation = iota
	messageOrEnd               // after the opening of an array
	commaOrEnd                 // after a message in an array
	messageOnly                // after a comma
)

func newMessageReader(source *readAhead, maxBytes int) *messageReader {
	r := &messageReader{scanner: bufio.NewScanner(&availableText{textfile.Decode(source), source}), maxBytes: maxBytes, line: 1}
	r.scanner.Buffer(make([]byte, maxBytes+1), 0)
	r.scanner.Split(r.split)
	return r
}

// next returns the next message, which is valid until the next call, or io.EOF.
func (r *messageReader) next() ([]byte, error) {
	if r.scanner.Scan() {
		return r.scanner.Bytes(), nil
	}
	switch err := r.scanner.Err(); {
	case err == nil:
		return nil, io.EOF
	case errors.Is(err, bufio.ErrTooLong):
		return nil, badInput{fmt.Errorf("line %d: longer than a message's limit of %d bytes", r.line, r.maxBytes)}
	default:
		return nil, err
	}
}

func (r *messageReader) split(text []byte, atEOF bool) (advance int, body []byte, err error) {
	advance = r.skipSeparators(text)
	text = text[advance:]
	switch {
	case len(text) == 0 && atEOF && r.expects != messageOrArray:
		return 0, nil, r.refuse(fault.New(fault.BadMessage, "the input ends inside an array"))
	case len(text) == 0 || !atEOF && mayBeCutShort(text):
		return advance, nil, nil
	case r.expects == commaOrEnd:
		return 0, nil, r.refuse(fault.New(fault.BadMessage, "expected a comma or the end of the array, found %.24q", firstLine(text)))
	case text[0] != '{':
		return 0, nil, r.refuseMessage(firstLine(text))
	}
	if line := flatLine(text); line != nil && r.expects == messageOrArray {
		r.start = r.line
		return advance + len(line), line, nil
	}
	size, verdict := jsonscan.Check(jsonscan.View(text), limit.Nesting+1) // the envelope form adds a level
	switch {
	case verdict == jsonscan.Malformed && !atEOF && mayBeCutShort(text[size:]):
		return advance, nil, nil
	case verdict != jsonscan.Valid:
		return 0, nil, r.refuseMessage(text)
	case r.expects != messageOrArray:
		r.expects = commaOrEnd
	}
	r.start = r.line
	r.line += bytes.Count(text[:size], []byte("\n"))
	return advance + size, text[:size], nil
}

// flatLine returns the line that text starts with if it can only be one whole message, or
// else malformed. The server checks that, so the usual JSON Lines are not parsed twice.
func flatLine(text []byte) []byte {
	const lookAhead = 8 << 10 // or input without line breaks would be searched again and again
	end := bytes.IndexByte(text[:min(len(text), lookAhead)], '\n')
	if end < 1 || text[end-1] != '}' || bytes.IndexByte(text[1:end], '{') >= 0 {
		return nil
	}
	return text[:end]
}

// mayBeCutShort reports whether the end of what has arrived could be the start of a
// character, an escape or a word such as false.
func mayBeCutShort(rest []byte) bool {
	return len(rest) < len(`\u0000`) && !bytes.ContainsAny(rest, "}\n")
}

// skipSeparators returns the length of what comes before the next message.
func (r *messageReader) skipSeparators(text []byte) (n int) {
	for ; n < len(text); n++ {
		switch b := text[n]; {
		case b == '{':
			return n
		case b == '\n':
			r.line++
		case b == ' ' || b == '\t' || b == '\r':
		case b == '[' && r.expects == messageOrArray:
			r.expects = messageOrEnd
		case b == ',' && r.expects == commaOrEnd:
			r.expects = messageOnly
		case b == ']' && (r.expects == messageOrEnd || r.expects == commaOrEnd):
			r.expects = messageOrArray
		case bytes.HasPrefix(text[n:], []byte(textfile.ByteOrderMark)):
			n += len(textfile.ByteOrderMark) - 1
		default:
			return n
		}
	}
	return n
}

func firstLine(text []byte) []byte {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return bytes.TrimSuffix(line, []byte("\r"))
}

func (r *messageReader) refuseMessage(text []byte) error {
	_, cause := message.ValidateFirst(text)
	if cause.Code == fault.BadMessage && len(text) > 1 && (text[0] == 0 || text[1] == 0) {
		cause = fault.New(cause.Code, "the input has zero bytes, as UTF-16 without a byte order mark does; save it as UTF-8")
	}
	r.line += message.LinesBeforeFault(text)
	return r.refuse(cause)
}

func (r *messageReader) refuse(cause *fault.Error) error {
	return badInput{fmt.Errorf("line %d: %w", r.line, cause)}
}

// availableText reads all that has arrived. The decoder gives 4 KiB at a time, and a long
// message is checked from its start after each read.
type availableText struct {
	decoded io.Reader
	source  *readAhead
}

func (a *availableText) Read(p []byte) (n int, err error) {
	for more := true; more; more = err == nil && n < len(p) && a.source.buffered() {
		var read int
		read, err = a.decoded.Read(p[n:])
		n += read
	}
	return n, err
}
