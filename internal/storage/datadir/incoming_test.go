package datadir

import (
	"bytes"
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/testing/disktest"
)

// fetchSome goes on with a copy of channel "a" until some bytes of its log have come.
// It returns how many it was sent.
func fetchSome(t *testing.T, source *Dir, in *Incoming, most int64) (sent int, err error) {
	s, err := source.SnapshotClosed("a")
	must(t, err)
	defer s.Close()
	state := s.DetachState()
	defer state.Close()
	if !in.AwaitsState() {
		var log bytes.Buffer
		must(t, s.SendLog(&log, in.Has()))
		sent = log.Len()
		if err := in.Accept("source", Offer{ID: 1, Log: s.LogFiles()}); err != nil {
			return sent, err
		}
		if err := in.ReceiveLog(io.LimitReader(&log, most)); err != nil {
			return sent, err
		}
	}
	return sent, in.ReceiveState(func() (StatePiece, error) {
		from, _ := in.StateFrom()
		return state.PieceFrom(from)
	})
}

func fetch(t *testing.T, source, d *Dir, old Fate) error {
	in := d.Incoming("a")
	if _, err := fetchSome(t, source, in, 1<<30); err != nil {
		return err
	}
	return in.Install(old)
}

func TestACopyGoesOnFromTheByteAtWhichItWasCut(t *testing.T) {
	source, fs := open(t, folderWith(t, map[string]int{"a": 9}).InMemory(t)), vfs.NewMem()
	d := open(t, fs)
	in := d.Incoming("a")
	const step = 37
	left, err := fetchSome(t, source, in, step)
	for err != nil {
		if in.Install(Deleted) == nil {
			t.Fatal("a part of a copy was installed")
		}
		before := left
		if left, err = fetchSome(t, source, in, step); left != before-step {
			t.Fatalf("%d bytes were left after %d of %d had come", left, step, before)
		}
	}
	must(t, in.Install(Deleted))
	must(t, d.Close())
	if got := survey(t, fs); got != "a: 9" {
		t.Errorf("the copy has %q", got)
	}
}

func TestACopyGoesOnAfterAPowerCutAtAnyMoment(t *testing.T) {
	source := open(t, folderWith(t, map[string]int{"a": 9}).InMemory(t))
	var crashes []*vfs.MemFS
	d := open(t, disktest.LosingPower(vfs.NewCrashableMem(), 0, func(left *vfs.MemFS) { crashes = append(crashes, left) }))
	whole, err := fetchSome(t, source, d.Incoming("a"), 1<<30)
	must(t, err)

	// Meanwhile the source has other files of the same names.
	other, resumed := open(t, folderWith(t, map[string]int{"a": 8}).InMemory(t)), 0
	for i, fs := range crashes {
		d, from, want := open(t, fs), source, "a: 9"
		in := d.Incoming("a")
		if i%2 == 1 {
			from, want = other, "a: 8"
			in.ForgetState()
		}
		sent, err := fetchSome(t, from, in, 1<<30)
		must(t, err)
		if from == source && sent < whole {
			resumed++
		}
		must(t, in.Install(Deleted))
		must(t, d.Close())
		if got := survey(t, fs); got != want {
			t.Fatalf("after cut %d the copy has %q, want %q", i, got, want)
		}
	}
	if resumed == 0 {
		t.Error("every copy started over")
	}
}
