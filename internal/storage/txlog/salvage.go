package txlog

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// A Loss is positions whose messages are gone. Where the log had been compacted,
// some of them may have been removed before, as no longer needed.
type Loss struct {
	message.Range
	// The times of the sound frames around it, in Unix microseconds; 0 if there is none.
	After, Before int64
}

// Salvaged is the outcome of Salvage.
type Salvaged struct {
	Losses []Loss
	// EndLost says that the log's end is gone or cannot be told, so more may be lost than is known.
	EndLost bool
	// RecordsLost says that some batches after the checkpoint have lost their records.
	RecordsLost bool
	// Absent is every position below the head that the new log does not have.
	Absent message.Ranges
}

// Salvage makes, in the new folder to, a sound log from what is sound in from,
// which it leaves alone. The new log continues a checkpoint that has the given
// index and head.
//
// Sound segments are linked. Of the others, the messages up to the checkpoint go
// to a sparse segment. Later batches are numbered anew, so that none is missing.
// One that is not whole gives up its records, which count its messages, and
// each of its sound frames becomes a batch.
func Salvage(fs vfs.FS, from, to string, index uint64, head message.Position) (Salvaged, error) {
	s := salvager{from: folder{fs, from}, to: folder{fs, to}, checkpoint: index, last: index, seen: index, next: 1, listedTo: 1}
	err := s.run(head)
	if s.builder != nil {
		err = s.builder.close(err)
	}
	if err != nil {
		return Salvaged{}, fmt.Errorf("salvage the log: %w", err)
	}
	return s.Salvaged, nil
}

type salvager struct {
	Salvaged
	from, to   folder
	checkpoint uint64
	out        manifest
	builder    *builder
	lastID     uint64

	last     uint64           // the new log's last batch
	seen     uint64           // the old index of the last batch that is accounted for
	reached  uint64           // the highest old index in a sound frame
	next     message.Position // after the last sound frame
	listedTo message.Position // after the last segment
	time     int64            // of the last sound frame
	batch    []frame          // the sound frames so far of one batch after the checkpoint
}

func (s *salvager) run(head message.Position) error {
	inv, err := s.from.takeInventory()
	if err != nil {
		return err
	}
	if err := disk.MakeDir(s.to.fs, s.to.dir); err != nil {
		return err
	}
	s.out.floor, s.out.floorTime = max(inv.floor, 1), inv.floorTime
	for _, old := range inv.segments {
		s.lastID = max(s.lastID, old.id)
	}
	listed := inv.damage == nil
	for i, old := range inv.segments {
		if err := s.take(old, listed, i == len(inv.segments)-1); err != nil {
			return err
		}
		if !listed {
			s.guessFloor(s.time)
		}
	}

	head = max(head, s.next, s.listedTo)
	s.Absent = s.Absent.Add(message.Range{From: s.next, To: head})
	s.EndLost = s.EndLost || s.reached < s.checkpoint
	if s.EndLost {
		// Without the manifest, this may also be a log that compaction had emptied.
		s.lose(max(s.next, s.listedTo), head, 0)
	}
	if !listed {
		s.guessFloor(time.Now().UnixMicro())
	}
	if len(s.out.segments) == 0 || s.out.active().length > 0 {
		s.lastID++
		active := (&summary{Range: message.Range{To: head}, last: s.last}).successor(s.lastID)
		if err := s.to.createEmpty(active); err != nil {
			return err
		}
		s.out.segments = append(s.out.segments, active)
	}
	if err := s.linkTornTails(); err != nil {
		return err
	}
	return s.to.writeManifest(s.out)
}

// guessFloor raises the floor above all that is absent so far, none of which was
// stored after the given time.
func (s *salvager) guessFloor(unixMicro int64) {
	if n := len(s.Absent); n > 0 && s.Absent[n-1].To > s.out.floor {
		s.out.floor, s.out.floorTime = s.Absent[n-1].To, unixMicro
	}
}

