package message

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var someEntries = []Entry{
	{Body: []byte(`{}`)},
	{Body: []byte(`{"ask":1}`), ReplyTo: Address{Inbox: 1 << 63, Op: 2}},
	{Body: []byte(strings.Repeat("x", 5000))},
}

func blockOf(entries []Entry) (b Block) {
	for _, e := range entries {
		if e.ReplyTo == (Address{}) {
			b = b.Append(e.Body)
		} else {
			b = b.AppendRequest(e.Body, e.ReplyTo)
		}
	}
	return b
}

func TestBlockLayout(t *testing.T) {
	got := Block(nil).Append([]byte("{}")).AppendRequest([]byte("{}"), Address{1, 2})
	if want := "\x08{}\x09\x01\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00{}"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBlockYieldsOnlyWholeEntries(t *testing.T) {
	whole := blockOf(someEntries)
	for size := range len(whole) + 1 {
		want := someEntries
		for len(blockOf(want)) > size {
			want = want[:len(want)-1]
		}
		got := []Entry{}
		for _, e := range whole[:size].All() {
			got = append(got, e)
		}
		if !cmp.Equal(got, want) {
			t.Fatalf("cut to %d bytes: got %d entries, want %d", size, len(got), len(want))
		}
	}
	for _, bad := range []string{"\x0a{}", "\xfc\xff\xff\xff\xff\xff\xff\xff\xff\x01{}", strings.Repeat("\xff", 11)} {
		if _, rest, ok := Block(bad).Next(); ok || string(rest) != bad {
			t.Errorf("%q was read as an entry", bad)
		}
	}
}

func TestBlockCutBytes(t *testing.T) {
	whole, first := blockOf(someEntries), len(blockOf(someEntries[:1]))
	for size, want := range map[int]int{0: 0, 1: 1, first: 1, first + 1: 2, len(whole): 3, len(whole) + 1: 3} {
		head, tail, count := whole.CutBytes(size)
		if count != want || !bytes.Equal(head, blockOf(someEntries[:want])) || !bytes.Equal(tail, blockOf(someEntries[want:])) {
			t.Errorf("CutBytes(%d) gives %d messages in %d bytes, want %d messages", size, count, len(head), want)
		}
	}
}

func TestBlockCut(t *testing.T) {
	for n := range len(someEntries) + 2 {
		head, tail := blockOf(someEntries).Cut(n)
		at := min(n, len(someEntries))
		if !bytes.Equal(head, blockOf(someEntries[:at])) || !bytes.Equal(tail, blockOf(someEntries[at:])) {
			t.Errorf("Cut(%d) gives %d and %d bytes", n, len(head), len(tail))
		}
	}
}

func FuzzBlock(f *testing.F) {
	f.Add([]byte(Block(nil).Append([]byte(`{}`)).AppendRequest([]byte(`{"a":1}`), Address{1, 2})), uint8(1))
	f.Add([]byte(Block(nil).AppendEntry(Entry{Body: []byte("b"), Envelope: []byte{1}})), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, n uint8) {
		entries := func(b Block) (all []Entry) {
			for _, e := range b.All() {
				all = append(all, e)
			}
			return all
		}
		whole := entries(data)
		head, tail := Block(data).Cut(int(n))
		var rebuilt Block
		for _, e := range whole {
			rebuilt = rebuilt.AppendEntry(e)
		}
		if len(entries(head)) != min(int(n), len(whole)) || !reflect.DeepEqual(append(entries(head), entries(tail)...), whole) ||
			!reflect.DeepEqual(entries(rebuilt), whole) {
			t.Fatalf("%v is cut into %v and %v, and rebuilt as %v", whole, entries(head), entries(tail), entries(rebuilt))
		}
	})
}
