package cluster

import (
	"context"
	"errors"
	"sync"
	"time"
)

// firstBus starts the bus on which the node meets the others, before it votes.
func (n *Node) firstBus() (*bus, error) {
	n.standing.load(n)
	return n.nextBus()
}

func (n *Node) nextBus() (*bus, error) {
	config := n.config
	config.abstains = !n.standing.state().Votes
	return startBus(config, n.security)
}

// run uses one bus after another. A bus is given up when JetStream fails, and when
// the node starts or stops voting.
func (n *Node) run(bus *bus, err error) {
	for {
		if err == nil {
			err = n.serve(bus)
			bus.close()
		}
		if n.running.Err() != nil {
			return
		}
		if err != nil {
			n.config.Logger.Error("replication has failed on this node; starting it again", "error", err)
		}
		if err != nil && !n.standing.state().Votes {
			pause(n.running, time.Second)
		}
		n.standing.busEnded(err)
		bus, err = n.nextBus()
	}
}

var errUnhealthy = errors.New("this node's replicas do not catch up with the other nodes'")

// serve runs the node on one bus, until that fails, the node needs the other kind of
// bus, or the node is closed.
func (n *Node) serve(bus *bus) error {
	var workers sync.WaitGroup
	ctx, cancel := context.WithCancel(n.running)
	n.tendReplicas(ctx, bus, &workers) // so that even the first beat tells of every copy
	stopBeating, err := n.startBeating(bus.conn)
	if err == nil {
		defer stopBeating()
	}
	workers.Go(func() { n.tendDisk(ctx) })
	watch := watch{node: n}
	for err == nil && ctx.Err() == nil && !n.standing.review() {
		n.tendReplicas(ctx, bus, &workers)
		n.balance()
		n.watchRoutes(bus)
		n.watchForLoss()
		watch.report()
		pause(ctx, beatEvery)
		err = bus.failure()
		if !bus.abstains && watch.unhealthyFor(bus) > n.standing.patience {
			err = errUnhealthy
		}
	}
	cancel()
	workers.Wait()
	if err == nil && !bus.abstains {
		n.awaitSuccessors()
	}
	return err
}

// tendReplicas keeps a replica running for each of the broker's channels.
func (n *Node) tendReplicas(ctx context.Context, bus *bus, running *sync.WaitGroup) {
	before, after := *n.replicas.Load(), map[string]*replica{}
	for _, ch := range n.broker.Channels() {
		r := before[ch.Name()]
		if r == nil || r.channel != ch || r.stream.bus != bus {
			ctx, stop := context.WithCancel(ctx)
			r = &replica{
				node: n, channel: ch, stream: bus.stream(ch.Name(), ch.Config().Persistent()), stop: stop,
				logger: n.config.Logger.With("channel", ch.Name()), successor: make(chan string),
			}
			r.sampled.Store(&copyState{Bytes: ch.CopyBytes()})
			running.Go(func() { r.sampleOften(ctx) })
			running.Go(func() { r.run(ctx) })
		}
		after[ch.Name()] = r
	}
	n.replicas.Store(&after)
	for name, r := range before {
		if after[name] != r {
			r.stop()
		}
	}
}
