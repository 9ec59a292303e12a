package rest

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/message"
)

const (
	maxBatchBytes    = 16 << 20
	maxBatchMessages = 100_000
	// A piece is about how much of a batch the channel is handed at a time, so that
	// one is synced while the next is checked, and others get a turn.
	pieceBytes    = 256 << 10
	pieceMessages = 4096
)

// A batch reads the messages of a request's body: JSON objects one after
// another, as in JSON Lines, or an array of them.
type batch struct {
	body, rest []byte
	count      int
	// Plain messages stay in the body until they are handed over. Those in the envelope
	// form are decoded at once.
	envelopes bool
	sizes     []byte // of each plain message, as varints
	decoded   []*message.Builder
}

// parseBatch refuses the whole body if any part of it is bad, and names the line.
func parseBatch(body []byte, envelopes bool) (*batch, *fault.Error) {
	b := &batch{body: body, rest: body, envelopes: envelopes}
	var err *fault.Error
	if b.skip('[') {
		err = b.readArray()
	} else {
		err = b.readSequence()
	}
	if err != nil {
		return nil, b.locate(err)
	}
	return b, nil
}

// locate adds to an error which message it is about.
func (b *batch) locate(err *fault.Error) *fault.Error {
	return fault.New(err.Code, "message %d, on line %d: %s; nothing was stored", b.count+1, b.line()+message.LinesBeforeFault(b.rest), err.Reason)
}

func (b *batch) line() int { return 1 + bytes.Count(b.body[:len(b.body)-len(b.rest)], []byte{'\n'}) }

// all yields each message's envelope and body.
func (b *batch) all() iter.Seq2[message.Envelope, []byte] {
	return func(yield func(message.Envelope, []byte) bool) {
		for _, piece := range b.decoded {
			for _, e := range piece.Block().All() {
				if !yield(e.Open(), e.Body) {
					return
				}
			}
		}
		for text, sizes := b.body, b.sizes; len(sizes) > 0; {
			size, n := binary.Uvarint(sizes)
			text = text[bytes.IndexByte(text, '{'):]
			if !yield(message.Envelope{}, text[:size]) {
				return
			}
			text, sizes = text[size:], sizes[n:]
		}
	}
}

// pieces yields the messages with the defaults, which may be nil. Each piece is valid
// until the next.
func (b *batch) pieces(d *defaults) iter.Seq[*message.Builder] {
	if b.envelopes && d == nil {
		return slices.Values(b.decoded)
	}
	return func(yield func(*message.Builder) bool) {
		piece := newPiece(len(b.body))
		for envelope, body := range b.all() {
			if d != nil {
				d.applyTo(&envelope)
			}
			_ = piece.Add(&envelope, body) // it is valid, and the defaults keep it so
			if !isFull(piece) {
				continue
			}
			if !yield(piece) {
				return
			}
			piece.Reset(piece.Block())
		}
		if piece.Count() > 0 {
			yield(piece)
		}
	}
}

func newPiece(expectedBytes int) *message.Builder {
	const slack = 4 << 10 // for the message that fills it
	piece := new(message.Builder)
	piece.Reset(make([]byte, 0, min(expectedBytes, pieceBytes+slack)))
	return piece
}

func isFull(piece *message.Builder) bool {
	return len(piece.Block()) >= pieceBytes || piece.Count() == pieceMessages
}

func (b *batch) skipSpace() { b.rest = b.rest[jsonscan.SkipSpace(jsonscan.View(b.rest), 0):] }

// skip moves past mark, if it comes next, and reports whether it did.
func (b *batch) skip(mark byte) bool {
	b.skipSpace()
	found := len(b.rest) > 0 && b.rest[0] == mark
	if found {
		b.rest = b.rest[1:]
	}
	return found
}

func (b *batch) readSequence() *fault.Error {
	for len(b.rest) > 0 || b.count == 0 {
		if err := b.readMessage(); err != nil {
			return err
		}
		b.skipSpace()
	}
	return nil
}

func (b *batch) readArray() *fault.Error {
	if err := b.readItems(b.readMessage); err != nil {
		return err
	}
	return b.readEnd("the array")
}

// readItems reads the rest of an array that has been opened.
func (b *batch) readItems(readItem func() *fault.Error) *fault.Error {
	for first := true; !b.skip(']'); first = false {
		if !first && !b.skip(',') {
			return b.unexpected("a comma or the end of the array")
		}
		if err := readItem(); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) readEnd(last string) *fault.Error {
	b.skipSpace()
	if len(b.rest) > 0 {
		return b.unexpected("nothing after " + last)
	}
	return nil
}

func (b *batch) unexpected(want string) *fault.Error {
	return fault.New(fault.BadMessage, "expected %s, found %.24q", want, b.rest)
}

func (b *batch) readMessage() *fault.Error {
	b.skipSpace()
	if b.count == maxBatchMessages {
		return fault.New(fault.Limit, "a request may have %d messages", maxBatchMessages)
	}
	read := b.readPlain
	if b.envelopes {
		read = b.readEnvelope
	}
	size, err := read()
	if err == nil {
		b.rest, b.count = b.rest[size:], b.count+1
	}
	return err
}

func (b *batch) readPlain() (size int, err *fault.Error) {
	size, err = message.ValidateFirst(b.rest)
	if err != nil && err.Code == fault.BadMessage && len(b.rest) > 0 && b.rest[0] != '{' {
		return 0, fault.New(err.Code, "%s (send other bodies with envelope=true)", err.Reason)
	}
	b.sizes = binary.AppendUvarint(b.sizes, uint64(size))
	return size, err
}

func (b *batch) readEnvelope() (int, *fault.Error) {
	envelope, body, size, err := message.ParseFirstForm(b.rest)
	if err != nil {
		return 0, err
	}
	if n := len(b.decoded); n == 0 || isFull(b.decoded[n-1]) {
		b.decoded = append(b.decoded, newPiece(len(b.rest)))
	}
	return size, b.decoded[len(b.decoded)-1].Add(&envelope, body)
}