// take links a segment if it is sound and fits, and otherwise copies its frames.
func (s *salvager) take(old summary, listed, last bool) error {
	absent, next, latest := message.Ranges(nil), s.next, s.time
	w, err := s.from.walk(old, listed, func(f *frame, _ bool) error {
		absent, next, latest = absent.Add(message.Range{From: next, To: max(next, f.First)}), max(next, f.Range().To), f.Time
		return nil
	})
	if err != nil {
		return err
	}
	s.reached = max(s.reached, w.last)
	continues := max(w.after, s.checkpoint) == s.last && s.seen == s.last && w.last >= s.last
	if w.damage == nil && w.From >= s.next && (w.length > 0 && w.last <= s.checkpoint || continues && (w.length > 0 || last)) {
		s.Absent, s.next, s.time = s.Absent.Union(absent), next, latest
		s.last, s.seen = max(s.last, w.last), max(s.seen, w.last)
		s.out.segments = append(s.out.segments, w.summary)
		err = vfs.LinkOrCopy(s.to.fs, s.from.segmentPath(old.id), s.to.segmentPath(old.id))
	} else {
		err = s.copyFrames(old, listed, last)
	}
	s.listedTo = max(s.listedTo, old.To)
	return err
}

func (s *salvager) copyFrames(old summary, listed, last bool) error {
	w, err := s.from.walk(old, listed, func(f *frame, afterHole bool) error {
		if f.First < s.next { // both the input and the output of a compaction are here
			if f.Range().To <= s.next {
				return nil
			}
			rest := new(frame)
			_, rest.Chunk = f.Cut(int(s.next - f.First))
			f = rest
		}
		if afterHole {
			s.lose(max(s.next, old.From), f.First, f.Time)
		}
		s.Absent = s.Absent.Add(message.Range{From: s.next, To: f.First})
		s.next, s.time = f.Range().To, f.Time
		if f.Index > s.checkpoint {
			return s.gather(f, afterHole)
		}
		if f.Count == 0 {
			return nil
		}
		return s.put(&frame{Batch: message.Batch{Chunk: f.Chunk}})
	})
	if err != nil {
		return err
	}
	if w.endsInHole {
		s.lose(max(s.next, old.From), old.To, old.time)
		s.EndLost = last && old.length == 0
		s.RecordsLost = s.RecordsLost || old.last > s.checkpoint
	}
	if err := s.flush(false); err != nil {
		return err
	}
	return s.endSegment()
}

func (s *salvager) lose(from, to message.Position, before int64) {
	if from < to {
		s.Losses = append(s.Losses, Loss{message.Range{From: from, To: to}, s.time, before})
	}
}

// gather adds a frame to its batch, and writes the batch once it is known
// whether it is whole.
func (s *salvager) gather(f *frame, afterHole bool) error {
	if afterHole {
		if err := s.flush(false); err != nil {
			return err
		}
	}
	s.RecordsLost = s.RecordsLost || f.Index > s.seen+1
	s.seen = max(s.seen, f.Index)
	kept := *f
	kept.Records, kept.Messages = bytes.Clone(f.Records), bytes.Clone(f.Messages)
	kept.Senders.Runs = bytes.Clone(f.Senders.Runs)
	s.batch = append(s.batch, kept)
	if !f.is(closesBatch) {
		return nil
	}
	return s.flush(s.batch[0].is(opensBatch))
}

func (s *salvager) flush(whole bool) error {
	batch := s.batch
	s.batch = nil
	for _, f := range batch {
		if !whole {
			f.flags, f.Records, s.RecordsLost = opensBatch|closesBatch, nil, true
		}
		f.Index = s.last + 1
		if err := s.put(&f); err != nil {
			return err
		}
		if f.is(closesBatch) {
			s.last++
		}
	}
	return nil
}

// put writes a frame to a segment of its kind: a sparse one if it has no index.
func (s *salvager) put(f *frame) error {
	sparse := f.Index == 0
	if s.builder == nil || s.builder.sparse != sparse {
		if err := s.endSegment(); err != nil {
			return err
		}
		s.lastID++
		start := (&summary{Range: message.Range{To: f.First}, last: max(f.Index, 1) - 1}).successor(s.lastID)
		start.sparse = sparse
		b, err := s.to.build(start)
		if err != nil {
			return err
		}
		s.builder = b
	}
	return s.builder.put(f)
}

func (s *salvager) endSegment() error {
	b := s.builder
	s.builder = nil
	if b == nil {
		return nil
	}
	err := b.close(nil)
	s.out.segments = append(s.out.segments, b.summary)
	return err
}

func (s *salvager) linkTornTails() error {
	names, err := s.from.fs.List(s.from.dir)
	if disk.IsAbsent(err) {
		return nil
	}
	for _, name := range names {
		if strings.HasSuffix(name, tornSuffix) {
			err = errors.Join(err, vfs.LinkOrCopy(s.to.fs, s.from.path(name), s.to.path(name)))
		}
	}
	return err
}
