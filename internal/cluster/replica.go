package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

const (
	stepEvery = 50 * time.Millisecond
	// restEvery is how often a channel is looked at while the beats bring no news of it.
	// All are woken at once, which takes less CPU than a timer for each.
	restEvery = time.Second
	// settleTime is how long a state of affairs must last to be more than the lag
	// of beats and replicas.
	settleTime = 3 * time.Second
)

// A replica keeps this node's copy of one channel in step with the cluster. It
// follows the stream, leads while this node is the stream's leader, and copies
// another node's files when the stream cannot bring it up to date.
type replica struct {
	node    *Node
	channel *broker.Channel
	stream  stream
	logger  *slog.Logger
	running context.Context
	stop    context.CancelFunc
	changed signal // at news of the channel, and every restEvery
	newsAt  atomic.Int64

	// cursor is the last entry that the copy has been shown. Showing one again does
	// no harm, so zero is always safe, and the cursor is never stored.
	cursor     uint64
	shown      uint64 // the last batch that the copy has been shown or has made, synced or not
	joiner     joiner
	stuck      conditionTimer // behind another copy, with nothing in the stream to help
	unreadable conditionTimer // behind another copy, and the stream does not answer
	elected    conditionTimer // this node leads the stream
	released   conditionTimer // the channel no longer needs this copy
	failing    conditionTimer
	unusable   conditionTimer
	behind     bool // at the last step
	faltered   bool // the last term ended on a batch that could not be replicated
	complaints rate.Sometimes
	nextRescue time.Time

	// These belong to the goroutine that holds elections.
	idleLeader conditionTimer // this node leads the stream, and does not own the channel
	announced  broker.Tip     // to the other replicas, as committed

	successor    chan string                        // a node to hand the channel to
	term         atomic.Pointer[term]               // from its claim to its end
	endHolding   atomic.Pointer[context.CancelFunc] // ends a holder's step, which may be a long copy
	caughtUpAt   atomic.Int64                       // when the copy last had all that its owner had, by the roster's clock
	servedAt     atomic.Int64                       // when another node last owned the channel, and was not stalled
	unhealthyFor atomic.Int64                       // for how long the stream's replica has been of no use, though others' are
	replicated   atomic.Pointer[broker.Tip]         // the last batch of this process's last term, on any bus
	measured     atomic.Pointer[measurement]
	emptied      atomic.Bool               // it has had no files since it last held the channel
	gap          atomic.Bool               // the stream does not continue the copy
	withdrawn    atomic.Bool               // the copy may be deleted, so no other node must count on it
	remainder    atomic.Pointer[remainder] // of the last rescue, while the channel is stopped
	shortage     atomic.Pointer[shortage]
}

func newReplica(ctx context.Context, n *Node, bus *bus, ch *broker.Channel) *replica {
	r := &replica{
		node: n, channel: ch, stream: bus.stream(n.roster, ch.Name(), ch.Config().Persistent()),
		logger: n.config.Logger.With("channel", ch.Name()), successor: make(chan string),
	}
	r.running, r.stop = context.WithCancel(ctx)
	r.replicated.Store(new(broker.Tip))
	r.complaints.Interval = warningInterval
	r.measured.Store(&measurement{head: ch.Head(), bytes: ch.CopyBytes()})
	return r
}

// notify says that some node's beat tells something new of the channel.
func (r *replica) notify() {
	r.newsAt.Store(r.node.roster.now())
	r.changed.raise()
}

// state describes the copy for a beat.
func (r *replica) state() copyState {
	tip, err := r.channel.Tip()
	damaged, measured := r.channel.Damaged(), r.measured.Load()
	c := copyState{
		Tip: tip, Head: measured.head, Bytes: measured.bytes, Settings: r.channel.ConfigDigest(), Remainder: r.remainder.Load(),
		Sound: err == nil && !damaged && !r.withdrawn.Load(), Broken: damaged || r.gap.Load(), ballot: r.stream.told(),
	}
	c.Leftover = !r.emptied.Load() && !r.holds() && !r.foreign(tip)
	c.Replicated = *r.replicated.Load()
	c.Served = r.node.roster.since(r.servedAt.Load()) < 2*restEvery
	c.Copied, c.ToCopy = r.copyProgress()
	if t := r.term.Load(); t != nil && t.ctx.Err() == nil {
		c.Claim, c.Offered, c.Stalled = t.id, t.offered.Load(), t.stalled()
		c.Owner = r.channel.Leading() && (tip.Term == t.id || !r.channel.Config().Persistent())
	}
	return c
}

