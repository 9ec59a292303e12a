package cluster

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"
)

// run uses one bus after another. A bus is given up when JetStream fails. If it
// fails again straight away, or lets its replicas rot, its files go too: they hold
// nothing that the other nodes lack.
func (n *Node) run(bus *bus, err error) {
	patience := firstPatience
	var lastFailure time.Time
	for {
		if err == nil {
			err = n.serve(bus, patience)
			bus.close()
		}
		if n.running.Err() != nil {
			return
		}
		n.config.Logger.Error("replication has failed on this node; starting it again", "error", err)
		again := time.Since(lastFailure) < time.Minute && !errors.As(err, new(portError))
		if lastFailure = time.Now(); again || errors.Is(err, errAiling) {
			n.config.Logger.Warn("discarding this node's replicas of the streams; the other nodes will refill them")
			if err := os.RemoveAll(n.config.streamDir()); err != nil {
				n.config.Logger.Error("cannot discard the replicas", "error", err)
			}
			patience *= 2
		}
		if pause(n.running, time.Second); n.running.Err() != nil {
			return
		}
		bus, err = startBus(n.config, n.security)
	}
}

// firstPatience is how long a replica may be of no use before it is made anew.
const firstPatience = 20 * time.Second

var errAiling = errors.New("this node's replicas do not catch up with the other nodes'")

// serve runs the node on one bus, until that fails or the node is closed.
func (n *Node) serve(bus *bus, patience time.Duration) error {
	tunnels, err := openTunnels(bus.conn, n.config.Node, n.tunnelHandler())
	if err != nil {
		return err
	}
	n.tunnels.Store(tunnels)
	defer tunnels.close()
	var replicas sync.WaitGroup
	ctx, cancel := context.WithCancel(n.running)
	n.tendReplicas(ctx, bus, &replicas) // so that even the first beat tells of every copy
	stopBeating, err := n.startBeating(bus.conn)
	if err == nil {
		defer stopBeating()
	}
	watch := watch{node: n}
	for ; err == nil && ctx.Err() == nil; pause(ctx, beatEvery) {
		n.tendReplicas(ctx, bus, &replicas)
		tunnels.keep(n.roster.reachable())
		n.balance()
		watch.report()
		if err = bus.failure(); watch.ailing(bus) > patience {
			err = errAiling
		}
	}
	cancel()
	replicas.Wait()
	if err == nil {
		n.awaitHeirs()
	}
	n.replicas.Store(&map[string]*replica{})
	return err
}

// tendReplicas keeps a replica running for each of the broker's channels.
func (n *Node) tendReplicas(ctx context.Context, bus *bus, running *sync.WaitGroup) {
	before, after := *n.replicas.Load(), map[string]*replica{}
	for _, ch := range n.broker.Channels() {
		r := before[ch.Name()]
		if r == nil || r.channel != ch {
			ctx, stop := context.WithCancel(ctx)
			r = &replica{
				node: n, channel: ch, stream: bus.stream(ch.Name(), ch.Config().Persistent()), stop: stop,
				logger: n.config.Logger.With("channel", ch.Name()), successor: make(chan string),
			}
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
