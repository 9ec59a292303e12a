package txlog

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A segment file is a header and then frames. All integers are little-endian.
//
//	header | frame | frame | ... | 48 zero bytes | anything     while active
//	header | frame | frame | ... | index frame   | anything     once ended
//
// The header fits in one sector, so it can be rewritten in place:
//
//	 0  8  "CSGN-SEG"
//	 8  2  version
//	10  2  flags     1: sparse; 2: syncs are deferred; the rest are free
//	12  4  mark      as in every frame of this file
//	16  8  synced    the frames before this offset are known to be durable
//	24  8  length    the file is known to have been this long
//	32  8  checksum  of the bytes before it
//
// A batch is one frame, or several if it is large, so that one message can be
// read and checked without the rest:
//
//	 0  8  checksum  XXH3 of the rest, seeded with the segment's number and the
//	                 frame's offset, so what a recycled file held never passes
//	 8  4  mark      random for each segment, to find frames beyond damage
//	12  4  flags<<28 | 1<<27 if a message may have an envelope | number of messages
//	16  4  length of the records
//	20  4  length of what follows the records
//	24  8  index of the batch
//	32  8  position of the first message, or of the next one to come
//	40  8  time in Unix microseconds
//	48     records; with hasSenders, a varint length and a message.Senders that
//	       starts at the first message; messages as a message.Block
const (
	headerVersion  = 1
	headerMagic    = "CSGN-SEG"
	headerBytes    = 40
	headerSparse   = 1
	headerDeferred = 2

	frameHeadBytes = 48
	markOffset     = 8
	flagShift      = 28
	envelopesBit   = 1 << 27

	// blockBytes is how many bytes of messages make a frame full. With small messages it then
	// stays within 32 KiB, above which a Go client's copy of it would be rounded up to 40.
	blockBytes = 32<<10 - 512
)

type frameFlags uint8

const (
	opensBatch  frameFlags = 1 // the first frame of its batch
	closesBatch frameFlags = 2 // the last frame of its batch
	holdsIndex  frameFlags = 4 // not part of a batch: its records are the segment's index
	hasSenders  frameFlags = 8 // since format 2
)

var le = binary.LittleEndian

// An identity ties frames to one life of one file.
type identity struct {
	id   uint64
	mark uint32
}

// newIdentity picks a mark that no client can learn, since a body may have any bytes.
// To pose as a frame, it would have to guess 31 bits, its own offset and the segment's
// number. The first byte is outside ASCII, which makes a search through text quick.
func newIdentity(id uint64) identity { return identity{id, rand.Uint32() | 0x80} }

func (d identity) checksum(b []byte, offset int64) uint64 {
	const spread = 0x9E3779B97F4A7C15
	return xxh3.HashSeed(b, d.id*spread+uint64(offset))
}

type header struct {
	mark           uint32
	sparse         bool
	deferred       bool
	synced, length int64
}

func (h header) append(buf []byte, id uint64) []byte {
	start := len(buf)
	var flags uint16
	if h.sparse {
		flags = headerSparse
	}
	if h.deferred {
		flags |= headerDeferred
	}
	buf = append(buf, headerMagic...)
	buf = le.AppendUint16(buf, headerVersion)
	buf = le.AppendUint16(buf, flags)
	buf = le.AppendUint32(buf, h.mark)
	buf = le.AppendUint64(buf, uint64(h.synced))
	buf = le.AppendUint64(buf, uint64(h.length))
	return le.AppendUint64(buf, identity{id: id}.checksum(buf[start:], 0))
}

func parseHeader(b []byte, id uint64) (h header, ok bool) {
	if len(b) < headerBytes || le.Uint64(b[32:]) != (identity{id: id}).checksum(b[:32], 0) ||
		le.Uint16(b[8:]) != headerVersion {
		return h, false
	}
	return header{
		sparse:   le.Uint16(b[10:])&headerSparse != 0,
		deferred: le.Uint16(b[10:])&headerDeferred != 0,
		mark:     le.Uint32(b[12:]),
		synced:   int64(le.Uint64(b[16:])),
		length:   int64(le.Uint64(b[24:])),
	}, true
}

// A frame is a batch or a part of one. A parsed frame aliases its input.
type frame struct {
	flags frameFlags
	plain bool // as in message.Chunk, where only Read sets it
	message.Batch
}

func (f *frame) size() int64 {
	return int64(frameHeadBytes + len(f.Records) + f.sendersBytes() + len(f.Messages))
}

func (f *frame) sendersBytes() int {
	n := len(f.Senders.Runs)
	if n == 0 {
		return 0
	}
	return (bits.Len(uint(n))+6)/7 + n
}

// trimSenders leaves f the senders of its own messages alone, which it must do before it
// is written. They are appended to scratch, which it returns.
func (f *frame) trimSenders(scratch []byte) []byte {
	start := len(scratch)
	if f.Count > 0 {
		scratch = f.Senders.AppendRuns(scratch, f.Range())
	}
	f.Senders = message.Senders{First: f.First, Runs: scratch[start:]}
	return scratch
}

