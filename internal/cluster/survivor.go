package cluster

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

// A node that was full or behind has acknowledged batches in its stream files that no log
// has, and accepting a loss ends the use of those files. So while any channel is stopped,
// each node moves what it can into its logs, and its beats tell of the rest.

// A remainder is the batches in a node's stream files that its copy could not take.
type remainder struct {
	First, Last uint64 // their indexes, or zero
	NoRoom      bool
	Unreadable  bool // the files could not be read to their end
}

// continues reports whether the batches would take a copy further.
func (r remainder) continues(tip broker.Tip) bool {
	return r.First <= tip.Index+1 && r.Last > tip.Index
}

// rescue brings the batches in this node's stream files into its copy. If they continue
// only another node's copy, it takes that first.
func (r *replica) rescue(ctx context.Context) error {
	began := time.Now()
	if began.Before(r.nextRescue) {
		return nil
	}
	rest, err := r.followFiles(ctx)
	r.nextRescue = time.Now().Add(max(time.Second, 4*time.Since(began)))
	source, best := r.node.roster.best(r.channel.Name(), isSound)
	if errors.Is(err, broker.ErrGap) && rest.continues(best.Tip) && !r.channel.Damaged() {
		err = r.rebuild(ctx, source, best, datadir.Deleted, "this node's stream files continue that copy")
	}
	rest.NoRoom = errors.Is(err, broker.ErrNoRoom) || errors.Is(err, syscall.ENOSPC)
	r.remainder.Store(&rest)
	return err
}

// followFiles shows the copy the batches in the stream files. It returns those from the
// first that the copy refused, with the reason.
func (r *replica) followFiles(ctx context.Context) (rest remainder, refusal error) {
	var pieces joiner
	err := readStreamFiles(r.node.config, r.stream.name, func(sequence uint64, data []byte) error {
		e, err := pieces.add(sequence, data)
		if err != nil || e == nil {
			return err
		}
		if refusal == nil {
			refusal = r.channel.Follow(e.after, e.batch)
		}
		if refusal != nil && rest.First == 0 {
			rest.First = e.batch.Index
		}
		if refusal != nil {
			rest.Last = e.batch.Index
		}
		return ctx.Err()
	})
	rest.Unreadable = err != nil
	return rest, errors.Join(refusal, err, r.channel.Sync())
}

// survivors sums up what the nodes have left of a channel.
type survivors struct {
	node string // with the best copy, if there is any
	best copyState

	full     []string // nodes that cannot use their stream files for lack of room
	busy     []string // nodes that have yet to bring theirs into a copy
	stranded []string // nodes whose stream files may have later batches that no copy can take
}

func survey(name string, beats []*beat) (s survivors) {
	for _, b := range beats {
		if c := b.Copies[name]; c.Sound && c.Tip.Compare(s.best.Tip) > 0 {
			s.node, s.best = b.Node, c
		}
	}
	for _, b := range beats {
		c, configured := b.Copies[name]
		rest := c.Remainder
		switch {
		case !b.Blank && b.Free < 0, rest != nil && rest.NoRoom && rest.continues(s.best.Tip):
			s.full = append(s.full, b.Node)
		case !configured:
		case rest == nil, c.Sound && rest.continues(s.best.Tip):
			s.busy = append(s.busy, b.Node)
		case rest.Last > s.best.Tip.Index, rest.Unreadable:
			s.stranded = append(s.stranded, b.Node)
		}
	}
	return s
}
