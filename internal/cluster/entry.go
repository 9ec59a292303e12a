package cluster

import (
	"fmt"
	"iter"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/core/channel"
)

// An entry is one message of a channel's stream. Its first field is its kind:
//
//	1  after  index  first  count  time  messages  records  senders
//	2  term  index  offset  total  bytes
//	3  an entry of another kind, as an S2 block
//
// The first has a batch, and the term of the batch that it was written after. If
// that is too large, it is cut into entries of the second kind, which count only if
// they follow each other in the stream with nothing between them. Every node writes an
// entry twice before its log does, so the third kind saves more time than it takes.
// Format 1 had only the first kind, without the senders.
const (
	wholeEntry uint8 = iota + 1
	pieceEntry
	compressedEntry
)

const (
	// pieceBytes is large beside the cost of a sync, and crosses a slow link within seconds.
	pieceBytes = 512 << 10
	// Below leastCompressedBytes an entry's size adds little to its cost.
	leastCompressedBytes = 8 << 10
	// keptBufferBytes is above a usual batch.
	keptBufferBytes = 4 << 20
)

// A chainedBatch is what an entry of the first kind holds.
type chainedBatch struct {
	after channel.Term
	batch message.Batch
}

func (e *chainedBatch) fields(c *codec.Coder) {
	codec.Uint(c, new(wholeEntry))
	codec.Uint(c, &e.after)
	codec.Uint(c, &e.batch.Index)
	codec.Uint(c, &e.batch.First)
	codec.Uint(c, &e.batch.Count)
	codec.Uint(c, &e.batch.Time)
	codec.Bytes(c, &e.batch.Messages)
	codec.Bytes(c, &e.batch.Records)
	if c.More() {
		codec.Bytes(c, &e.batch.Senders.Runs)
	}
	e.batch.Senders.First = e.batch.First
}

type piece struct {
	term          channel.Term
	index         uint64
	offset, total uint64
	bytes         []byte
}

func (p *piece) fields(c *codec.Coder) {
	codec.Uint(c, new(pieceEntry))
	codec.Uint(c, &p.term)
	codec.Uint(c, &p.index)
	codec.Uint(c, &p.offset)
	codec.Uint(c, &p.total)
	codec.Bytes(c, &p.bytes)
}

// A splitter makes entries of batches.
type splitter struct{ whole, piece, compressed []byte }

// entries yields the entries of a term's batch. Each is valid until the next.
func (s *splitter) entries(term channel.Term, e chainedBatch) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		out := codec.Encoder(s.whole[:0])
		e.fields(out)
		whole := out.Buffer()
		if len(whole) <= keptBufferBytes {
			s.whole = whole
		}
		if len(whole) <= pieceBytes {
			yield(s.compress(whole))
			return
		}
		// Equal pieces leave no small one at the end, which would cost a sync of its own.
		pieces := (len(whole) + pieceBytes - 1) / pieceBytes
		size := (len(whole) + pieces - 1) / pieces
		for offset := 0; offset < len(whole); offset += size {
			out := codec.Encoder(s.piece[:0])
			(&piece{term, e.batch.Index, uint64(offset), uint64(len(whole)), whole[offset:min(len(whole), offset+size)]}).fields(out)
			s.piece = out.Buffer()
			if !yield(s.compress(s.piece)) {
				return
			}
		}
	}
}

// compress returns the entry itself unless that saves an eighth.
func (s *splitter) compress(entry []byte) []byte {
	if len(entry) < leastCompressedBytes {
		return entry
	}
	most := s2.MaxEncodedLen(len(entry))
	s.compressed = slices.Grow(append(s.compressed[:0], compressedEntry), most)
	size := 1 + len(s2.Encode(s.compressed[1:1+most], entry))
	if size > len(entry)-len(entry)/8 {
		return entry
	}
	return s.compressed[:size]
}

// A joiner makes batches of entries.
type joiner struct {
	begun    piece  // with all the bytes so far
	next     uint64 // the sequence number of the entry that may continue it
	expanded []byte // the last compressed entry
}

// add returns the batch that an entry completes, if any. The batch is valid as long as
// data is, and until the next call. Such an entry may be added again.
func (j *joiner) add(sequence uint64, data []byte) (*chainedBatch, error) {
	if len(data) > 0 && data[0] == compressedEntry {
		var err error
		if j.expanded, err = s2.Decode(j.expanded[:cap(j.expanded)], data[1:]); err != nil {
			return nil, fmt.Errorf("entry %d of the stream: %w", sequence, err)
		}
		data = j.expanded
	}
	if len(data) > 0 && data[0] > pieceEntry {
		return nil, fault.New(fault.Unsupported, "entry %d of the stream was written by a newer release of Callsign; upgrade this node", sequence)
	}
	if len(data) == 0 || data[0] != pieceEntry {
		j.begun, j.next = piece{}, 0
		return decodeBatch(sequence, data)
	}
	var p piece
	in := codec.Decoder(data)
	p.fields(in)
	switch begun := j.begun; {
	case in.Err() != nil:
		return nil, fmt.Errorf("entry %d of the stream: %w", sequence, in.Err())
	case p.offset == 0:
		buffer := j.begun.bytes[:0]
		if cap(buffer) > keptBufferBytes {
			buffer = nil
		}
		j.begun = piece{term: p.term, index: p.index, bytes: slices.Grow(buffer, int(min(p.total, keptBufferBytes)))}
	case sequence != j.next || p.term != begun.term || p.index != begun.index || p.offset != uint64(len(begun.bytes)):
		j.begun, j.next = piece{}, 0
		return nil, nil
	}
	joined := append(j.begun.bytes, p.bytes...) //nolint:gocritic // the last piece leaves j as it is
	if uint64(len(joined)) >= p.total {
		return decodeBatch(sequence, joined)
	}
	j.begun.bytes, j.next = joined, sequence+1
	return nil, nil
}

func decodeBatch(sequence uint64, data []byte) (*chainedBatch, error) {
	e, in := new(chainedBatch), codec.Decoder(data)
	e.fields(in)
	if in.Err() != nil {
		return nil, fmt.Errorf("entry %d of the stream: %w", sequence, in.Err())
	}
	return e, nil
}
