package callsign_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
)

func TestAMessageWhoseReleaseFailedIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	for call, want := range map[*callsign.SubscribeOption][]int{
		new(callsign.Durable("all")):                                       {2, 4},
		new(callsign.BookmarkFile(filepath.Join(t.TempDir(), "bookmark"))): {2, 3, 4},
	} {
		c := connect(t, startRig(t, "").url, callsign.Name("desk"))
		sub := subscribe(t, c, *call)
		publish(t, c, 1, 4)
		for m, err := range sub.Messages(patient(t)) {
			must(t, err)
			if n := numberOf(m.Body); n == 2 {
				wantError(t, m.Release(), callsign.ErrBadRequest)
			} else if n == 4 {
				break
			}
		}
		must(t, sub.Close(patient(t)))
		publish(t, c, 5, 5)
		expect(t, subscribe(t, c, *call), append(want, 5)...)
	}
}

func TestAReleaseThatCannotWorkSaysSo(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	member := joinJobs(t, r.url, callsign.Acks(callsign.AckNone))
	publish(t, connect(t, r.url), 1, 1)
	wantError(t, take(t, member, 1)[0].Release(), callsign.ErrBadRequest)
}

func TestAWorkerNamesTheDelayOfAMessageThatItGivesBack(t *testing.T) {
	t.Parallel()
	r := startRig(t, "channels: {channel: {templates: {shared: {retry: {first: 1h, max: 1h}}}}}")
	member := joinJobs(t, r.url, manual, callsign.Window(10))
	publish(t, connect(t, r.url), 1, 4)
	jobs := take(t, member, 4)
	for _, delay := range []time.Duration{-1, 366 * 24 * time.Hour} {
		wantError(t, jobs[0].ReleaseAfter(delay), callsign.ErrLimit)
	}
	const delay = 150 * time.Millisecond
	released := time.Now()
	must(t, jobs[0].Release())
	must(t, jobs[1].ReleaseAfter(365*24*time.Hour))
	must(t, jobs[2].ReleaseAfter(0))
	expect(t, member, 3)
	must(t, jobs[3].ReleaseAfter(delay))
	expect(t, member, 4)
	if waited := time.Since(released); waited < delay/2 {
		t.Fatalf("the message came again after %v", waited)
	}
	wantSilence(t, member)
}
