package callsign_test

import (
	"testing"

	"github.com/callsign-mq/callsign"
)

func TestADurableKeepsItsPlaceThroughRestarts(t *testing.T) {
	r := startRig(t, "")
	reader := connect(t, r.url, callsign.Name("reader"))
	sub := subscribe(t, reader, callsign.Durable("all"))
	writer := connect(t, r.url, callsign.Name("writer"))
	must(t, writer.Publish(patient(t), numbered(1)))
	publish(t, writer, 2, 50_000)
	expect(t, sub, span(1, 20_000)...)
	must(t, reader.Close(patient(t)))

	r.restart()
	publish(t, writer, 50_001, 50_010)
	sub = subscribe(t, connect(t, r.url, callsign.Name("reader")), callsign.Durable("all"))
	expect(t, sub, span(20_001, 30_000)...)
	r.restart()
	expect(t, sub, span(30_001, 50_010)...)
	wantEqual(t, "stats", writer.Stats(), callsign.Stats{Stored: 50_010, LastSeq: 50_010})
}

func TestANewProcessTakesTheNameOver(t *testing.T) {
	r := startRig(t, "")
	old := connect(t, r.url, callsign.Name("desk"))
	sub := subscribe(t, old, callsign.Durable("all"))
	publish(t, old, 1, 3)
	expect(t, sub, 1, 2, 3)
	must(t, sub.Sync(patient(t)))

	fresh := connect(t, r.url, callsign.Name("desk"))
	wantError(t, awaitStop(t, old), callsign.ErrTakenOver)
	wantError(t, nextError(t, sub), callsign.ErrTakenOver)
	wantError(t, old.Publish(patient(t), numbered(9)), callsign.ErrTakenOver)

	wantEqual(t, "next number", fresh.NextSeq(), 4)
	publish(t, fresh, 4, 5)
	expect(t, subscribe(t, fresh, callsign.Durable("all")), 4, 5)
}