func (r *replica) run() {
	for ctx := r.running; ctx.Err() == nil; {
		before, changed := r.cursor, r.changed.next()
		err := r.step(ctx)
		r.noteShortage(err)
		failingFor := r.failing.heldFor(err != nil)
		// JetStream creates only a few streams a second.
		creating := errors.Is(err, errNotBegun) && failingFor < time.Minute && !r.awaitsNodes()
		if failingFor > 2*settleTime && !creating && ctx.Err() == nil {
			r.complaints.Do(func() { r.logger.Warn("channel is not in step with the cluster", "cause", err) })
		}
		switch {
		case err == nil && r.cursor > before:
		case r.behind || err != nil && failingFor < settleTime:
			pause(ctx, stepEvery)
		default:
			awaitNews(ctx, changed)
		}
	}
}

// step does what is next. It does not return while this node owns the channel.
func (r *replica) step(ctx context.Context) error {
	name, roster := r.channel.Name(), r.node.roster
	owner, owned := roster.best(name, isOwner)
	current, holds := r.stream.current(), r.holds()
	r.unhealthyFor.Store(int64(r.unusable.heldFor(owner != "" && holds && !current)))
	r.behind = false
	if !roster.hasMajority(r.holders()) && !roster.hasMajority(roster.members()) {
		return nil // the node reports that
	}
	if owner != "" || !r.channel.Config().Persistent() || !r.node.anyHalted() {
		r.remainder.Store(nil)
	} else if err := r.rescue(ctx); err != nil {
		r.noteShortage(err)
		r.logger.Debug("cannot bring all of the stream files into the copy", "error", err)
	}
	if !holds {
		r.gap.Store(false)
		return r.release(ctx)
	}
	r.emptied.Store(false)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.endHolding.Store(&cancel)
	source, best := roster.best(name, isSound)
	if r.channel.Damaged() {
		return r.repair(ctx, source, best)
	}
	tip, err := r.channel.Tip()
	switch {
	case err != nil:
		return err
	case r.stream.bus.abstains:
		return r.catchUpAlone(ctx, source, best)
	case r.stream.raft() == nil:
		return errNotBegun
	}
	rival, _ := roster.best(name, func(c copyState) bool { return fromOutside(c.Tip) && c.Tip != tip })
	if rival != "" && fromOutside(tip) && fromOutside(best.Tip) {
		return fmt.Errorf("this node and node %q both bring data from outside the cluster; keep one of the data folders and empty the others", rival)
	}
	if tip.Compare(best.Tip) < 0 && r.channel.Config().Persistent() {
		if caughtUp, err := r.catchUp(ctx, source, best, current); !caughtUp {
			r.behind = true
			return err
		}
	}
	r.stuck.heldFor(false)
	r.unreadable.heldFor(false)
	// A node that has just come back may have voted before its first beat arrived,
	// and its own log may have batches that damage has cost its stream.
	leader := r.stream.leader()
	if r.elected.heldFor(leader) > beatEvery || leader && roster.complete(r.holders()) {
		defer r.elected.heldFor(false)
		return r.claim(ctx)
	}
	if owner != "" {
		r.gap.Store(false)
	}
	if owner != "" && current && !owned.Stalled {
		r.caughtUpAt.Store(roster.now())
	}
	return nil
}

// fromOutside reports whether a copy was last written by a single server.
func fromOutside(tip broker.Tip) bool { return tip.Index > 0 && tip.Term.Alone() }

// fromCluster reports whether a copy was last written by a cluster.
func fromCluster(tip broker.Tip) bool { return tip.Index > 0 && !tip.Term.Alone() }

