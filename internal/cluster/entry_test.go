package cluster

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

func entriesOf(term channel.Term, records []byte) (entries [][]byte) {
	for entry := range new(splitter).entries(term, chainedBatch{term, message.Batch{Index: 7, Records: records}}) {
		entries = append(entries, slices.Clone(entry))
	}
	return entries
}

func join(t *testing.T, entries ...[]byte) (records [][]byte) {
	var j joiner
	for i, entry := range entries {
		e, err := j.add(uint64(i+1), entry)
		testkit.Must(t, err)
		if e == nil {
			continue
		}
		// A copy that could not store a batch is shown its last entry again.
		again, err := j.add(uint64(i+1), entry)
		if err != nil || again == nil || !bytes.Equal(again.batch.Records, e.batch.Records) {
			t.Fatalf("entry %d did not give its batch a second time: %v", i+1, err)
		}
		records = append(records, slices.Clone(e.batch.Records))
	}
	return records
}

func TestBatchLargerThanAnyEntryIsReplicated(t *testing.T) {
	records := bytes.Repeat([]byte("0123456"), maxEntryBytes/6)
	entries := entriesOf(1, records)
	if slices.ContainsFunc(entries, func(entry []byte) bool { return len(entry) > maxEntryBytes/4 }) {
		t.Error("an entry is too large")
	}
	if got := join(t, entries...); len(got) != 1 || !bytes.Equal(got[0], records) {
		t.Errorf("the entries gave %d batches, or the wrong one", len(got))
	}
}

func TestEntriesAreCompressedOnlyIfThatSavesRoom(t *testing.T) {
	noise := make([]byte, 3*pieceBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it cannot fail
	check := func(records []byte, most int) {
		entries := entriesOf(1, records)
		if got := join(t, entries...); len(slices.Concat(entries...)) > most || len(got) != 1 || !bytes.Equal(got[0], records) {
			t.Errorf("%d bytes took %d, want at most %d, or came back changed", len(records), len(slices.Concat(entries...)), most)
		}
	}
	for _, size := range []int{leastCompressedBytes, len(noise)} {
		check(noise[:size], size+200)
		check(bytes.Repeat([]byte("text"), size/4), size/10)
	}
}

func TestBrokenRunOfPiecesIsSkipped(t *testing.T) {
	large := make([]byte, pieceBytes+1)
	ours, theirs, small := entriesOf(1, large), entriesOf(2, large), entriesOf(2, []byte("small"))
	got := join(t, ours[1], ours[0], theirs[1], ours[1], ours[0], small[0], ours[1], ours[0], theirs[0], theirs[1])
	if len(got) != 2 || string(got[0]) != "small" || len(got[1]) != len(large) {
		t.Errorf("got %d batches, want the small one and the last", len(got))
	}
}

func TestEntriesOfOtherReleases(t *testing.T) {
	e, err := new(joiner).add(1, []byte("\x01\x05\x07\x09\x00\x0b\x00\x02ab"))
	if err != nil || e.after != 5 || e.batch.Index != 7 || e.batch.First != 9 || e.batch.Time != 11 || string(e.batch.Records) != "ab" {
		t.Errorf("an entry of format 1 gave %+v, %v", e, err)
	}
	if _, err := new(joiner).add(1, []byte{compressedEntry + 1}); !errors.Is(err, fault.Unsupported) || errors.Is(err, fault.Damaged) {
		t.Errorf("an entry of a newer release gave %v", err)
	}
}

func TestEntryCarriesSenders(t *testing.T) {
	sent := message.Batch{Index: 7, Chunk: message.Chunk{First: 40, Count: 3}}
	sent.Senders = message.Senders{First: 40}.Append(3, message.Sender{Name: "desk", User: "mia"})
	for entry := range new(splitter).entries(1, chainedBatch{1, sent}) {
		e, err := new(joiner).add(1, entry)
		testkit.Must(t, err)
		if got := e.batch.Senders; got.First != 40 || !bytes.Equal(got.Runs, sent.Senders.Runs) {
			t.Errorf("the senders became %+v, from %+v", got, sent.Senders)
		}
	}
}
