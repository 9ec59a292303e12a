package callsign_test

import (
	"path/filepath"
	"testing"

	"github.com/callsign-mq/callsign"
)

func newOutboxFile(t *testing.T) callsign.Option {
	return callsign.OutboxFile(filepath.Join(t.TempDir(), "outbox"))
}

func wantSixToTenLost(t *testing.T, err error) {
	t.Helper()
	wantEqual(t, "loss", *wantType[*callsign.LostError](t, err), callsign.LostError{First: 6, Last: 10})
}

func TestARestartedPublisherGetsItsWaitingMessagesBackAfterARestore(t *testing.T) {
	t.Parallel()
	file := newOutboxFile(t)
	r, c := loseSixToTen(t, file)
	handOver(t, c, 11, 12)
	wantError(t, c.Close(brief(t)), callsign.ErrUnknownOutcome)
	r.start()

	c = connect(t, r.url, callsign.Name("desk"), file)
	wantEqual(t, "next number", c.NextSeq(), 6)
	err := c.Flush(patient(t))
	wantSixToTenLost(t, err)
	wantNumbers(t, seqsOf(wantType[*callsign.RefusedError](t, err).Unstored), span(11, 12))
	publishNew(t, c, 6, 12)
	wantNumbers(t, stored(t, r.url), span(1, 12))
}

func TestALossIsKeptInTheOutboxFileUntilACallHasReportedIt(t *testing.T) {
	t.Parallel()
	file, desk := newOutboxFile(t), callsign.Name("desk")
	r, c := loseSixToTen(t, file)
	must(t, c.Close(patient(t)))
	r.start()

	untold := connect(t, r.url, desk, file)
	connect(t, r.url, desk)
	wantError(t, awaitStop(t, untold), callsign.ErrTakenOver)

	wantSixToTenLost(t, connect(t, r.url, desk, file).Close(patient(t)))
	publishNew(t, connect(t, r.url, desk, file), 6, 6)
}

func TestAnOutboxFileReportsNoLossWhereNothingWasLost(t *testing.T) {
	t.Parallel()
	r, file := startRig(t, ""), newOutboxFile(t)
	// A channel without persistence promises nothing, and another channel has its own numbers.
	for _, channel := range []string{"live", "live", "channel", "channel", "live"} {
		c := connect(t, r.URL(channel), callsign.Name("desk"), file)
		publish(t, c, 1, 3)
		must(t, c.Close(patient(t)))
		r.restart()
	}
}