var errNotBegun = errors.New("a new channel starts once all nodes are up, have it configured, and have copied any data that it begins with")

// catchUp brings the copy closer to another node's, and reports whether it is there.
func (r *replica) catchUp(ctx context.Context, source string, goal copyState, current bool) (caughtUp bool, err error) {
	before, _ := r.channel.Tip() // if the copy is not open, following says so
	err = r.follow(ctx, &goal.Tip)
	tip, tipErr := r.channel.Tip()
	switch {
	case errors.Is(err, fault.Unsupported), errors.Is(err, broker.ErrNoRoom):
		return false, err // a copy would not help with the next entry
	case tipErr != nil:
		return false, tipErr
	case tip.Compare(goal.Tip) >= 0:
		return true, nil
	case errors.Is(err, broker.ErrGap) && tip.Index == 0:
		return false, r.rebuild(ctx, source, goal, datadir.Deleted, "this node has no copy yet")
	case errors.Is(err, broker.ErrGap):
		return false, r.rebuild(ctx, source, goal, datadir.Deleted, "it is too far behind")
	case tip.Index == 0 && fromOutside(goal.Tip):
		return false, r.rebuild(ctx, source, goal, datadir.Deleted, "that node brings a single server's data")
	}
	// JetStream lets a replica be read only some seconds after it has a leader.
	unreadable := r.unreadable.heldFor(current && err != nil)
	switch stuck := r.stuck.heldFor(current && err == nil && tip == before); {
	case unreadable > 7*settleTime:
		return false, r.rebuild(ctx, source, goal, datadir.Aside, "this node cannot read the stream")
	case stuck > 2*settleTime, stuck > stepEvery && r.node.standing.renewalOf(r.channel.Name()) != notRenewed:
		return false, r.rebuild(ctx, source, goal, datadir.Aside, "the cluster's log does not continue it")
	case stuck > settleTime:
		r.cursor = 0 // JetStream may have numbered the stream anew
	}
	return false, err
}

// catchUpAlone is catchUp for a node that does not vote, and so has no stream. It
// copies the channel only if that brings it back.
func (r *replica) catchUpAlone(ctx context.Context, source string, goal copyState) error {
	tip, _ := r.channel.Tip() // step has seen it open
	if r.stuck.heldFor(tip.Compare(goal.Tip) < 0) < settleTime {
		return nil
	}
	if r.node.standing.awaitsCopy(r.channel.Name(), tip) {
		return r.rebuild(ctx, source, goal, datadir.Deleted, "the other nodes' copies are too few")
	}
	free := r.node.broker.FreeBytes()
	if inUse, _ := r.channel.StoredBytes(); free < marginBytes && free+inUse-goal.Bytes > 2*marginBytes {
		return r.rebuild(ctx, source, goal, datadir.Deleted, "it has fallen behind, and takes room that the channel no longer needs")
	}
	r.stuck.heldFor(false)
	return nil
}

// follow shows the copy the stream's entries until they end, or it has reached a goal.
func (r *replica) follow(ctx context.Context, goal *broker.Tip) error {
	if tip, err := r.channel.Tip(); err == nil && tip.Index < r.shown {
		r.cursor, r.shown = 0, 0 // a sync has failed since, and the copy has opened without its end
	}
	for {
		found, err := r.stream.read(ctx, r.cursor, func(sequence uint64, data []byte) error {
			e, err := r.joiner.add(sequence, data)
			if e != nil {
				err = r.channel.Follow(e.after, e.batch)
			}
			if e != nil && err == nil {
				r.shown = max(r.shown, e.batch.Index)
			}
			if err == nil {
				r.cursor = sequence
			}
			return err
		})
		err = cmp.Or(r.channel.Sync(), err)
		r.gap.Store(errors.Is(err, broker.ErrGap))
		if err != nil || !found {
			return err
		}
		if tip, err := r.channel.Tip(); err != nil || goal != nil && tip.Compare(*goal) >= 0 {
			return err
		}
	}
}
