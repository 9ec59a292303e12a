package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/nats-io/nats.go/jetstream"
)

func (t *term) Replicate(b message.Batch) bool {
	after := t.id
	if b.Index == t.base.Index+1 {
		after = t.base.Term
	}
	t.pace(len(b.Messages) + len(b.Records))
	if t.ctx.Err() != nil {
		return false
	}
	t.offered.Store(b.Index)
	first, size := t.sequence+1, 0
	for entry := range t.splitter.entries(t.id, chainedBatch{after, b}) {
		t.doubtedFrom.Store(t.node.roster.now() + int64(settleTime))
		if err := t.stream.append(t.ctx, t.sequence, entry); err != nil {
			t.end(fmt.Errorf("%w: %w", errNotReplicated, err))
			return false
		}
		t.sequence, size = t.sequence+1, size+len(entry)
	}
	t.doubtedFrom.Store(0)
	t.ledger.add(b.Index, first, size)
	return true
}

var errNotReplicated = errors.New("cannot replicate a batch")

// append returns nil once data is synced on a majority, right after the entry with
// the given sequence number.
func (s stream) append(ctx context.Context, last uint64, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	ack, err := s.bus.js.Publish(ctx, s.subject, data, jetstream.WithExpectLastSequence(last), jetstream.WithRetryAttempts(0))
	if err == nil && ack.Sequence != last+1 {
		err = fmt.Errorf("the batch became entry %d, not %d", ack.Sequence, last+1)
	}
	return err
}
