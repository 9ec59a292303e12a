package outbox

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/client/mapfile"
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
	offsets, data []byte
	head, tail    uint64
	storedHead    uint64 // what the offsets say, which lags if they could not be written
}

const (
	offsetsBytes    = 16
	recordHeadBytes = 20
)

func recordBytes(bodyBytes int) int { return recordHeadBytes + bodyBytes }

func checksum(offset, seq uint64, body []byte) uint64 {
	const spread = 0x9e3779b97f4a7c15 // odd, so no two offsets give the same product
	return xxh3.Hash(body) ^ offset*spread ^ seq
}

// openRing reads the offsets of body, which must be longer than they are.
func openRing(body []byte) ring {
	head := binary.LittleEndian.Uint64(body)
	return ring{head: head, storedHead: head, tail: binary.LittleEndian.Uint64(body[8:])}.at(body)
}

// at returns r in other memory, which has the same content.
func (r ring) at(body []byte) ring {
	r.offsets, r.data = body[:offsetsBytes], body[offsetsBytes:]
	return r
}

// add appends a record to a mapped ring, or fails and leaves the ring as it was.
func (r *ring) add(seq uint64, body []byte) error {
	return mapfile.Write(func() { r.store(seq, body) })
}

// store appends a record, for which there must be room.
func (r *ring) store(seq uint64, body []byte) {
	if r.storedHead != r.head {
		r.storeOffsets() // before the freed records are overwritten
	}
	var head [recordHeadBytes]byte
	binary.LittleEndian.PutUint64(head[:], checksum(r.tail, seq, body))
	binary.LittleEndian.PutUint64(head[8:], seq)
	binary.LittleEndian.PutUint32(head[16:], uint32(len(body)))
	r.write(r.tail, head[:])
	r.write(r.tail+recordHeadBytes, body)
	tail := r.tail + uint64(recordBytes(len(body)))
	mapfile.Store(r.offsets[8:], tail)
	r.tail = tail
}

func (r *ring) write(offset uint64, b []byte) {
	n := copy(r.data[offset%uint64(len(r.data)):], b)
	copy(r.data, b[n:])
}

func (r *ring) read(offset uint64, b []byte) {
	n := copy(b, r.data[offset%uint64(len(r.data)):])
	copy(b[n:], r.data)
}

// advance frees the oldest records. If the offsets cannot be written, the next add
// or saveOffsets tries again, and a restart meanwhile finds those records waiting.
func (r *ring) advance(bytes int) {
	r.head += uint64(bytes)
	_ = r.saveOffsets()
}

func (r *ring) saveOffsets() error {
	if r.storedHead == r.head {
		return nil
	}
	return mapfile.Write(r.storeOffsets)
}

func (r *ring) storeOffsets() {
	mapfile.Store(r.offsets[8:], r.tail)
	mapfile.Store(r.offsets, r.head)
	r.storedHead = r.head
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
