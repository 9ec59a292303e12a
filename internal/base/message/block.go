// Package message holds what the wire, the rules and the log all share:
// messages, their positions, and the batches in which they travel.
package message

import (
	"encoding/binary"
	"iter"
	"runtime"
	"time"
)

// A Block is messages laid end to end. It has the same form in a native frame,
// in memory and on disk, so moving many messages is one copy. Each entry is:
//
//	varint  length<<2 | flags
//	8 bytes inbox               little-endian, only with flag 1
//	8 bytes op                  little-endian, only with flag 1
//	varint  size                only with flag 2
//	bytes   envelope            size bytes, only with flag 2; see Envelope
//	bytes   body                length bytes: a JSON object, unless the envelope says otherwise
type Block []byte

const (
	flagRequest  = 1
	flagEnvelope = 2
	flagBits     = 2
	addressBytes = 16
)

// An Address says where the reply to a request goes. The zero Address marks a
// message that is not a request.
type Address struct {
	Inbox uint64 // the asking process; never zero
	Op    uint64 // its number for the request
}

// An Entry is one message of a Block. It aliases the block.
type Entry struct {
	Body     []byte
	ReplyTo  Address
	Envelope []byte // encoded; nil for a plain JSON message
}

// A Message is an Entry with what the server adds to it: all that a matcher sees.
type Message struct {
	Entry
	Sender Sender
}

// Plain returns a message that is just a JSON object.
func Plain(body []byte) *Message { return &Message{Entry: Entry{Body: body}} }

// Append adds a message to b.
func (b Block) Append(body []byte) Block {
	return append(binary.AppendUvarint(b, uint64(len(body))<<flagBits), body...)
}

// AppendRequest adds a message with a return address to b.
func (b Block) AppendRequest(body []byte, replyTo Address) Block {
	return b.AppendEntry(Entry{Body: body, ReplyTo: replyTo})
}

// AppendEntry adds a message to b as it is.
func (b Block) AppendEntry(e Entry) Block { return append(b.appendHead(&e, len(e.Body)), e.Body...) }

// appendHead adds all of an entry but its body.
func (b Block) appendHead(e *Entry, bodyBytes int) Block {
	head := uint64(bodyBytes) << flagBits
	if e.ReplyTo != (Address{}) {
		head |= flagRequest
	}
	if len(e.Envelope) > 0 {
		head |= flagEnvelope
	}
	b = binary.AppendUvarint(b, head)
	if head&flagRequest != 0 {
		b = binary.LittleEndian.AppendUint64(b, e.ReplyTo.Inbox)
		b = binary.LittleEndian.AppendUint64(b, e.ReplyTo.Op)
	}
	if head&flagEnvelope != 0 {
		b = append(binary.AppendUvarint(b, uint64(len(e.Envelope))), e.Envelope...)
	}
	return b
}

// Next splits off the first message. It reports false if b is empty or does
// not start with a whole entry.
func (b Block) Next() (e Entry, rest Block, ok bool) {
	head, n := binary.Uvarint(b)
	if n <= 0 {
		return Entry{}, b, false
	}
	rest = b[n:]
	if head&flagRequest != 0 {
		if len(rest) < addressBytes {
			return Entry{}, b, false
		}
		e.ReplyTo = Address{binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])}
		rest = rest[addressBytes:]
	}
	if head&flagEnvelope != 0 {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size == 0 || size > uint64(len(rest)-n) {
			return Entry{}, b, false
		}
		e.Envelope, rest = rest[n:][:size:size], rest[n:][size:]
	}
	size := head >> flagBits
	if size > uint64(len(rest)) {
		return Entry{}, b, false
	}
	e.Body = rest[:size:size]
	return e, rest[size:], true
}

