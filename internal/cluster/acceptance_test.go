package cluster

import (
	"testing"

	"github.com/callsign-mq/callsign/internal/broker"
)

func TestEpochIsKeptOnlyWhenNothingCanBeMissing(t *testing.T) {
	tip, later := broker.Tip{Term: 7, Index: 90}, broker.Tip{Term: 7, Index: 91}
	for name, test := range map[string]struct {
		renewal     renewal
		own, others broker.Tip // replicated
		restarted   bool
		whole       bool
	}{
		"it had an owner":           {renewal: renewedWhole, others: tip, whole: true},
		"it had none":               {renewal: renewedLost, others: tip},
		"nothing has been accepted": {others: tip},
		"another node came further": {renewal: renewedWhole, others: later},
		"this node came further":    {renewal: renewedWhole, own: later},
		"a node has restarted":      {renewal: renewedWhole, restarted: true},
	} {
		n := &Node{roster: newRoster("a", 2, new(layout))}
		other := &beat{Node: "b", Copies: map[string]copyState{"orders": {Replicated: test.others}}}
		n.roster.countLink("b", 1)
		n.roster.hear(other)
		n.standing.told.Accepted.Runs = n.roster.runs()
		n.standing.renewals = map[string]renewal{"orders": test.renewal}
		if test.restarted {
			other.Run++
		}
		r := &replica{node: n, stream: stream{channel: "orders"}}
		r.replicated.Store(&test.own)
		if got := r.keptWhole(tip); got != test.whole {
			t.Errorf("%s: kept whole: %t", name, got)
		}
	}
}
