package broker

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/callsign-mq/callsign/internal/storage/datadir"
)

// lastRoundBytes is how much of the log may come along with the checkpoint. Until the
// copy has caught up after that, its source compacts nothing newer.
const lastRoundBytes = 128 << 20

// ErrRefused says that another node cannot give what it was asked for. Asking again will not help.
var ErrRefused = errors.New("the node refused")

// A Source is another node with a copy of the channel.
type Source struct {
	Node string
	// Ask has that node's ServeCopy answer a request.
	Ask func(request io.Reader) (io.ReadCloser, error)
}

// fetching is how far a copy has come in catching up from a Source.
type fetching struct {
	mu       sync.Mutex // held while the files that have arrived are used
	load     sync.Once
	incoming *datadir.Incoming

	batchBytes, allBatchBytes atomic.Int64
}

// incoming returns the files that have arrived. They are discarded before the copy
// takes another batch, so they always have all that it has.
func (ch *Channel) incoming() *datadir.Incoming {
	f := &ch.fetching
	f.load.Do(func() { f.incoming = ch.broker.dir.Incoming(ch.name) })
	return f.incoming
}

// CopyProgress returns how many bytes have come from other nodes, of about how many.
// Both are zero unless the copy is catching up in that way.
func (ch *Channel) CopyProgress() (done, total int64) {
	if done, total = ch.incoming().Progress(); total > 0 {
		return done, total
	}
	done = ch.fetching.batchBytes.Load()
	return done, max(done, ch.fetching.allBatchBytes.Load())
}

// A PartialCopy is what a broken CopyFiles has left.
type PartialCopy struct {
	Source string // empty if there is none
	Bytes  int64
	Tip    Tip // that the source had reached
}

// PartialCopy waits for a CopyFiles under way.
func (ch *Channel) PartialCopy() (p PartialCopy) {
	ch.fetching.mu.Lock()
	defer ch.fetching.mu.Unlock()
	source, offer := ch.incoming().Offer()
	p.Source, p.Tip = source, Tip{offer.Term, offer.Index}
	p.Bytes, _ = ch.incoming().Progress()
	return p
}

// DiscardPartialCopy deletes what a broken CopyFiles has left, if anything.
func (ch *Channel) DiscardPartialCopy() error {
	if _, total := ch.incoming().Progress(); total == 0 {
		return nil
	}
	ch.fetching.mu.Lock()
	defer ch.fetching.mu.Unlock()
	return ch.incoming().Discard()
}

// discardIdlePartialCopy is DiscardPartialCopy unless a CopyFiles is under way, which
// notices a full disk by itself.
func (ch *Channel) discardIdlePartialCopy() {
	if _, total := ch.incoming().Progress(); total == 0 {
		return
	}
	idle := ch.fetching.mu.TryLock()
	if !idle {
		return
	}
	defer ch.fetching.mu.Unlock()
	ch.logger.Warn("deleting a copy that had partly arrived, since the disk is full")
	if err := ch.incoming().Discard(); err != nil {
		ch.logger.Error("cannot delete a copy that had partly arrived", "error", err)
	}
}

// A replyReader reads gobs and bare bytes.
type replyReader struct {
	copyReply
	*bufio.Reader
	*gob.Decoder
	io.Closer
}

func (s Source) request(request copyRequest) (*replyReader, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(request); err != nil {
		return nil, err
	}
	body, err := s.Ask(&encoded)
	if err != nil {
		return nil, err
	}
	buffer := bufio.NewReaderSize(body, copyBufferBytes)
	r := &replyReader{Reader: buffer, Decoder: gob.NewDecoder(buffer), Closer: body}
	err = r.Decode(&r.copyReply)
	if err == nil && r.Refusal != "" {
		err = fmt.Errorf("%w: %s", ErrRefused, r.Refusal)
	}
	if err != nil {
		return nil, errors.Join(err, body.Close())
	}
	return r, nil
}

// CopyBatches has a following copy store the batches that another node's log has after
// its tip. What it has stored stays after an error, so any node can go on from there.
func (ch *Channel) CopyBatches(source Source) error {
	defer ch.fetching.batchBytes.Store(0)
	defer ch.fetching.allBatchBytes.Store(0)
	for {
		more, err := ch.fetchBatches(source)
		if err = errors.Join(err, ch.Sync()); err != nil || !more {
			return err
		}
	}
}

