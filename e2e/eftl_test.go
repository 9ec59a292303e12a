package e2e

import (
	"fmt"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

// An SDK counts its calls from 1 in each run, and repeats those that had no answer.
func TestEFTLResendsAreStoredOnceAcrossACrash(t *testing.T) {
	t.Parallel()
	const perRun = 200
	srv := testproc.StartServer(t, "")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	n := 0
	for _, dialect := range []eftltest.Dialect{eftltest.C, eftltest.JS} {
		c, err := eftltest.Connect(srv.URL("channel"), eftltest.Options{Dialect: dialect, ClientID: "gateway"})
		check(err)
		for i := range perRun {
			n++
			c.PublishAsync(fmt.Sprintf(`{"n":%d}`, n))
			if i == perRun/2 {
				for range i { // these are stored, but the SDK never hears of it
					_, err := c.Socket.Receive()
					check(err)
				}
			}
		}
		srv.Crash()
		check(c.Reconnect())
		for seq := range int64(perRun) {
			_, err := c.Await(seq + 1)
			check(err)
		}
		c.Drop()
	}
	srv.Client("pub", fmt.Sprintf(`{"n":%d}`, n+1)).Output(t)
	sameLines(t, srv.Client("sub", "--from", "start", "--count", fmt.Sprint(n+1)).Output(t), lines(1, n+1))
}
