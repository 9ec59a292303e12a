package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

const (
	stepEvery = 50 * time.Millisecond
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
	stop    context.CancelFunc

	// cursor is the last entry that the copy has been shown. Showing one again does
	// no harm, so zero is always safe, and the cursor is never stored.
	cursor     uint64
	joiner     joiner
	stuck      conditionTimer // behind another copy, with nothing in the stream to help
	unreadable conditionTimer // behind another copy, and the stream does not answer
	elected    conditionTimer // this node leads the stream
	ownerless  conditionTimer // the stream has a leader, but the channel no owner
	failing    conditionTimer
	hindered   conditionTimer // this node leads the stream, and fails to become the owner
	unusable   conditionTimer
	faltered   bool // the last term ended on a batch that could not be replicated
	complaints rate.Sometimes
	nextRescue time.Time

	successor    chan string               // a node to hand the channel to
	term         atomic.Pointer[term]      // from its claim to its end
	caughtUpAt   atomic.Int64              // when the copy last had all that its owner had, by the roster's clock
	unhealthyFor atomic.Int64              // for how long the stream's replica has been of no use, though others' are
	sampled      atomic.Pointer[copyState] // the part of its state that a beat must not wait for
	gap          atomic.Bool               // the stream does not continue the copy
	withdrawn    atomic.Bool               // the copy may be deleted, so no other node must count on it
	remainder    atomic.Pointer[remainder] // of the last rescue, while the channel is stopped
	shortage     atomic.Pointer[shortage]
}

// sampleOften reads what takes locks that are held while batches are written.
func (r *replica) sampleOften(ctx context.Context) {
	var bytes int64
	for measured := (time.Time{}); ctx.Err() == nil; pause(ctx, beatEvery) {
		if time.Since(measured) > time.Second {
			bytes, measured = r.channel.CopyBytes(), time.Now()
		}
		r.sampled.Store(&copyState{Head: r.channel.Head(), Bytes: bytes, Stream: r.stream.exists(), Current: r.stream.current()})
	}
	last := *r.sampled.Load()
	last.Stream, last.Current = false, false
	r.sampled.Store(&last)
}

// state describes the copy for a beat.
func (r *replica) state() copyState {
	tip, err := r.channel.Tip()
	damaged := r.channel.Damaged()
	c := *r.sampled.Load()
	c.Tip, c.Settings, c.Remainder = tip, r.channel.ConfigDigest(), r.remainder.Load()
	c.Sound, c.Broken = err == nil && !damaged && !r.withdrawn.Load(), damaged || r.gap.Load()
	if t := r.term.Load(); t != nil {
		c.Claim, c.Offered, c.Stalled = t.id, t.offered.Load(), t.stalled()
		c.Owner = r.channel.Leading() && (tip.Term == t.id || !r.channel.Config().Persistent())
	}
	return c
}

// A conditionTimer measures for how long something has been so.
type conditionTimer struct{ since time.Time }

func (s *conditionTimer) heldFor(so bool) time.Duration {
	if !so {
		s.since = time.Time{}
		return 0
	}
	if s.since.IsZero() {
		s.since = time.Now()
	}
	return time.Since(s.since)
}

func (r *replica) run(ctx context.Context) {
	r.complaints.Interval = 10 * time.Second
	for ctx.Err() == nil {
		before := r.cursor
		err := r.step(ctx)
		r.noteShortage(err)
		if r.failing.heldFor(err != nil) > 2*settleTime && ctx.Err() == nil {
			r.complaints.Do(func() { r.logger.Warn("channel is not in step with the cluster", "cause", err) })
		}
		if r.hindered.heldFor(err != nil && !errors.Is(err, errNotBegun) && r.stream.leader()) > settleTime {
			r.hindered.heldFor(false)
			r.giveWay()
		}
		if err != nil || r.cursor <= before {
			pause(ctx, stepEvery)
		}
	}
}

