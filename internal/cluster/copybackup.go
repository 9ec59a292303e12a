package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

// A backup waits this long for a channel to have an owner, and for this node's copy to
// reach what that had.
const backupOwnerWait, backupCopyWait = 5 * time.Second, time.Second

// Backup captures every channel of the cluster, with all that has been acknowledged. One
// that this node does not hold, or holds too little of, comes from its owner in its turn.
func (n *Node) Backup(ctx context.Context) (*datadir.Backup, error) {
	if why := n.exclusion(); why != "" {
		return nil, fault.New(fault.Unavailable, "back up another node: %s", why)
	}
	if problem := n.Problem(); problem != "" {
		return nil, fault.New(fault.Unavailable, "node %q is not ready, so its copies may be empty or old: %s. "+
			`Back up a ready node, or stop this one and use "callsign backup --data"`, n.config.Node, problem)
	}
	owners, err := n.awaitOwners(ctx)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(backupCopyWait)
	snapshots, err := n.broker.Snapshots(func(ch *broker.Channel) bool {
		return reaches(ctx, ch, owners[ch].Tip, deadline)
	})
	if err != nil {
		return nil, err
	}
	backup := &datadir.Backup{Snapshots: snapshots}
	for _, ch := range n.broker.Channels() {
		owner, begun := owners[ch]
		if begun && !slices.ContainsFunc(snapshots, func(s *datadir.Snapshot) bool { return s.Channel() == ch.Name() }) {
			open := func() (io.ReadCloser, error) { return n.fetchBackup(ctx, ch.Name(), owner.Tip) }
			backup.Remote = append(backup.Remote, datadir.Remote{Channel: ch.Name(), Bytes: owner.Bytes, Open: open})
		}
	}
	return backup, nil
}

// awaitOwners returns, for each persistent channel that has begun, its size and a tip that
// covers all that was acknowledged before the call.
func (n *Node) awaitOwners(ctx context.Context) (map[*broker.Channel]copyState, error) {
	owners, deadline := map[*broker.Channel]copyState{}, time.Now().Add(backupOwnerWait)
	since := n.roster.now()
	n.announce()
	for _, ch := range n.broker.Channels() {
		for ; ch.Config().Persistent(); pause(ctx, stepEvery) {
			r := (*n.replicas.Load())[ch.Name()]
			if r == nil || r.awaitsNodes() {
				break
			}
			if c := r.state(); c.Owner {
				owners[ch] = c // its snapshot has what is not synced yet too
				break
			}
			if owner := filter(n.roster.informed(since), func(b *beat) bool { return b.Copies[ch.Name()].Owner }); len(owner) == 1 {
				c := owner[0].Copies[ch.Name()]
				owners[ch] = copyState{Tip: broker.Tip{Term: c.Claim, Index: c.Offered}, Bytes: c.Bytes}
				break
			}
			if ctx.Err() != nil || time.Now().After(deadline) {
				return nil, fault.New(fault.Unavailable, "the backup would lack channel %q, which has no owner that node %q can reach; see callsign status",
					ch.Name(), n.config.Node)
			}
		}
	}
	return owners, nil
}

// reaches reports whether a copy comes as far as a tip before a deadline.
func reaches(ctx context.Context, ch *broker.Channel, goal broker.Tip, deadline time.Time) bool {
	for ; ; pause(ctx, stepEvery) {
		tip, err := ch.Tip()
		if err == nil && tip.Compare(goal) >= 0 {
			return true
		}
		if tip.Index == 0 || ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
}

// fetchBackup returns a backup of one channel from its owner or, during an election, from
// a copy that has come as far as a tip.
func (n *Node) fetchBackup(ctx context.Context, channelName string, atLeast broker.Tip) (io.ReadCloser, error) {
	owner, _ := n.roster.best(channelName, isOwner)
	other, _ := n.roster.best(channelName, func(c copyState) bool { return c.Sound && c.Tip.Compare(atLeast) >= 0 })
	node := cmp.Or(owner, other)
	if node == "" {
		return nil, errors.New("no node that holds it can be reached")
	}
	backup, err := n.askNode(ctx, node, channelName, nil)
	if err != nil {
		return nil, fmt.Errorf("from node %q: %w", node, err)
	}
	return backup, nil
}
