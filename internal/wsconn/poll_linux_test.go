package wsconn

import (
	"testing"
	"time"
)

func TestAReaderPollsOnlyInAQuickExchangeOfItsOwn(t *testing.T) {
	const long = int64(time.Hour)
	for name, c := range map[string]struct {
		poller  poller
		bytes   int
		between func()
		want    bool
	}{
		"quick turns":        {poller{limit: long}, 100, func() {}, true},
		"never asked to":     {poller{}, 100, func() {}, false},
		"nothing is due":     {poller{limit: long, expected: func() bool { return false }}, 100, func() {}, false},
		"bulk":               {poller{limit: long}, maxTurnBytes + 1, func() {}, false},
		"a slow peer":        {poller{limit: 1000}, 100, func() { time.Sleep(time.Millisecond) }, false},
		"another connection": {poller{limit: long}, 100, func() { new(poller).end(1) }, false},
	} {
		p := c.poller
		for range 2 * minTurns {
			p.begin()
			c.between()
			p.end(c.bytes)
		}
		if p.begin(); p.again() != c.want {
			t.Errorf("%s: polling is %v", name, !c.want)
		}
		if p.since -= 2 * long; p.again() {
			t.Errorf("%s: it polls past its limit", name)
		}
	}
}

func TestAReaderThatHasStoppedPollingIsWokenByASmallMessage(t *testing.T) {
	client, server := pair(t, "ws")
	p := &server.in.direct.poller
	p.limit, p.turns, p.reads = int64(time.Millisecond), minTurns, reads.Load()
	time.AfterFunc(50*time.Millisecond, func() { _ = client.Send(Binary, []byte("late")) })
	wantMessage(t, server, []byte("late"))
}
