package bookmarkfile

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/client/mapfile"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

var older, newer = message.Bookmark{Epoch: 7, Position: 41}, message.Bookmark{Epoch: 7, Position: 300}

// saved returns a file's content after each of two saves.
func saved(t testing.TB) (before, after []byte) {
	path := filepath.Join(t.TempDir(), "bookmark")
	f, err := Open(path, "desk")
	if err != nil {
		t.Fatal(err)
	}
	f.Save(older)
	before, err1 := os.ReadFile(path)
	f.Save(newer)
	after, err2 := os.ReadFile(path)
	if err := errors.Join(err1, err2, f.Close()); err != nil {
		t.Fatal(err)
	}
	return before, after
}

func read(content []byte) (message.Bookmark, error) {
	var f File
	err := f.decode(content, "desk")
	return f.Bookmark(), err
}

func TestATornSaveLeavesTheBookmarkBefore(t *testing.T) {
	before, after := saved(t)
	for cut := range len(after) + 1 {
		for _, torn := range [][]byte{
			append(bytes.Clone(after[:cut]), before[cut:]...), append(bytes.Clone(before[:cut]), after[cut:]...),
		} {
			want := older
			if bytes.Equal(torn, after) {
				want = newer
			}
			if got, err := read(torn); err != nil || got != want {
				t.Errorf("torn at %d: got %v, %v; want %v", cut, got, err, want)
			}
		}
	}
}

func TestAFileWithNoSoundBookmarkIsAnError(t *testing.T) {
	_, content := saved(t)
	content[len(content)-1]++
	content[len(content)-1-slotBytes]++
	if got, err := read(content); !errors.Is(err, fault.Damaged) {
		t.Fatalf("got %v, %v", got, err)
	}
}

func TestALinkLeadsToTheSameLock(t *testing.T) {
	path, link := filepath.Join(t.TempDir(), "bookmark"), filepath.Join(t.TempDir(), "link")
	f, err := Open(path, "desk")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if err := os.Symlink(path, link); err != nil {
		t.Skip(err)
	}
	if _, err := Open(link, "desk"); !errors.Is(err, mapfile.ErrLocked) {
		t.Fatalf("got the error %v", err)
	}
}

func FuzzFile(f *testing.F) {
	before, after := saved(f)
	f.Add(before)
	f.Add(after)
	f.Fuzz(func(t *testing.T, content []byte) {
		got, err := read(content)
		if err == nil && got != older && got != newer && got != (message.Bookmark{}) {
			t.Fatalf("got %v, which was never saved", got)
		}
	})
}

func TestAFileOfTheFirstReleaseKeepsItsPlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bookmark")
	testkit.Must(t, os.WriteFile(path, testkit.Value(os.ReadFile("testdata/format-1")), 0o600))
	for _, want := range []message.Bookmark{older, newer} {
		f := testkit.Value(Open(path, "desk"))
		if f.Bookmark() != want {
			t.Fatalf("got %v, want %v", f.Bookmark(), want)
		}
		f.Save(newer)
		testkit.Must(t, f.Close())
	}
}
