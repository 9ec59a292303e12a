package rest

import (
	"bytes"
	"encoding/binary"
	"iter"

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
// another, as in JSON Lines, or an array of them. They stay in the body until they
// are handed over.
type batch struct {
	body, rest []byte
	sizes      []byte // of each message, as varints
	count      int
}

// parseBatch refuses the whole body if any part of it is bad, and names the line.
func parseBatch(body []byte) (*batch, *fault.Error) {
	b := &batch{body: body, rest: body}
	read := b.readSequence
	if b.skip('[') {
		read = b.readArray
	}
	if err := read(); err != nil {
		line := 1 + bytes.Count(body[:len(body)-len(b.rest)], []byte{'\n'})
		return nil, fault.New(err.Code, "message %d, on line %d: %s; nothing was stored", b.count+1, line, err.Reason)
	}
	return b, nil
}

// pieces yields the messages in blocks, each with its count and valid until the next.
func (b *batch) pieces() iter.Seq2[message.Block, int] {
	return func(yield func(message.Block, int) bool) {
		piece, count := make(message.Block, 0, min(len(b.body), pieceBytes)), 0
		for text, sizes := b.body, b.sizes; len(sizes) > 0; {
			size, n := binary.Uvarint(sizes)
			text = text[bytes.IndexByte(text, '{'):]
			piece, count = piece.Append(text[:size]), count+1
			text, sizes = text[size:], sizes[n:]
			if len(piece) < pieceBytes && count < pieceMessages && len(sizes) > 0 {
				continue
			}
			if !yield(piece, count) {
				return
			}
			piece, count = piece[:0], 0
		}
	}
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
	for !b.skip(']') {
		if b.count > 0 && !b.skip(',') {
			return fault.New(fault.BadMessage, "expected a comma or the end of the array, found %.24q", b.rest)
		}
		if err := b.readMessage(); err != nil {
			return err
		}
	}
	b.skipSpace()
	if len(b.rest) > 0 {
		return fault.New(fault.BadMessage, "expected nothing after the array, found %.24q", b.rest)
	}
	return nil
}

func (b *batch) readMessage() *fault.Error {
	b.skipSpace()
	if b.count == maxBatchMessages {
		return fault.New(fault.Limit, "a request may have %d messages", maxBatchMessages)
	}
	size, err := message.ValidateFirst(b.rest)
	if err != nil {
		return err
	}
	b.sizes, b.rest, b.count = binary.AppendUvarint(b.sizes, uint64(size)), b.rest[size:], b.count+1
	return nil
}
