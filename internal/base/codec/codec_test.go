package codec

import (
	"errors"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type sample struct {
	Small uint8
	Big   int64
	Flag  bool
	Data  []byte
	Names []string
}

func (s *sample) code(c *Coder) {
	Uint(c, &s.Small)
	Uint(c, &s.Big)
	Bool(c, &s.Flag)
	Bytes(c, &s.Data)
	List(c, &s.Names, func(name *string) { String(c, name) })
}

const encoded = "\xff\x01" + "\xff\xff\xff\xff\xff\xff\xff\xff\x7f" + "\x01" + "\x02\x00\x01" + "\x02\x02é\x00"

var decoded = sample{255, math.MaxInt64, true, []byte{0, 1}, []string{"é", ""}}

func TestEncode(t *testing.T) {
	c := Encoder([]byte("head"))
	decoded.code(c)
	if string(c.Buffer()) != "head"+encoded || c.Err() != nil {
		t.Errorf("got %q, %v", c.Buffer(), c.Err())
	}
}

func TestDecode(t *testing.T) {
	got := sample{Names: []string{"stale"}}
	c := Decoder([]byte(encoded + "tail"))
	got.code(c)
	if !cmp.Equal(got, decoded) || string(c.Buffer()) != "tail" || c.Err() != nil {
		t.Errorf("got %+v with %q left, %v", got, c.Buffer(), c.Err())
	}
	if cap(got.Data) != len(got.Data) {
		t.Error("appending to decoded bytes would overwrite the input")
	}
}

func TestDecodeRefuses(t *testing.T) {
	inputs := []string{
		"\x80\x02\x00\x00\x00\x00",                                 // 256 in a uint8
		"\x00\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01\x00\x00\x00", // 2^63 in an int64
		"\x00\x00\x02\x00\x00",                                     // 2 in a bool
		"\x00\x00\x00\x00\xff\xff\xff\xff\xff\x7f",                 // more items than bytes
	}
	for size := range len(encoded) {
		inputs = append(inputs, encoded[:size])
	}
	for _, input := range inputs {
		var got sample
		c := Decoder([]byte(input))
		got.code(c)
		if !errors.Is(c.Err(), ErrMalformed) {
			t.Errorf("%q decoded as %+v", input, got)
		}
	}
}

func TestFailureLeavesLaterTargetsAlone(t *testing.T) {
	got := sample{Big: 7, Flag: true, Data: []byte("kept")}
	got.code(Decoder([]byte("\x80\x02\x01\x00\x00")))
	if got.Big != 7 || !got.Flag || string(got.Data) != "kept" {
		t.Errorf("got %+v", got)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(encoded))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second sample
		in := Decoder(data)
		first.code(in)
		if in.Err() != nil {
			return
		}
		out := Encoder(nil)
		first.code(out)
		again := Decoder(out.Buffer())
		second.code(again)
		if again.Err() != nil || len(again.Buffer()) > 0 || !cmp.Equal(first, second) {
			t.Fatalf("%+v reads back as %+v, %v", first, second, again.Err())
		}
	})
}
