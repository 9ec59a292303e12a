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
	b := &beat{
		Node: n.config.Node, Address: n.config.Listen, Sent: n.roster.now(), Ready: n.Ready(),
		Heard: map[string]int64{}, Copies: map[string]copyState{},
	}
	for _, peer := range n.roster.known() {
		b.Heard[peer.Node] = peer.Sent
	}
	for name, r := range *n.replicas.Load() {
		tip, err := r.channel.Tip()
		b.Copies[name] = copyState{Tip: tip, Sound: err == nil && !r.channel.Damaged(), Owner: r.channel.Leading(), Settings: r.channel.ConfigDigest()}
	}
	return b
}
