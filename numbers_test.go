package callsign_test

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

// restoredCopy backs the server up, and returns a data folder restored from that.
func (r *rig) restoredCopy() string {
	dir := r.t.TempDir()
	testkit.Value(datadir.Restore(vfs.Default, dir, bytes.NewReader(r.get("/backup"))))
	return dir
}

// loseSixToTen leaves the server stopped, with data that ends at message 5.
func loseSixToTen(t *testing.T, opts ...callsign.Option) (*rig, *callsign.Client) {
	r := startRig(t, "")
	c := connect(t, r.url, append(opts, callsign.Name("desk"))...)
	publish(t, c, 1, 5)
	restored := r.restoredCopy()
	publish(t, c, 6, 10)
	r.stop()
	r.options.Data = restored
	return r, c
}

func publishNew(t *testing.T, c *callsign.Client, first, last int) {
	t.Helper()
	for n := first; n <= last; n++ {
		duplicate, err := c.PublishSeq(patient(t), uint64(n), numbered(n))
		must(t, err)
		wantEqual(t, "duplicate", duplicate, false)
	}
}

func TestAPublisherIsToldWhatARestoreTook(t *testing.T) {
	t.Parallel()
	log, logged := captureLog()
	watch, changes := watchConnection()
	r, c := loseSixToTen(t, log, watch)
	r.start()
	awaitReturn(t, changes)
	wantEqual(t, "next number", c.NextSeq(), 6)
	wantEqual(t, "stats", c.Stats(), callsign.Stats{Stored: 5, LastSeq: 5})
	wantText(t, receive(t, logged), "first=6 last=10")

	err := c.Publish(patient(t), numbered(11))
	wantEqual(t, "loss", *wantType[*callsign.LostError](t, err), callsign.LostError{First: 6, Last: 10})
	publishNew(t, c, 6, 11)
	must(t, c.Close(patient(t)))
	wantNumbers(t, stored(t, r.url), span(1, 11))
}

func TestWaitingMessagesDoNotGetAheadOfLostOnes(t *testing.T) {
	t.Parallel()
	r, c := loseSixToTen(t)
	handOver(t, c, 11, 12)
	waiting := meanwhile(func() error { return c.Publish(patient(t), numbered(13)) })
	testproc.Eventually(t, "the message to be taken", func() bool { return c.Stats().Waiting == 3 })
	r.start()

	wantEqual(t, "refused number", wantType[*callsign.RefusedError](t, receive(t, waiting)).Seq, 13)
	err := c.Flush(patient(t))
	wantEqual(t, "loss", *wantType[*callsign.LostError](t, err), callsign.LostError{First: 6, Last: 10})
	wantNumbers(t, seqsOf(wantType[*callsign.RefusedError](t, err).Unstored), span(11, 12))
	publishNew(t, c, 6, 13)
	wantNumbers(t, stored(t, r.url), span(1, 13))
}

func TestANumberThatWasPassedOverIsAnErrorAndNoDuplicate(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	c := connect(t, r.url)
	publishNew(t, c, 1, 1)
	_, err := c.PublishSeq(patient(t), 2, []byte("oops"))
	wantError(t, err, callsign.ErrBadMessage)
	publishNew(t, c, 4, 4)
	for _, seq := range []uint64{2, 3} {
		_, err = c.PublishSeq(patient(t), seq, numbered(9))
		wantError(t, err, callsign.ErrBadRequest)
		wantError(t, c.PublishAsyncSeq(patient(t), seq, numbered(9)), callsign.ErrBadRequest)
	}
	wantEqual(t, "duplicate", testkit.Value(c.PublishSeq(patient(t), 1, numbered(1))), true)
}

func TestNumbersFromOneCounterAreEachStoredOrRefused(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	c, ctx := connect(t, r.url), patient(t)
	var counter atomic.Uint64
	var workers sync.WaitGroup
	accepted := make([][]int, 8)
	for i := range accepted {
		workers.Go(func() {
			for n := counter.Add(1); n <= 2000; n = counter.Add(1) {
				if _, err := c.PublishSeq(ctx, n, numbered(int(n))); err == nil {
					accepted[i] = append(accepted[i], int(n))
				} else if !errors.Is(err, callsign.ErrBadRequest) {
					t.Error(err)
				}
			}
		})
	}
	workers.Wait()
	wantNumbers(t, stored(t, r.url), slices.Sorted(slices.Values(slices.Concat(accepted...))))
}
