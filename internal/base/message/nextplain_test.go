package message

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func TestNextPlainAgreesWithNextOrDeclines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		head := rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "head")
		b := Block(append(head, make([]byte, rapid.IntRange(0, 5000).Draw(t, "rest"))...))
		body, rest, ok := b.NextPlain()
		e, wantRest, whole := b.Next()
		if ok && (!whole || e.Envelope != nil || !bytes.Equal(body, e.Body) || len(rest) != len(wantRest)) {
			t.Fatalf("got %d bytes and %d more, want %d and %d", len(body), len(rest), len(e.Body), len(wantRest))
		}
	})
	for size := 1; size < 4096; size++ {
		if body, rest, ok := (Block{}).Append(make([]byte, size)).NextPlain(); !ok || len(body) != size || len(rest) > 0 {
			t.Fatalf("a body of %d bytes was declined or misread", size)
		}
	}
}
