package posset

import (
	"encoding/binary"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// Code codes the bitmap in the Roaring format (empty for none), and then the
// count of the positions above it and each one's distance from the one before
// (from 0 for the first). It decodes into an empty set.
func (s *Set) Code(c *codec.Coder) {
	if c.Decoding() {
		s.decode(c)
		return
	}
	var raw []byte
	if s.bits != nil {
		s.bits.RunOptimize()
		var err error
		if raw, err = s.bits.ToBytes(); err != nil {
			c.Fail()
		}
	}
	codec.Bytes(c, &raw)
	count, last := len(s.tail), message.Position(0)
	codec.Len(c, &count)
	for i := range s.tail {
		step := s.at(i) - last
		codec.Uint(c, &step)
		last += step
	}
}

func (s *Set) decode(c *codec.Coder) {
	var raw []byte
	codec.Bytes(c, &raw)
	if len(raw) > 0 {
		s.bits = decodeBitmap(raw)
		if s.bits == nil {
			c.Fail()
		}
	}
	var count int
	codec.Len(c, &count)
	last, highest := message.Position(0), s.Max()
	for range count {
		var step message.Position
		codec.Uint(c, &step)
		last += step
		if last <= highest {
			c.Fail()
			return
		}
		s.Append(last)
		highest = last
	}
}

func decodeBitmap(raw []byte) *roaring64.Bitmap {
	// The library allocates for as many parts as the first 8 bytes claim.
	if len(raw) < 8 || binary.LittleEndian.Uint64(raw) > uint64(len(raw)) {
		return nil
	}
	bits := roaring64.New()
	if bits.UnmarshalBinary(raw) != nil || bits.Validate() != nil || bits.IsEmpty() {
		return nil
	}
	return bits
}
