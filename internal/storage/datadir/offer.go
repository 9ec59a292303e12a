package datadir

import (
	"io"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/storage/state"
	"github.com/callsign-mq/callsign/internal/storage/txlog"
)

// An Offer describes a snapshot of a channel to a node that copies it.
type Offer struct {
	// ID is zero unless the snapshot's checkpoint is kept for that node to fetch.
	ID uint64
	// The log has come at least as far as this batch.
	Term  channel.Term
	Index uint64

	Log        []txlog.File
	StateBytes int64 // an estimate
}

func (o *Offer) code(c *codec.Coder) {
	codec.Uint(c, &o.ID)
	codec.Uint(c, &o.Term)
	codec.Uint(c, &o.Index)
	codec.Uint(c, &o.StateBytes)
	codec.List(c, &o.Log, func(f *txlog.File) {
		codec.String(c, &f.Name)
		codec.Uint(c, &f.Size)
		codec.Uint(c, &f.Fingerprint)
	})
}

// Lacking returns how many bytes of the log are new to a node with the given Incoming.Has.
func (o *Offer) Lacking(has map[uint64]int64) (bytes int64) {
	for _, f := range o.Log {
		bytes += f.Size - has[f.Fingerprint]
	}
	return bytes
}

// LogFiles lists the snapshot's log, for an Offer.
func (s *Snapshot) LogFiles() []txlog.File { return s.log.Files() }

// SendLog writes what Incoming.ReceiveLog reads.
func (s *Snapshot) SendLog(w io.Writer, has map[uint64]int64) error { return s.log.CopyRest(w, has) }

// A StateSnapshot is a snapshot's checkpoint without its log.
type StateSnapshot struct{ *state.Snapshot }

// DetachState leaves the snapshot only its log, which can then be closed first.
func (s *Snapshot) DetachState() *StateSnapshot {
	detached := &StateSnapshot{s.state}
	s.state = nil
	return detached
}

// A StatePiece is a part of a checkpoint.
type StatePiece struct {
	Entries []byte
	Next    []byte // the key from which the next piece begins; empty after the last
}

// PieceFrom returns the piece of the checkpoint that begins from a key.
func (s *StateSnapshot) PieceFrom(from []byte) (p StatePiece, err error) {
	p.Entries, p.Next, err = s.Piece(from)
	return p, err
}
