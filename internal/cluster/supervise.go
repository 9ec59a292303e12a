package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"
)

const superviseEvery = 200 * time.Millisecond

// firstBus starts the bus on which the node meets the others, before it votes.
func (n *Node) firstBus() (*bus, error) {
	n.standing.load(n)
	return n.nextBus()
}

func (n *Node) nextBus() (*bus, error) {
	config := n.config
	config.abstains, config.Peers = !n.standing.state().Votes, nil // the bus then only holds the port
	if !config.abstains {
		config.Peers = n.links.peers.routes(n.roster.layout(), config.Node, config.Listen)
	}
	return startBus(config, n.security)
}

// run uses one bus after another. A bus is given up when JetStream fails, and when
// the node starts or stops voting.
func (n *Node) run(bus *bus, err error) {
	var beating sync.WaitGroup
	beats, stopBeating := context.WithCancel(context.Background())
	defer beating.Wait()
	defer stopBeating()
	startBeating := sync.OnceFunc(func() { beating.Go(func() { n.beatOften(beats) }) })
	for {
		if err == nil {
			err = n.serve(bus, startBeating)
			bus.close()
		}
		if n.running.Err() != nil {
			return
		}
		// JetStream stops on a node that it removes.
		if err != nil && n.roster.layout().stateOf(n.config.Node) == clusterstate.Member {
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
func (n *Node) serve(bus *bus, startBeating func()) (err error) {
	var workers, electing sync.WaitGroup
	ctx, cancel := context.WithCancel(n.running)
	n.tendReplicas(ctx, bus, &workers)
	startBeating() // only now, so that even the first beat tells of every copy

	// A node that stops still votes while it hands its channels over.
	elections, endElections := context.WithCancel(context.Background())
	defer electing.Wait()
	defer endElections()
	electing.Go(func() { n.holdElections(elections, bus) })
	workers.Go(func() { n.planOften(ctx, bus) })
	workers.Go(func() { n.measureCopies(ctx) })
	workers.Go(func() { n.tendDisk(ctx) })
	n.tendLayout()
	var health health
	for err == nil && ctx.Err() == nil && !n.standing.review() {
		n.tendReplicas(ctx, bus, &workers)
		n.balance()
		n.watchRoutes(bus)
		n.watchForLoss()
		n.watch.report(n)
		pause(ctx, superviseEvery)
		n.tendLayout()
		err = bus.failure()
		if !bus.abstains && health.badFor(n, bus) > n.standing.patience {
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
			r = newReplica(ctx, n, bus, ch)
			if old := before[ch.Name()]; old != nil && old.channel == ch {
				r.replicated.Store(old.replicated.Load())
			}
			running.Go(r.run)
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

// measureCopies reads what takes the disk, or locks that are held while batches are written.
func (n *Node) measureCopies(ctx context.Context) {
	const busyEvery, idleEvery = time.Second, 20 * time.Second
	for ; ctx.Err() == nil; pause(ctx, superviseEvery) {
		for _, r := range *n.replicas.Load() {
			last := *r.measured.Load()
			tip, _ := r.channel.Tip() // of a closed copy, the last that was known
			next := measurement{r.channel.Head(), last.bytes, last.tip, last.at}
			if age := time.Since(last.at); age > idleEvery || age > busyEvery && tip != last.tip {
				next.bytes, next.tip, next.at = r.channel.CopyBytes(), tip, time.Now()
			}
			if next != last {
				r.measured.Store(&next)
			}
		}
	}
}

// A measurement is the part of a copy's state that a beat must not wait for.
type measurement struct {
	head  message.Position
	bytes int64
	tip   broker.Tip // when the bytes were measured
	at    time.Time
}
