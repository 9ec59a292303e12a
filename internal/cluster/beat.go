package cluster

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const beatSubject = "callsign.beat"

// startBeating exchanges beats with the other nodes, until stop is called.
func (n *Node) startBeating(conn *nats.Conn) (stop func(), err error) {
	subscription, err := conn.Subscribe(beatSubject, func(m *nats.Msg) {
		b := new(beat)
		if json.Unmarshal(m.Data, b) == nil && b.Node != n.config.Node && n.roster.hear(b) {
			n.announce()
		}
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var beating sync.WaitGroup
	beating.Go(func() {
		for ctx.Err() == nil {
			if data, err := json.Marshal(n.ownBeat()); err == nil {
				_ = conn.Publish(beatSubject, data) // the node notices a failed bus
			}
			n.roster.notify()
			select {
			case <-n.urgent:
			case <-time.After(beatEvery):
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		beating.Wait()
		_ = subscription.Unsubscribe() // the connection is about to close
	}, nil
}

// announce sends the next beat now.
func (n *Node) announce() {
	select {
	case n.urgent <- struct{}{}:
	default:
	}
}

func (n *Node) ownBeat() *beat {
	// The time comes first: all that the beat says was so after it.
	b := &beat{
		Node: n.config.Node, Address: n.config.Listen, Run: n.roster.run, Sent: n.roster.now(), Problem: n.Problem(), Halted: n.Halted(),
		Free: n.broker.FreeBytes(), standingState: n.standing.state(), Heard: map[string]int64{}, Copies: map[string]copyState{},
	}
	b.Ready = b.Problem == ""
	for name, r := range *n.replicas.Load() {
		b.Copies[name] = r.state()
	}
	n.roster.back(b)
	return b
}

// everyone returns the beats of this node and of those that it is in touch with.
func (n *Node) everyone() []*beat { return append(n.roster.reachable(), n.ownBeat()) }