// giveWay has the node with the best copy lead the stream, if this one does.
func (r *replica) giveWay() {
	node, _ := r.node.roster.best(r.channel.Name(), func(c copyState) bool { return c.Sound && c.Current })
	if node == "" || !r.stream.leader() {
		return
	}
	if err := r.stream.elect(node); err != nil {
		r.logger.Debug("cannot give way to another node", "to", node, "error", err)
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// ready reports whether the copy and its stream could stand in for another node's.
func (r *replica) ready() bool {
	return time.Duration(r.node.roster.now()-r.caughtUpAt.Load()) < settleTime && r.channel.Ready() == nil && !r.channel.Damaged()
}

// awaitsNodes reports whether the channel is new, and cannot start because some node
// is down or does not have it yet.
func (r *replica) awaitsNodes() bool {
	tip, err := r.channel.Tip()
	lacking := !r.node.roster.complete()
	for _, b := range r.node.roster.known() {
		c, has := b.Copies[r.channel.Name()]
		lacking = lacking || !has
		if c.Owner || c.Tip.Index > 0 {
			return false
		}
	}
	return lacking && err == nil && tip.Index == 0
}

// step does what is next. It does not return while this node owns the channel.
func (r *replica) step(ctx context.Context) error {
	name, roster := r.channel.Name(), r.node.roster
	owner, owned := roster.best(name, isOwner)
	current := r.stream.current()
	r.unhealthyFor.Store(int64(r.unusable.heldFor(owner != "" && !current)))
	if !roster.leased() {
		return nil // the node reports that
	}
	if owner != "" || !r.channel.Config().Persistent() || !r.node.anyHalted() {
		r.remainder.Store(nil)
	} else if err := r.rescue(ctx); err != nil {
		r.noteShortage(err)
		r.logger.Debug("cannot bring all of the stream files into the copy", "error", err)
	}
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
	case !r.stream.exists():
		return r.create(ctx)
	}
	rival, _ := roster.best(name, func(c copyState) bool { return fromOutside(c.Tip) && c.Tip != tip })
	if rival != "" && fromOutside(tip) && fromOutside(best.Tip) {
		return fmt.Errorf("this node and node %q both bring data from outside the cluster; keep one of the data folders and empty the others", rival)
	}
	if tip.Compare(best.Tip) < 0 && r.channel.Config().Persistent() {
		if caughtUp, err := r.catchUp(ctx, source, best, current); !caughtUp {
			return err
		}
	}
	r.stuck.heldFor(false)
	r.unreadable.heldFor(false)
	// A node that has just come back may have voted before its first beat arrived,
	// and its own log may have batches that damage has cost its stream.
	leader := r.stream.leader()
	if r.elected.heldFor(leader) > 3*beatEvery || leader && roster.complete() {
		defer r.elected.heldFor(false)
		return r.claim(ctx)
	}
	if owner != "" {
		r.gap.Store(false)
	}
	if owner != "" && current && !owned.Stalled {
		r.caughtUpAt.Store(roster.now())
	}
	// The leader may lack the channel, or be rebuilding it. Nodes wait unequally long.
	if r.ownerless.heldFor(owner == "" && current && !leader) > settleTime+rand.N(10*settleTime) {
		r.ownerless.heldFor(false)
		return r.stream.elect(roster.self)
	}
	return nil
}

// fromOutside reports whether a copy was last written by a single server.
func fromOutside(tip broker.Tip) bool { return tip.Index > 0 && tip.Term.Alone() }

// fromCluster reports whether a copy was last written by a cluster.
func fromCluster(tip broker.Tip) bool { return tip.Index > 0 && !tip.Term.Alone() }

var errNotBegun = errors.New("a new channel starts once all nodes are up, have it configured, and have copied any data that it begins with")

// create makes the channel's stream, which takes every node.
func (r *replica) create(ctx context.Context) error {
	roster := r.node.roster
	if 1+len(roster.voters()) < roster.size || !r.stream.bus.server.JetStreamIsLeader() {
		return errNotBegun
	}
	return r.stream.create(ctx, r.channel.Name(), roster.size)
}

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
	case stuck > 2*settleTime:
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
	for {
		found, err := r.stream.read(ctx, r.cursor, func(sequence uint64, data []byte) error {
			e, err := r.joiner.add(sequence, data)
			if e != nil {
				err = r.channel.Follow(e.after, e.batch)
			}
			if err == nil {
				r.cursor = sequence
			}
			return err
		})
		r.gap.Store(errors.Is(err, broker.ErrGap))
		if err != nil || !found {
			return err
		}
		if tip, err := r.channel.Tip(); err != nil || goal != nil && tip.Compare(*goal) >= 0 {
			return err
		}
	}
}