// NextPlain is a quicker Next for a message below 4 KiB that is only a body. For any
// other it reports false, and Next must be asked.
func (b Block) NextPlain() (body []byte, rest Block, ok bool) {
	if len(b) < 2 {
		return
	}
	start, head := 1, int(b[0])
	if head > 0x7f {
		start, head = 2, head&0x7f|int(b[1])<<7
	}
	const thirdByte = 1 << 14
	end := start + head>>flagBits
	if head&(thirdByte|flagRequest|flagEnvelope) != 0 || end > len(b) {
		return
	}
	return b[start:end:end], b[end:], true
}

// Preload brings the first bytes of b into the processor's cache, if its first message is small.
// A walk learns from each message where the next is, so it would wait for one cache miss after
// another if a different processor has written them. These reads overlap.
func (b Block) Preload(bytes int) {
	const lineBytes, smallBytes = 64, 512
	if e, _, _ := b.Next(); len(e.Body) > smallBytes {
		return
	}
	var sum byte
	for i := 0; i < min(bytes, len(b)); i += lineBytes {
		sum += b[i]
	}
	runtime.KeepAlive(sum)
}

// skip returns what follows the first message, and reports as Next does.
func (b Block) skip() (rest Block, ok bool) {
	if _, rest, ok = b.NextPlain(); !ok {
		_, rest, ok = b.Next()
	}
	return rest, ok
}

// All yields each message with its index, up to the first malformed entry.
func (b Block) All() iter.Seq2[int, Entry] {
	return func(yield func(int, Entry) bool) {
		for i := 0; ; i++ {
			e, rest, ok := b.Next()
			if !ok || !yield(i, e) {
				return
			}
			b = rest
		}
	}
}

// Cut splits b after its first n messages, or after all that it has.
func (b Block) Cut(n int) (head, tail Block) {
	tail = b
	for ok := true; ok && n > 0; n-- {
		tail, ok = tail.skip()
	}
	return b[:len(b)-len(tail)], tail
}

// CutBytes splits b after the message that reaches a size, or after all that it has.
// It also returns how many messages the head has.
func (b Block) CutBytes(size int) (head, tail Block, count int) {
	for tail = b; len(b)-len(tail) < size; count++ {
		rest, ok := tail.skip()
		if !ok {
			break
		}
		tail = rest
	}
	return b[:len(b)-len(tail)], tail, count
}

// A Chunk is messages at consecutive positions that were stored together.
type Chunk struct {
	First    Position
	Count    int
	Time     int64 // when they were stored, in Unix microseconds
	Messages Block
	Senders  Senders // of these messages, and perhaps of their neighbours
	Plain    bool    // it is known that none has an envelope, so a reader need not look at each
}

// Range returns the positions of c's messages.
func (c Chunk) Range() Range { return Range{c.First, c.First + Position(c.Count)} }

// All yields each message with its position and its sender. The Message is the same
// one each time, and aliases the chunk.
func (c Chunk) All() iter.Seq2[Position, *Message] {
	return func(yield func(Position, *Message) bool) {
		var m Message
		senders, runEnd := c.Senders, c.First
		for p, rest := c.First, c.Messages; ; p++ {
			var ok bool
			m.Entry, rest, ok = rest.Next()
			if p >= runEnd {
				senders = senders.From(p)
				m.Sender, runEnd = senders.RunAt(p)
			}
			if !ok || !yield(p, &m) {
				return
			}
		}
	}
}

// Cut splits c after its first n messages, of which it must have that many.
func (c Chunk) Cut(n int) (head, tail Chunk) {
	head, tail = c, c
	if n == c.Count {
		tail.Messages = nil
	} else {
		head.Messages, tail.Messages = c.Messages.Cut(n)
	}
	head.Count, tail.Count, tail.First = n, c.Count-n, c.First+Position(n)
	return head, tail
}

// A Batch is what one commit adds to a channel's log, wholly or not at all.
// With no messages, First is the position that the next message will get.
// Time falls from one batch to the next only if the clock has gone back by more
// than ClockTolerance.
type Batch struct {
	Index uint64 // 1 for a log's first batch, then rising by 1
	Chunk
	Records []byte // the channel's own records, opaque to the log
}

// ClockTolerance is how far a stored time may lie ahead of the clock and still count as right.
const ClockTolerance = time.Minute
