package callsign_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/transport/wire"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// quickCount is enough publishes for a client to be lent the reading. A lease may have just ended
// by chance, so the tests try several times.
const quickCount, quickTries = 30, 5

// afterQuickPublishes returns a client whose server has answered it quickly, and then runs script.
func afterQuickPublishes(t *testing.T, script func(*wsconn.Conn)) *callsign.Client {
	t.Helper()
	var logons atomic.Int32
	c := connect(t, mockURL(t, func(conn *wsconn.Conn) {
		if logons.Add(1) > 1 {
			t.Error("the client has reconnected")
			return
		}
		send(conn, &wire.Welcome{Name: "a", Epoch: 1})
		for seq := range uint64(quickCount) {
			_, _, _ = conn.Read()
			send(conn, &wire.Published{First: seq + 1, Count: 1})
		}
		script(conn)
	}))
	for n := range quickCount {
		must(t, c.Publish(context.Background(), numbered(n)))
	}
	return c
}

var takenOver = &wire.Closed{Err: fault.New(fault.TakenOver, "by another")}

func TestAQuickPublisherThatPausesHearsThatItIsTakenOver(t *testing.T) {
	t.Parallel()
	for range quickTries {
		c := afterQuickPublishes(t, func(conn *wsconn.Conn) { send(conn, takenOver) })
		receive(t, c.Done())
		wantError(t, c.Err(), callsign.ErrTakenOver)
	}
}

func TestAQuickPublisherHearsThatItIsTakenOverInPlaceOfAnAnswer(t *testing.T) {
	t.Parallel()
	for range quickTries {
		c := afterQuickPublishes(t, func(conn *wsconn.Conn) {
			_, _, _ = conn.Read()
			send(conn, takenOver)
		})
		wantError(t, c.Publish(patient(t), numbered(0)), callsign.ErrUnknownOutcome, callsign.ErrTakenOver)
	}
}

func TestAQuickPublishersCallCanBeCancelledAndItsLateAnswerCounts(t *testing.T) {
	t.Parallel()
	for range quickTries {
		ctx, cancel := context.WithCancel(t.Context())
		gaveUp := make(chan struct{})
		c := afterQuickPublishes(t, func(conn *wsconn.Conn) {
			_, _, _ = conn.Read()
			cancel()
			<-gaveUp
			send(conn, &wire.Published{First: quickCount + 1, Count: 1})
			_, _, _ = conn.Read()
			send(conn, takenOver)
		})
		err := receive(t, meanwhile(func() error { return c.Publish(ctx, numbered(0)) }))
		wantError(t, err, callsign.ErrUnknownOutcome, context.Canceled)
		close(gaveUp)
		must(t, c.Flush(patient(t)))
	}
}

func TestQuickCallsMixWithAllOtherWorkAndWithCuts(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	p := startProxy(t, r)
	reader := subscribe(t, connect(t, r.url), callsign.Durable("all"))
	c, n := connect(t, p.url, callsign.Name("desk")), 0
	for round := range 12 {
		var cut <-chan error
		for i := range quickCount {
			if i == quickCount/2 && round%3 == 0 {
				cut = meanwhile(func() error { p.cut(); return nil })
			}
			n++
			must(t, c.Publish(patient(t), numbered(n)))
		}
		switch round % 3 {
		case 0:
			must(t, receive(t, cut))
		case 1:
			publish(t, c, n+1, n+5)
			n += 5
		default:
			must(t, subscribe(t, c, callsign.Durable("own")).Close(patient(t)))
		}
	}
	for i, m := range take(t, reader, n) {
		wantEqual(t, "number", numberOf(m.Body), i+1)
	}
}
