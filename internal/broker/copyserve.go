package broker

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
	"github.com/callsign-mq/callsign/internal/storage/txlog"
)

// A node that the stream cannot bring up to date asks another for
//
//	batches   those after its tip, if the other's log still has them and continues its own
//	log       else the log's files, as far as it lacks them, until few are new
//	state     then the checkpoint that goes with the last of these; then batches again
//
// Each request says how far the node has come, so a broken one is just made again. Files
// are named by fingerprints, which outlive a restart of either node. Batches are the same
// on every node. Only the checkpoint needs its source to have kept it (see copyHolds).
//
// Requests and replies are gobs. A copyReply is followed by batchFrames, the bare bytes
// of files, or datadir.StatePieces.
type copyKind uint8

const (
	wantBatches copyKind = iota + 1
	wantLog
	wantState
)

type copyRequest struct {
	Kind copyKind
	// Tip is the node's own, or for the log the least that it can use.
	Tip        Tip
	LastDigest uint64 // of the batch at its tip, or zero if it no longer has that

	Has       map[uint64]int64 // see datadir.Incoming.Has
	LastRound int64            // the checkpoint is wanted if no more bytes of the log are new

	Offer uint64
	From  []byte
}

type copyReply struct {
	Refusal    string
	Offer      datadir.Offer
	BatchBytes int64 // roughly, to the log's end
}

// A batchFrame without a batch ends the reply.
type batchFrame struct {
	Batch message.Batch
	More  bool // the log goes on
}

// replyBytes of batches end a reply, so that the hold on the log moves on.
const replyBytes = 64 << 20

const copyBufferBytes = 256 << 10

// A replyWriter writes gobs and bare bytes.
type replyWriter struct {
	*bufio.Writer
	*gob.Encoder
}

func (w replyWriter) refuse(why error) error { return w.Encode(copyReply{Refusal: why.Error()}) }

// A renewingWriter keeps a node's hold for as long as the node reads.
type renewingWriter struct {
	io.Writer
	holds *copyHolds
	node  string
}

func (w renewingWriter) Write(p []byte) (int, error) {
	defer w.holds.renew(w.node)
	return w.Writer.Write(p)
}

// ServeCopy answers a request that another node has given to its Source.Ask. After an
// error the reply is cut short, which that node notices.
func (ch *Channel) ServeCopy(node string, from io.Reader, to io.Writer) error {
	var request copyRequest
	if err := gob.NewDecoder(from).Decode(&request); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	e := ch.engine.Load()
	stored, hasFiles := e.storage.(*diskStorage)
	if hasFiles {
		to = renewingWriter{to, &stored.holds, node}
	}
	buffer := bufio.NewWriterSize(to, copyBufferBytes)
	w := replyWriter{buffer, gob.NewEncoder(buffer)}
	err := e.core.err()
	switch {
	case err != nil: // not a refusal, since it will soon be open again
	case !hasFiles:
		err = w.refuse(errors.New("it has no files of the channel"))
	case request.Kind == wantBatches:
		err = stored.serveBatches(node, request, w)
	case request.Kind == wantLog:
		err = stored.serveLog(node, request, w)
	case request.Kind == wantState:
		err = stored.serveState(node, request, w)
	default:
		err = w.refuse(fmt.Errorf("it knows no request of kind %d", request.Kind))
	}
	if err != nil {
		return ch.noteReadDamage(e.core, err)
	}
	return w.Flush()
}

var errEnough = errors.New("no more batches are wanted")

func (d *diskStorage) serveBatches(node string, request copyRequest, w replyWriter) error {
	own, after := *d.upkeep.commits.tip.Load(), request.Tip
	d.holds.set(node, &copyHold{fromBatch: after.Index})
	log := d.log.Snapshot()
	defer log.Close()
	if err := checkHistory(log, own, after, request.LastDigest); err != nil {
		d.holds.set(node, nil)
		return w.refuse(err)
	}
	if err := w.Encode(copyReply{BatchBytes: log.BytesAfter(after.Index)}); err != nil {
		return err
	}
	var sent int64
	err := log.Replay(after.Index, func(b message.Batch) error {
		if sent >= replyBytes {
			return errEnough
		}
		sent += batchBytes(b)
		return w.Encode(batchFrame{Batch: b})
	})
	more := errors.Is(err, errEnough)
	if err != nil && !more {
		return err
	}
	if !more {
		d.holds.set(node, nil)
	}
	return w.Encode(batchFrame{More: more})
}

// checkHistory returns nil if a log, which has come at least to its own tip, has every
// batch after another's tip, and the same history up to there. One writer made all of a
// term's batches; across terms, the other's last batch must be in this log too.
func checkHistory(log *txlog.Snapshot, own, other Tip, lastDigest uint64) error {
	switch {
	case other.Compare(own) > 0 || other.Index > own.Index:
		return errors.New("its log has not come further")
	case log.Continues(other.Index) != nil:
		return errors.New("its log has been compacted")
	case other.Term != own.Term && (lastDigest == 0 || digestOfBatch(log, other.Index) != lastDigest):
		return errors.New("its log is not known to have the same history")
	}
	return nil
}

// digestOfBatch returns zero if the batch cannot be read.
func digestOfBatch(log *txlog.Snapshot, index uint64) (digest uint64) {
	if index == 0 {
		return 0
	}
	_ = log.Replay(index-1, func(b message.Batch) error { // the digest tells
		sum := xxh3.New()
		fmt.Fprintln(sum, b.Index, b.First, b.Count, b.Time, xxh3.Hash(b.Records), xxh3.Hash(b.Messages))
		digest = sum.Sum64() | 1
		return errEnough
	})
	return digest
}

func (d *diskStorage) serveLog(node string, request copyRequest, w replyWriter) error {
	d.holds.set(node, nil)
	own := *d.upkeep.commits.tip.Load()
	if own.Compare(request.Tip) < 0 {
		return w.refuse(fmt.Errorf("its copy ends at batch %d, and does not have batch %d", own.Index, request.Tip.Index))
	}
	snapshot, err := d.snapshot()
	if err != nil {
		return err
	}
	offer := datadir.Offer{Term: own.Term, Index: own.Index, Log: snapshot.LogFiles(), StateBytes: d.state.Bytes()}
	if offer.Lacking(request.Has) <= request.LastRound {
		offer.ID = rand.Uint64() | 1
		d.holds.set(node, &copyHold{offer: offer.ID, snapshot: snapshot.DetachState(), fromBatch: snapshot.LastIndex()})
	} else {
		snapshot.DetachState().Close()
	}
	defer snapshot.Close()
	if err := w.Encode(copyReply{Offer: offer}); err != nil {
		return err
	}
	return snapshot.SendLog(w.Writer, request.Has)
}

func (d *diskStorage) serveState(node string, request copyRequest, w replyWriter) error {
	piece, err := d.holds.statePiece(node, request.Offer, request.From)
	if err != nil {
		return w.refuse(d.channel.noteDamage(err))
	}
	if err := w.Encode(copyReply{}); err != nil {
		return err
	}
	for {
		if err := w.Encode(piece); err != nil || len(piece.Next) == 0 {
			return err
		}
		if piece, err = d.holds.statePiece(node, request.Offer, piece.Next); err != nil {
			return err
		}
	}
}
