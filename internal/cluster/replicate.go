package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	natsd "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/callsign-mq/callsign/internal/base/message"
)

const (
	// entriesInFlight lets the leader store one piece of a large batch while the other
	// nodes store those before it.
	entriesInFlight = 4
	// ackTimeout ends a term in which no entry gets through. A piece takes a quarter of
	// that at 100 kB a second.
	ackTimeout = 20 * time.Second
)

var errNotReplicated = errors.New("cannot replicate a batch")

func (t *term) Replicate(b message.Batch) bool {
	after := t.id
	if b.Index == t.base.Index+1 {
		after = t.base.Term
	}
	// Room is counted as the logs will need it, not as the entries are compressed.
	size := len(b.Messages) + len(b.Senders.Runs) + len(b.Records)
	t.pace(size)
	if t.ctx.Err() != nil {
		return false
	}
	t.offered.Store(b.Index)
	first := t.sequence + 1
	if err := t.appendBatch(chainedBatch{after, b}); err != nil {
		t.end(fmt.Errorf("%w: %w", errNotReplicated, err))
		return false
	}
	t.doubtedFrom.Store(0)
	t.ledger.add(b.Index, first, size+entryOverheadBytes)
	return true
}

// entryOverheadBytes is about what an entry adds to its batch.
const entryOverheadBytes = 32

// appendBatch returns nil once a batch's entries are synced on a majority, right after
// the term's last.
func (t *term) appendBatch(e chainedBatch) error {
	if err := t.sender.open(t.ctx, t.stream); err != nil {
		return err
	}
	sent := t.sequence
	for entry := range t.sender.entries(t.id, e) {
		if err := t.awaitAcks(sent, entriesInFlight-1); err != nil {
			return err
		}
		if err := t.sender.send(sent, entry); err != nil {
			return err
		}
		sent++
	}
	return t.awaitAcks(sent, 0)
}

// awaitAcks returns nil once no more than some of the entries that were sent are in flight.
func (t *term) awaitAcks(sent, inFlight uint64) error {
	for ; sent-t.sequence > inFlight; t.sequence++ {
		t.doubtedFrom.Store(t.node.roster.now() + int64(settleTime))
		if err := t.sender.awaitAck(t.ctx, t.sequence+1); err != nil {
			return err
		}
	}
	return nil
}

// An entrySender puts one term's entries into the stream. Its zero value is ready to open.
type entrySender struct {
	splitter
	conn    *nats.Conn
	request nats.Msg
	acks    chan *nats.Msg
	timeout *time.Timer
}

// open subscribes to acknowledgements until ctx ends, unless it has done so.
func (s *entrySender) open(ctx context.Context, to stream) error {
	if s.conn != nil {
		return nil
	}
	conn, acks := to.bus.conn, make(chan *nats.Msg, entriesInFlight)
	inbox, err := conn.ChanSubscribe(conn.NewInbox(), acks)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = inbox.Unsubscribe() }) // it fails only on a closed connection
	s.conn, s.acks, s.timeout = conn, acks, time.NewTimer(ackTimeout)
	s.request = nats.Msg{Subject: to.subject, Reply: inbox.Subject, Header: nats.Header{}}
	return nil
}

// send asks for an entry to follow the one with the given sequence number.
func (s *entrySender) send(last uint64, entry []byte) error {
	s.request.Header.Set(natsd.JSExpectedLastSeq, strconv.FormatUint(last, 10))
	s.request.Data = entry
	return s.conn.PublishMsg(&s.request)
}

// awaitAck returns nil if the oldest entry in flight is synced on a majority, under the
// given sequence number.
func (s *entrySender) awaitAck(ctx context.Context, sequence uint64) error {
	s.timeout.Reset(ackTimeout)
	defer s.timeout.Stop()
	select {
	case m := <-s.acks:
		return checkAck(m, sequence)
	case <-s.timeout.C:
		return fmt.Errorf("a majority has not stored an entry within %v", ackTimeout)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func checkAck(m *nats.Msg, sequence uint64) error {
	if len(m.Data) == 0 {
		return fmt.Errorf("the stream takes no entries (status %s)", m.Header.Get("Status"))
	}
	ack := natsd.JSPubAckResponse{PubAck: new(natsd.PubAck)}
	if err := json.Unmarshal(m.Data, &ack); err != nil {
		return err
	}
	if err := ack.ToError(); err != nil {
		return err
	}
	if ack.Sequence != sequence {
		return fmt.Errorf("it became entry %d, not %d", ack.Sequence, sequence)
	}
	return nil
}
