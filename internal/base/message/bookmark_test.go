package message

import (
	"errors"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/fault"
)

func TestBookmark(t *testing.T) {
	want := Bookmark{Epoch: 0xabc, Position: 1042}
	if want.String() != "0000000000000abc-1042" || (Bookmark{}).String() != "" {
		t.Errorf("tokens are %q and %q", want, Bookmark{})
	}
	for _, token := range []string{want.String(), " 0000000000000ABC-1042\r\n"} {
		if got, err := ParseBookmark(token); got != want || err != nil {
			t.Errorf("ParseBookmark(%q) = %v, %v", token, got, err)
		}
	}
	for _, token := range []string{
		"", "abc-1", "0000000000000abc", "0000000000000abc--1", "0000000000000000-1",
		"000000000000000g-1", "0000000000000abc-4611686018427387904", "2027-01-02",
	} {
		if _, err := ParseBookmark(token); !errors.Is(err, fault.BadBookmark) {
			t.Errorf("ParseBookmark(%q): %v", token, err)
		}
	}
}

func FuzzParseBookmark(f *testing.F) {
	f.Add("5f3a9c0e12b47d68-1042")
	f.Add("ffffffffffffffff-0\n")
	f.Fuzz(func(t *testing.T, token string) {
		b, err := ParseBookmark(token)
		if err != nil {
			if !errors.Is(err, fault.BadBookmark) {
				t.Fatalf("unexpected kind of error: %v", err)
			}
			return
		}
		if again, err := ParseBookmark(b.String()); again != b || err != nil {
			t.Fatalf("%v reads back as %v, %v", b, again, err)
		}
	})
}