func (f *frame) is(flag frameFlags) bool { return f.flags&flag != 0 }

// appendFrame encodes f for the given offset in the file.
func (d identity) appendFrame(buf []byte, f *frame, offset int64) []byte {
	start, flags := len(buf), f.flags
	if len(f.Senders.Runs) > 0 {
		flags |= hasSenders
	}
	count := uint32(f.Count)
	if f.Count > 0 && !f.plain && !f.Plain {
		count |= envelopesBit
	}
	buf = le.AppendUint64(buf, 0)
	buf = le.AppendUint32(buf, d.mark)
	buf = le.AppendUint32(buf, uint32(flags)<<flagShift|count)
	buf = le.AppendUint32(buf, uint32(len(f.Records)))
	buf = le.AppendUint32(buf, uint32(f.sendersBytes()+len(f.Messages)))
	buf = le.AppendUint64(buf, f.Index)
	buf = le.AppendUint64(buf, uint64(f.First))
	buf = le.AppendUint64(buf, uint64(f.Time))
	buf = append(buf, f.Records...)
	if flags&hasSenders != 0 {
		buf = append(binary.AppendUvarint(buf, uint64(len(f.Senders.Runs))), f.Senders.Runs...)
	}
	buf = append(buf, f.Messages...)
	le.PutUint64(buf[start:], d.checksum(buf[start+markOffset:], offset))
	return buf
}

// claimedSize returns the size that a frame's unchecked head gives.
func claimedSize(head []byte) int64 {
	return frameHeadBytes + int64(le.Uint32(head[16:])) + int64(le.Uint32(head[20:]))
}

func (d identity) marks(head []byte) bool { return le.Uint32(head[markOffset:]) == d.mark }

// parseFrame decodes into f the frame that starts b, which was read at offset.
// It reports whether the frame is whole and sound.
func (d identity) parseFrame(f *frame, b []byte, offset int64) bool {
	if len(b) < frameHeadBytes || !d.marks(b) {
		return false
	}
	size := claimedSize(b)
	if size > int64(len(b)) || le.Uint64(b) != d.checksum(b[markOffset:size], offset) {
		return false
	}
	word, split := le.Uint32(b[12:]), frameHeadBytes+int64(le.Uint32(b[16:]))
	f.flags, f.plain, f.Count = frameFlags(word>>flagShift), word&envelopesBit == 0, int(word&(envelopesBit-1))
	f.Index, f.First, f.Time = le.Uint64(b[24:]), message.Position(le.Uint64(b[32:])), int64(le.Uint64(b[40:]))
	f.Records, f.Messages = b[frameHeadBytes:split:split], b[split:size:size]
	f.Senders = message.Senders{First: f.First}
	if f.is(hasSenders) {
		in := codec.Decoder(f.Messages)
		codec.Bytes(in, &f.Senders.Runs)
		if len(f.Senders.Runs) == 0 {
			return false
		}
		f.flags, f.Messages = f.flags&^hasSenders, in.Buffer()
	}
	return f.size() == size
}

// splitBatch appends b's frames to frames. It reports false if b.Messages is
// not exactly b.Count messages.
func splitBatch(frames []frame, b message.Batch) ([]frame, bool) {
	f := frame{flags: opensBatch, plain: true, Batch: b}
	f.Count, f.Messages = 0, nil
	if len(b.Records) > spanBytes && len(b.Messages) > 0 {
		// Readers of messages should not have to pass through bulky records.
		frames = append(frames, f)
		f.flags, f.Records = 0, nil
	}
	for rest := b.Messages; len(rest) > 0; {
		var whole bool
		f.Messages, rest, f.Count, f.plain, whole = cutFrame(rest)
		if !whole {
			return frames, false
		}
		if len(rest) > 0 {
			frames = append(frames, f)
			f.flags, f.Records, f.First = 0, nil, f.Range().To
			f.Senders = f.Senders.From(f.First)
		}
	}
	f.flags |= closesBatch
	return append(frames, f), f.Range().To == b.Range().To
}

// cutFrame splits off the messages that fill a frame. It says how many they are, whether
// none has an envelope, and whether all are whole.
func cutFrame(b message.Block) (head, rest message.Block, count int, plain, whole bool) {
	b.Preload(blockBytes)
	for rest, plain = b, true; len(rest) > 0 && len(b)-len(rest) < blockBytes; count++ {
		_, next, ok := rest.NextPlain()
		if !ok {
			var e message.Entry
			e, next, ok = rest.Next()
			plain = plain && e.Envelope == nil
		}
		if !ok {
			return nil, nil, 0, false, false
		}
		rest = next
	}
	return b[:len(b)-len(rest)], rest, count, plain, true
}
