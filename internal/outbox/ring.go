package outbox

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/mapfile"
)

// A ring is the changing part of an outbox file. All numbers are little-endian.
//
//	8 bytes  head: the offset of the oldest waiting record
//	8 bytes  tail: the offset after the newest
//	the rest records, at their offset modulo its length, wrapping round its end
//
// Offsets only grow. A record is:
//
//	8 bytes  checksum of the body, the number and the record's offset
//	8 bytes  number
//	4 bytes  length of the body
//	bytes    body
//
// The tail moves after its record is whole, so a kill leaves no torn record
// below it. The offset in the checksum keeps an earlier lap from passing.
type ring struct {
	marks, data []byte
	head, tail  uint64
}

const (
	marksBytes      = 16
	recordHeadBytes = 20
)

func recordBytes(bodyBytes int) int { return recordHeadBytes + bodyBytes }

func checksum(offset, seq uint64, body []byte) uint64 {
	const spread = 0x9e3779b97f4a7c15 // odd, so no two offsets give the same product
	return xxh3.Hash(body) ^ offset*spread ^ seq
}

// openRing reads the marks of body, which must be longer than they are.
func openRing(body []byte) ring {
	return ring{
		marks: body[:marksBytes], data: body[marksBytes:],
		head: binary.LittleEndian.Uint64(body), tail: binary.LittleEndian.Uint64(body[8:]),
	}
}

// add appends a record, for which there must be room.
func (r *ring) add(seq uint64, body []byte) {
	var head [recordHeadBytes]byte
	binary.LittleEndian.PutUint64(head[:], checksum(r.tail, seq, body))
	binary.LittleEndian.PutUint64(head[8:], seq)
	binary.LittleEndian.PutUint32(head[16:], uint32(len(body)))
	r.write(head[:])
	r.write(body)
	mapfile.Store(r.marks[8:], r.tail)
}

func (r *ring) write(b []byte) {
	n := copy(r.data[r.tail%uint64(len(r.data)):], b)
	copy(r.data, b[n:])
	r.tail += uint64(len(b))
}

func (r *ring) read(offset uint64, b []byte) {
	n := copy(b, r.data[offset%uint64(len(r.data)):])
	copy(b[n:], r.data)
}

// advance frees the oldest records.
func (r *ring) advance(bytes int) {
	r.head += uint64(bytes)
	mapfile.Store(r.marks, r.head)
}

// messages returns the waiting messages, up to the first that is not sound.
func (r *ring) messages() (sound []Message, whole bool) {
	if r.tail < r.head || r.tail-r.head > uint64(len(r.data)) {
		return nil, false
	}
	var previous uint64
	for offset := r.head; offset < r.tail; {
		var head [recordHeadBytes]byte
		r.read(offset, head[:])
		seq, size := binary.LittleEndian.Uint64(head[8:]), uint64(binary.LittleEndian.Uint32(head[16:]))
		if recordHeadBytes+size > r.tail-offset || seq <= previous {
			return sound, false
		}
		body := make([]byte, size)
		r.read(offset+recordHeadBytes, body)
		if binary.LittleEndian.Uint64(head[:]) != checksum(offset, seq, body) {
			return sound, false
		}
		sound = append(sound, Message{seq, body})
		previous, offset = seq, offset+recordHeadBytes+size
	}
	return sound, true
}
