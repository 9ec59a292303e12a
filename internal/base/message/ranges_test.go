package message

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/codec"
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
		if random.IntN(4) == 0 { // many short ranges
			return mask(random.Uint64()) << (1 + random.IntN(32))
		}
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
			rs, removed = rs.Remove(other.ranges())
			if !slices.Equal(removed, (model & other).ranges()) {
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
		decoded.Code(decoder)
		if decoder.Err() != nil || !slices.Equal(decoded, rs) {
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
		rs.Code(c)
		if c.Err() == nil {
			t.Errorf("%s: decoded as %v", name, rs)
		}
	}
}

func FuzzRanges(f *testing.F) {
	f.Add(uint64(0x5555555555555555), uint64(0x3333333333333333), []byte("\x02\x01\x01\x01\x01"))
	f.Fuzz(func(t *testing.T, x, y uint64, data []byte) {
		a, b := mask(x)&^1, mask(y)&^1
		left, removed := a.ranges().Remove(b.ranges())
		if union := a.ranges().Union(b.ranges()); !slices.Equal(union, (a|b).ranges()) ||
			!slices.Equal(left, (a&^b).ranges()) || !slices.Equal(removed, (a&b).ranges()) {
			t.Fatalf("%v and %v: union %v, left %v, removed %v", a.ranges(), b.ranges(), union, left, removed)
		}
		var decoded Ranges
		c := codec.Decoder(data)
		decoded.Code(c)
		if c.Err() == nil && (decoded.Len() < len(decoded) || decoded.Contains(0) || !slices.Equal(Ranges(nil).Union(decoded), decoded)) {
			t.Fatalf("decoded %v, which is not in order or cannot be counted", decoded)
		}
	})
}
