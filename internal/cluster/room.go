package cluster

import (
	"context"
	"math"
	"os"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/callsign-mq/callsign/internal/storage/disk"
)

const (
	// marginBytes is the room that a node needs to take part without strain.
	marginBytes = 16 << 20
	// writesPerBatch is how often a node stores a batch at first: in Raft's log, in
	// the stream and in the channel's log.
	writesPerBatch = 3

	trimEvery = 500 * time.Millisecond
	// A stream keeps entries for a node that lags, up to a share of the room of the
	// fullest node that stores them. Past that, the node copies the channel instead.
	keptShare, leastKeptBytes = 4, 2 << 20
	// mostKeptBytes bounds it too.
	mostKeptBytes = 256 << 20
	// A node whose link is too slow would not catch up with that much.
	keptForSlowBytes = 16 << 20
)

// A ledger knows where a term's batches are in the stream, and how large they are.
// It keeps the last, and a sample of those that have not been trimmed.
type ledger struct {
	mu      sync.Mutex
	last    ledgerLine
	trimmed ledgerLine // the stream's first batch; zero until the term has trimmed it
	samples []ledgerLine
}

type ledgerLine struct {
	index    uint64
	sequence uint64 // of the batch's first entry
	bytes    int64  // of the stream up to the batch's end, with all that the term has trimmed
}

func (l *ledger) add(index, sequence uint64, bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last = ledgerLine{index, sequence, l.last.bytes + int64(bytes)}
}

func (l *ledger) latest() ledgerLine {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last
}

// sample keeps the last line, and returns it with the first.
func (l *ledger) sample() (first, last ledgerLine) {
	const mostSamples = 4096
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.samples) >= mostSamples {
		for i := range mostSamples / 2 {
			l.samples[i] = l.samples[2*i]
		}
		l.samples = l.samples[:mostSamples/2]
	}
	if n := len(l.samples); l.last.index > 0 && (n == 0 || l.samples[n-1] != l.last) {
		l.samples = append(l.samples, l.last)
	}
	return l.trimmed, l.last
}

// upTo returns the last known line that is not past an index, or else the first.
func (l *ledger) upTo(index uint64) ledgerLine {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := sort.Search(len(l.samples), func(i int) bool { return l.samples[i].index > index }); i > 0 {
		return l.samples[i-1]
	}
	return l.trimmed
}

func (l *ledger) trimTo(first ledgerLine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trimmed = first
	l.samples = slices.DeleteFunc(l.samples, func(line ledgerLine) bool { return line.index <= first.index })
}

// stored returns the last of the term's batches that a node has in its log, or zero.
func (t *term) stored(b *beat) uint64 {
	if c := b.Copies[t.channel.Name()]; c.Sound && c.Tip.Term == t.id {
		return c.Tip.Index
	}
	return 0
}

// measureRoom works out the majority's room. A node's beat does not tell of the
// batches that it had yet to store.
func (t *term) measureRoom() {
	_, last := t.ledger.sample()
	rooms := []int64{t.node.broker.FreeBytes() + writesPerBatch*last.bytes}
	holders := t.holders()
	for _, b := range holders.among(filter(t.node.roster.reachable(), isVoter)) {
		rooms = append(rooms, b.Free+writesPerBatch*t.ledger.upTo(t.stored(b)).bytes)
	}
	room, ok := holders.leastOfMajority(rooms)
	if !ok {
		room = rooms[0] // it is not for want of room that the term will end
	}
	t.room.Store(room)
}

func (t *term) Room() int64 { return t.room.Load() - writesPerBatch*t.ledger.latest().bytes }

// crowded reports whether the stream is large beside the room that is left.
func (t *term) crowded() bool {
	t.ledger.mu.Lock()
	size := t.ledger.last.bytes - t.ledger.trimmed.bytes
	t.ledger.mu.Unlock()
	return size > max(leastKeptBytes, t.Room()/keptShare)
}

// pace holds a large batch back for a moment while the stream is crowded, or too much is
// queued for a node. Fast publishers then wait, and are not refused for the stream's sake.
func (t *term) pace(batchBytes int) {
	const smallBytes, longest = 64 << 10, 600 * time.Millisecond
	if batchBytes < smallBytes {
		return
	}
	for deadline := time.Now().Add(longest); t.ctx.Err() == nil && time.Now().Before(deadline); pause(t.ctx, stepEvery/5) {
		if !t.crowded() && t.node.standing.congestion.longest.Load() < mostQueueBytes {
			return
		}
	}
}

