package message

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/callsign-mq/callsign/internal/codec"
)

// A mask models a set of the positions from 1 to 63.
type mask uint64

func (m mask) ranges() (rs Ranges) {
	for p := Position(1); p < 64; p++ {
		switch {
		case m>>p&1 == 0:
		case m>>(p-1)&1 == 0:
			rs = append(rs, Range{p, p + 1})
		default:
			rs[len(rs)-1].To++
		}
	}
	return rs
}

func TestRangesAgreeWithBits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() (m mask) {
		for range random.IntN(5) {
			m |= (1<<random.IntN(10) - 1) << (1 + random.IntN(63))
		}
		return m
	}
	var rs Ranges
	var model mask
	for step := range 20_000 {
		other, p := draw(), Position(1+random.IntN(63))
		switch random.IntN(4) {
		case 0:
			rs, model = rs.AddOne(p), model|1<<p
		case 1:
			rs, model = rs.Union(other.ranges()), model|other
		default:
			var removed Ranges
			if rs, removed = rs.Remove(other.ranges()); !slices.Equal(removed, (model & other).ranges()) {
				t.Fatalf("step %d: %v less %v removed %v", step, model.ranges(), other.ranges(), removed)
			}
			model &^= other
		}
		p = Position(random.IntN(65))
		if !slices.Equal(rs, model.ranges()) || rs.Len() != bits.OnesCount64(uint64(model)) || rs.Contains(p) != (model>>p&1 == 1) {
			t.Fatalf("step %d: got %v, want %v", step, rs, model.ranges())
		}
		encoder := codec.Encoder(nil)
		rs.Code(encoder)
		var decoded Ranges
		decoder := codec.Decoder(encoder.Buffer())
		if decoded.Code(decoder); decoder.Err() != nil || !slices.Equal(decoded, rs) {
			t.Fatalf("step %d: %v decodes as %v, %v", step, rs, decoded, decoder.Err())
		}
	}
}

func TestDecodingRangesChecksTheirOrder(t *testing.T) {
	for name, data := range map[string]string{
		"position zero": "\x01\x00\x01",
		"empty range":   "\x01\x01\x00",
		"touching":      "\x02\x01\x01\x00\x01",
		"wrapping":      "\x01\x02\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
		"cut short":     "\x02\x01\x01",
	} {
		var rs Ranges
		c := codec.Decoder([]byte(data))
		if rs.Code(c); c.Err() == nil {
			t.Errorf("%s: decoded as %v", name, rs)
		}
	}
}