func (ch *Channel) fetchBatches(source Source) (more bool, err error) {
	e := ch.engine.Load()
	if err := e.core.err(); err != nil {
		return false, err
	}
	request := copyRequest{Kind: wantBatches, Tip: *e.commits.tip.Load()}
	if stored, hasFiles := e.storage.(*diskStorage); hasFiles {
		log := stored.log.Snapshot()
		request.LastDigest = digestOfBatch(log, request.Tip.Index)
		log.Close()
	}
	reply, err := source.request(request)
	if err != nil {
		return false, err
	}
	defer reply.Close()
	ch.fetching.allBatchBytes.Store(ch.fetching.batchBytes.Load() + reply.BatchBytes)
	for {
		var frame batchFrame
		if err := reply.Decode(&frame); err != nil || frame.Batch.Index == 0 {
			return frame.More, err
		}
		if err := e.core.err(); err != nil { // the next engine's tip may be another
			return false, err
		}
		if err := ch.Follow(e.commits.tip.Load().Term, frame.Batch); err != nil {
			return false, err
		}
		ch.fetching.batchBytes.Add(batchBytes(frame.Batch))
	}
}

// CopyFiles swaps a following copy's files for another node's, which must have come at
// least as far as a given tip. The old ones stay in use until the new ones are complete.
// After an error the next call goes on from what has arrived, even after a restart.
func (ch *Channel) CopyFiles(source Source, atLeast Tip, old datadir.Fate) error {
	ch.fetching.mu.Lock()
	defer ch.fetching.mu.Unlock()
	in := ch.incoming()
	err := ch.fetchFiles(source, atLeast, in)
	if err == nil {
		err = ch.changeFiles(func(*datadir.Dir) error { return in.Install(old) })
	}
	if errors.Is(err, syscall.ENOSPC) {
		return errors.Join(fmt.Errorf("%w: %w", ErrNoRoom, err), in.Discard())
	}
	if err == nil && old != datadir.Deleted {
		ch.logger.Warn("this node's old copy of the channel has been set aside", "path", ch.broker.dir.FormerPath(ch.name, old))
	}
	return err
}

func (ch *Channel) fetchFiles(source Source, atLeast Tip, in *datadir.Incoming) error {
	node, offer := in.Offer()
	offered := Tip{offer.Term, offer.Index}
	if own, _ := ch.Tip(); node != "" && offered.Compare(own) < 0 { // it would take the copy back
		if err := in.Discard(); err != nil {
			return err
		}
	} else if node != "" && offered.Compare(atLeast) < 0 {
		atLeast = offered // it was enough then, and the copy has taken nothing since
	}
	if node != source.Node {
		in.ForgetState()
	}
	// Each round brings what was written during the last. They end even if that does not shrink.
	for lastRound := int64(lastRoundBytes); !in.AwaitsState(); lastRound *= 2 {
		if err := ch.fetchLog(source, copyRequest{Kind: wantLog, Tip: atLeast, Has: in.Has(), LastRound: lastRound}, in); err != nil {
			return err
		}
	}
	return ch.fetchState(source, in)
}

func (ch *Channel) fetchLog(source Source, request copyRequest, in *datadir.Incoming) error {
	reply, err := source.request(request)
	if err != nil {
		return err
	}
	defer reply.Close()
	if err := in.Accept(source.Node, reply.Offer); err != nil {
		return err
	}
	return in.ReceiveLog(ch.broker.disk.limitCopy(reply.Reader))
}

func (ch *Channel) fetchState(source Source, in *datadir.Incoming) error {
	from, done := in.StateFrom()
	if done {
		return nil
	}
	_, offer := in.Offer()
	reply, err := source.request(copyRequest{Kind: wantState, Offer: offer.ID, From: from})
	if errors.Is(err, ErrRefused) {
		in.ForgetState()
	}
	if err != nil {
		return err
	}
	defer reply.Close()
	return in.ReceiveState(func() (piece datadir.StatePiece, err error) {
		if err := reply.Decode(&piece); err != nil {
			return piece, err
		}
		if !ch.broker.disk.fitsCopy(int64(len(piece.Entries))) {
			return piece, syscall.ENOSPC
		}
		return piece, nil
	})
}
