package message

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSetOperationsAgreeWithLists(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() (list []Position) {
		for range random.IntN(30) {
			list = append(list, Position(1+random.IntN(40)))
		}
		return list
	}
	for range 500 {
		a, b := RangesOf(draw()), RangesOf(draw())
		expect := func(what string, got Ranges, most int, wanted func(Position) bool) {
			t.Helper()
			want := slices.DeleteFunc(slices.Collect(a.All()), func(p Position) bool { return !wanted(p) })
			if !slices.Equal(got, RangesOf(want[:min(most, len(want))])) {
				t.Fatalf("%s of %v and %v is %v", what, a, b, got)
			}
		}
		expect("Within", a.Within(b...), 40, b.Contains)
		expect("Without", a.Without(b), 40, func(p Position) bool { return !b.Contains(p) })
		expect("FirstWithin", a.FirstWithin(5, Range{10, 30}), 5, func(p Position) bool { return 10 <= p && p < 30 })
		if got := JoinRanges(slices.Concat(a, b)); !slices.Equal(got, slices.Clone(a).Union(b)) {
			t.Fatalf("%v and %v are joined to %v", a, b, got)
		}
	}
}

func TestCutEqualGivesTheSizeOfEachMessage(t *testing.T) {
	var b Block
	var want, got []int
	for i, size := range []int{0, 0, 31, 31, 32, 64, 64, 64, 64, 96, 4095, 4095, 4096, 4096, 8192, 40, 40, 40, 72, 72, 2} {
		e := Entry{Body: bytes.Repeat([]byte{0x80}, size)}
		e.Envelope = make([]byte, map[int]int{7: 1, 15: 1, 16: 1, 17: 2, 18: 2, 19: 200}[i])
		b, want = b.AppendEntry(e), append(want, size+len(e.Envelope))
	}
	for size, n, rest := b.Append([]byte("cut short"))[:len(b)+3].CutEqual(); n > 0; size, n, rest = rest.CutEqual() {
		got = append(got, slices.Repeat([]int{size}, n)...)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
