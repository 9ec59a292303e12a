package eftl

import (
	"net"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// A countingConn counts the writes, each of which could wait for a real client.
type countingConn struct {
	net.Conn
	writes int
}

func (c *countingConn) Write(b []byte) (int, error) {
	c.writes++
	return len(b), nil
}

// Whoever commits writes these, and the whole channel would wait with it.
func TestShortAnswersNeverWaitForTheClient(t *testing.T) {
	socket := new(countingConn)
	k := &sink{out: encoder{Writer: wsconn.Bare(socket, nil).NewWriter()}}
	growsInTranslation := `{"a":[` + strings.Repeat(`1,"a",`, 2000) + `1]}`
	k.Event(channel.Result{Kind: channel.OfMap, Op: 1, Body: []byte(growsInTranslation)})
	if k.out.Len() < budget.Allowance {
		t.Fatalf("the value became only %d bytes", k.out.Len())
	}
	k.Event(channel.Published{First: 2, Count: broker.MaxDirectPublishes})
	if socket.writes > 0 {
		t.Error("a short answer was written at once")
	}
	k.Event(channel.Published{First: 1000, Count: 10_000})
	if k.out.Len() > budget.Allowance {
		t.Errorf("a long answer left %d bytes in memory", k.out.Len())
	}
}
