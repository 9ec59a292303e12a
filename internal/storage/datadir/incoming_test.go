package datadir

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/storage/state"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
)

// fetchSome goes on with a copy of channel "a" until some bytes of its log have come.
// It returns how many it was sent.
func fetchSome(t *testing.T, source *Dir, in *Incoming, most int64) (sent int, err error) {
	s, err := source.SnapshotClosed("a")
	must(t, err)
	defer s.Close()
	held := s.DetachState()
	defer held.Close()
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
		return held.PieceFrom(from)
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

func TestACheckpointGoesOnFromItsLastPieceAfterARestart(t *testing.T) {
	source, fs := open(t, folderWith(t, map[string]int{"a": 9}).InMemory(t)), vfs.NewMem()
	_, stateDir := source.Channel("a")
	store, err := state.Open(source.fs, stateDir, nil)
	must(t, err)
	const values = 9
	key, value := func(i int) []byte { return fmt.Appendf(nil, "m\x00\x01m\x00%d", i) }, make([]byte, 1<<20)
	must(t, store.Save(store.Index(), func(w *state.Writer) {
		for i := range values {
			w.Set(key(i), value)
		}
	}))
	must(t, store.Close())
	s, err := source.SnapshotClosed("a")
	must(t, err)
	defer s.Close()
	held := s.DetachState()
	defer held.Close()
	var log bytes.Buffer
	d := open(t, fs)
	in := d.Incoming("a")
	must(t, errors.Join(s.SendLog(&log, nil), in.Accept("source", Offer{ID: 1, Log: s.LogFiles()}), in.ReceiveLog(&log)))

	attempts := 0
	for done := false; !done; _, done = in.StateFrom() {
		must(t, d.Close())
		d, attempts = open(t, fs), attempts+1
		if in = d.Incoming("a"); !in.AwaitsState() || attempts > values {
			t.Fatalf("attempt %d starts over", attempts)
		}
		from, _ := in.StateFrom()
		var cut error
		_ = in.ReceiveState(func() (piece StatePiece, err error) { // all but the last are cut
			piece, err = held.PieceFrom(from)
			err, cut = cmp.Or(err, cut), io.ErrUnexpectedEOF
			return piece, err
		})
	}
	must(t, in.Install(Deleted))
	store, err = state.OpenReadOnly(fs, stateDir)
	must(t, err)
	defer store.Close()
	for i := range values {
		if got, _, err := store.Get(key(i)); err != nil || len(got) != len(value) || attempts < 2 {
			t.Fatalf("after %d attempts value %d has %d bytes: %v", attempts, i, len(got), err)
		}
	}
}
