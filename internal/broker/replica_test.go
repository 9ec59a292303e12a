package broker_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

type replicatedBatch struct {
	after channel.Term
	batch message.Batch
}

// A recorder is a Replicator that takes every batch, as if there were no rival.
type recorder struct {
	mu          sync.Mutex
	after, term channel.Term
	batches     []replicatedBatch
	refuse      bool
	afterLoss   bool
}

func (r *recorder) Leased() bool    { return !r.refuse }
func (r *recorder) AfterLoss() bool { return r.afterLoss }
func (r *recorder) Room() int64     { return 1 << 40 }

func (r *recorder) Replicate(b message.Batch) bool {
	b.Messages, b.Records, b.Senders.Runs = slices.Clone(b.Messages), slices.Clone(b.Records), slices.Clone(b.Senders.Runs)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batches, r.after = append(r.batches, replicatedBatch{r.after, b}), r.term
	return !r.refuse
}

type replicaCopy struct {
	*broker.Channel
	t      *testing.T
	broker *broker.Broker
}

func openCopy(t *testing.T) replicaCopy { return openCopyOn(t, vfs.NewMem()) }

func openCopyOn(t *testing.T, fs vfs.FS) replicaCopy {
	b, err := broker.Open(broker.Config{Dir: "data", FS: fs, Replicated: true, Channels: map[string]broker.ChannelConfig{
		"c": {Rules: channel.Settings{Persistence: channel.Persistent}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return replicaCopy{b.Channel("c"), t, b}
}

func (c replicaCopy) tip() (tip broker.Tip) {
	testproc.Eventually(c.t, "the copy to open", func() bool {
		err := c.Sync()
		if err == nil {
			tip, err = c.Tip()
		}
		return err == nil
	})
	return tip
}

func (c replicaCopy) lead(random uint32) *recorder {
	tip := c.tip()
	r := &recorder{after: tip.Term, term: tip.Term.Next(random)}
	if err := c.Lead(tip, r.term, r); err != nil {
		c.t.Fatal(err)
	}
	return r
}

func (c replicaCopy) follow(batches ...replicatedBatch) {
	for _, b := range batches {
		if err := c.Follow(b.after, b.batch); err != nil {
			c.t.Fatal(err)
		}
	}
}

type deafMailbox struct{}

func (deafMailbox) Post(channel.Event) {}

// logon commits one batch, which stores a name.
func (c replicaCopy) logon(name string) error {
	return c.Change(func(core *channel.Channel) {
		core.Logon(channel.Logon{Name: name, Protocol: channel.Protocol{Name: "native"}, RunID: channel.NewRunID()}, deafMailbox{})
	})
}

func (c replicaCopy) wantNames(want ...string) {
	c.t.Helper()
	c.lead(9)
	var got []string
	err := c.View(func(core *channel.Channel) {
		got = slices.AppendSeq(slices.Collect(core.StoredNames("", channel.NeverYield)), core.UnsavedNames())
	})
	slices.Sort(got)
	got = slices.Compact(got)
	if err != nil || !slices.Equal(got, want) {
		c.t.Errorf("the copy has the names %q (%v), want %q", got, err, want)
	}
}

func TestFollowerIgnoresADeposedOwnersBatches(t *testing.T) {
	old, heir, witness := openCopy(t), openCopy(t), openCopy(t)
	first := old.lead(1)
	if err := old.logon("agreed"); err != nil {
		t.Fatal(err)
	}
	agreed := first.batches
	heir.follow(agreed...)
	second := heir.lead(2)
	if err := errors.Join(old.logon("stale 1"), old.logon("stale 2"), heir.logon("fresh")); err != nil {
		t.Fatal(err)
	}
	// The second stale batch has the very index that is due when it arrives.
	stale := first.batches[len(agreed):]
	witness.follow(slices.Concat(agreed, agreed, second.batches[:1], stale, second.batches[1:])...)
	if witness.tip() != heir.tip() {
		t.Errorf("the witness is at %v, the owner at %v", witness.tip(), heir.tip())
	}
	witness.wantNames("agreed", "fresh")
}

func TestUnreplicatedBatchIsNeitherStoredNorAnswered(t *testing.T) {
	c := openCopy(t)
	if err := c.logon("early"); !errors.Is(err, fault.Unavailable) {
		t.Errorf("a follower answered a command with %v", err)
	}
	r := c.lead(1)
	before := c.tip()
	r.refuse = true
	if err := c.logon("lost"); !errors.Is(err, fault.Unavailable) {
		t.Errorf("a batch that was not replicated ended with %v", err)
	}
	if c.tip() != before || c.Leading() {
		t.Errorf("the copy has gone from %v to %v; leading: %v", before, c.tip(), c.Leading())
	}
	c.wantNames()
}