func (t *term) trimOften() {
	var overdue conditionTimer
	for last := time.Now(); t.ctx.Err() == nil; pause(t.ctx, stepEvery) {
		changed := t.changed.next()
		if !t.crowded() && time.Since(last) < trimEvery {
			continue
		}
		last = time.Now()
		trimmed, _ := t.ledger.sample()
		if point := t.trimPoint(&overdue); point.index <= trimmed.index {
			awaitNews(t.ctx, changed)
		} else if err := t.trim(point); err != nil {
			t.logger.Debug("cannot trim the stream", "error", err)
		}
	}
}

// trimPoint returns the last batch that every holder has in its own log or, if too many
// have come since, the last that a majority has.
func (t *term) trimPoint(overdue *conditionTimer) ledgerLine {
	roster, self, holders := t.node.roster, t.node.roster.own.Load(), t.holders()
	stored, others := make([]int64, holders.size), holders.among(roster.known())
	free, laggard := int64(math.MaxInt64), self
	for i, b := range append([]*beat{self}, others...) {
		if i >= len(stored) {
			break
		}
		stored[i] = int64(t.stored(b))
		if t.stored(b) < t.stored(laggard) {
			laggard = b
		}
		if b == self || b.Votes && roster.reaches(b.Node) {
			free = min(free, b.Free)
		}
	}
	majorityIndex, _ := holders.leastOfMajority(stored)
	byAll, byMajority := t.ledger.upTo(uint64(slices.Min(stored))), t.ledger.upTo(uint64(majorityIndex))

	allowed := min(max(leastKeptBytes, free/keptShare/int64(max(1, len(self.Copies)))), mostKeptBytes)
	present := len(others)+1 >= holders.size && (laggard == self || laggard.Votes && roster.reaches(laggard.Node))
	if laggard.Slow {
		allowed = min(allowed, keptForSlowBytes)
	}
	// A node that follows may only seem to lag, since its beats do.
	over := byMajority.bytes-byAll.bytes > allowed
	if overdue.heldFor(over) > time.Second || over && !present {
		return byMajority
	}
	return byAll
}

// trim drops the entries before one of the term's own batches. So a node that has
// missed some meets a gap, never a deposed owner's batch that happens to fit.
func (t *term) trim(first ledgerLine) error {
	ctx, cancel := context.WithTimeout(t.ctx, callTimeout)
	defer cancel()
	if err := t.handle.Purge(ctx, jetstream.WithPurgeSequence(first.sequence)); err != nil {
		return err
	}
	t.ledger.trimTo(first)
	return nil
}

// deleteStreamsAside deletes the files of an accepted loss, if the node needs their room.
func (n *Node) deleteStreamsAside() {
	dir := n.config.asideDir()
	if _, err := os.Stat(dir); err != nil || !n.LacksRoom() {
		return
	}
	n.config.Logger.Warn("deleting the stream files that were set aside, since the disk is full", "path", dir)
	if err := disk.RemoveAll(vfs.Default, dir); err != nil {
		n.config.Logger.Error("cannot delete the stream files that were set aside", "error", err)
	}
}

// tendDisk keeps room free on this node's disk.
func (n *Node) tendDisk(ctx context.Context) {
	var restUntil time.Time
	for ; ctx.Err() == nil; pause(ctx, superviseEvery) {
		// If history makes too little room, it is backlogs that fill the disk.
		if time.Now().After(restUntil) && !n.broker.KeepFree() {
			restUntil = time.Now().Add(2 * time.Second)
		}
		n.deleteStreamsAside()
		if n.broker.FreeBytes() > 2*marginBytes {
			continue
		}
		for _, r := range *n.replicas.Load() {
			if _, aside := r.channel.StoredBytes(); aside > 0 && r.awaitConsent(ctx) == nil {
				if err := r.deleteAside(aside); err != nil {
					r.logger.Error("cannot delete the files that were set aside", "error", err)
				}
			}
		}
	}
}
