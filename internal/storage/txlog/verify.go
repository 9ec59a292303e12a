package txlog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// Findings are what a reading of every file of a log shows.
type Findings struct {
	Messages  int   // that are sound
	Bytes     int64 // of the frames that are sound
	TornBytes int64 // of an unfinished write, which the next Open will cut off
	Damage    []*DamageError
	// Complete says that the log is sound and has every batch since its first.
	Complete bool
}

// Verify checks every frame of the log in dir, and changes nothing. The error
// is for a file that could not be read at all.
func Verify(fs vfs.FS, dir string) (Findings, error) {
	var found Findings
	d := folder{fs, dir}
	inv, err := d.takeInventory()
	if err != nil {
		return found, fmt.Errorf("verify the log: %w", err)
	}
	if inv.damage != nil {
		found.Damage = append(found.Damage, inv.damage)
	}
	for i, s := range inv.segments {
		w, err := d.walk(s, inv.damage == nil, func(*frame, bool) error { return nil })
		if err != nil {
			return found, fmt.Errorf("verify the log: %w", err)
		}
		inv.segments[i] = w.summary
		found.Messages += w.count
		found.Bytes += w.soundBytes
		found.TornBytes += w.tornBytes
		found.Damage = append(found.Damage, w.damage...)
	}
	found.Complete = found.Damage == nil && inv.segments != nil && d.checkReplay(inv.manifest, 0) == nil
	return found, nil
}

// An inventory is the manifest or, if that is damaged, a guess from the files.
// A guessed summary says only where its segment starts.
type inventory struct {
	manifest
	damage *DamageError
}

func (d folder) takeInventory() (inv inventory, err error) {
	inv.manifest, _, err = d.survey()
	if err == nil || disk.IsAbsent(err) {
		return inv, nil
	}
	if !errors.As(err, &inv.damage) {
		return inv, err
	}
	inv.manifest = manifest{}
	names, err := d.fs.List(d.dir)
	for i := 0; i < len(names) && err == nil; i++ {
		if id, ok := fileID(names[i], segmentSuffix); ok {
			err = d.guess(id, &inv.segments)
		}
	}
	slices.SortFunc(inv.segments, func(a, b summary) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.id, b.id))
	})
	if err == nil {
		inv.segments, err = d.withoutUnfinished(inv.segments)
	}
	return inv, err
}

// withoutUnfinished drops a segment that has only a torn tail, and the output of a
// compaction that a crash cut short. That may have holes, while the older segments
// that it overlaps are whole.
func (d folder) withoutUnfinished(guessed []summary) (kept []summary, err error) {
	var reach message.Position
	for _, s := range guessed {
		w, err := d.walk(s, false, func(*frame, bool) error { return nil })
		if err != nil {
			return nil, err
		}
		unfinished := s.sparse && (w.damage != nil || w.length == 0) && s.From < reach
		if !unfinished && w.soundBytes > 0 {
			kept, reach = append(kept, s), max(reach, w.To)
		}
	}
	return kept, nil
}

// guess adds a segment to list, unless it has no sound frame.
func (d folder) guess(id uint64, list *[]summary) error {
	file, size, err := d.openSized(id)
	if err != nil {
		return err
	}
	defer file.Close()
	sc := newScanner(identity{id: id}, file, size)
	defer sc.close()
	if h, ok := sc.header(); ok {
		sc.mark = h.mark
	} else if head := sc.peek(headerBytes, frameHeadBytes); len(head) >= frameHeadBytes {
		sc.mark = le.Uint32(head[markOffset:])
	}
	if f, _ := sc.find(headerBytes); f != nil && !f.is(holdsIndex) {
		after := max(f.Index, 1) - 1
		*list = append(*list, summary{identity: sc.identity, Range: message.Range{From: f.First, To: f.First},
			sparse: f.Index == 0, after: after, last: after, end: headerBytes})
	}
	return sc.err
}

// A walk is what one pass over a segment finds.
type walk struct {
	summary    // of the sound frames; its offsets hold only if there is no damage
	damage     []*DamageError
	endsInHole bool // frames may be missing after the last sound one
	soundBytes int64
	tornBytes  int64
}

// note keeps err if it is damage, and returns any other error.
func (w *walk) note(err error) error {
	var damage *DamageError
	if !errors.As(err, &damage) {
		return err
	}
	if !slices.ContainsFunc(w.damage, func(d *DamageError) bool { return d.Offset == damage.Offset }) {
		w.damage = append(w.damage, damage)
	}
	return nil
}

// walk visits the sound frames of a segment, listed in the manifest or guessed,
// and says of each whether frames are missing before it.
func (d folder) walk(s summary, listed bool, visit func(f *frame, afterHole bool) error) (w walk, err error) {
	w.summary = s.start()
	file, size, err := d.openSized(s.id)
	if err != nil {
		w.endsInHole = true
		return w, w.note(err)
	}
	defer file.Close()
	sc := newScanner(s.identity, file, size)
	defer sc.close()
	h, ok := sc.header()
	ok = ok && h.mark == s.mark
	if !ok {
		h, w.damage = header{}, append(w.damage, d.damage(s.id, 0, badHeader))
	}

	end := int64(-1) // of the frames; unknown so far
	if s.length > 0 {
		end = s.end
	} else if t, err := d.scanTail(file, w.summary, size); err == nil {
		end, w.tornBytes = t.end, t.tornEnd-t.end
	} else if listed {
		if err := w.note(err); err != nil {
			return w, err
		}
	}
	var x index
	for w.end != end {
		f := sc.frameAt(w.end)
		afterHole := f == nil
		if afterHole {
			hole := w.end
			marked := end < 0 && hole >= h.synced && bytes.HasPrefix(sc.peek(hole, frameHeadBytes), endMark[:])
			f, w.end = sc.find(hole + 1)
			if f == nil && marked {
				w.endsInHole = !ok // only the header tells an end from batches that were wiped
				break
			}
			if err := w.note(d.blame(&sc, hole, badFrame)); err != nil {
				return w, err
			}
		}
		if f == nil || f.is(holdsIndex) {
			w.endsInHole = afterHole
			break
		}
		w.add(f, &x)
		w.soundBytes += f.size()
		if err := visit(f, afterHole); err != nil {
			return w, err
		}
	}

	if s.length > 0 {
		w.length = s.length
		_, err = d.readIndex(file, s)
	} else if f := sc.frameAt(w.end); !listed && f != nil && f.is(holdsIndex) {
		w.length = w.end + f.size()
	}
	return w, cmp.Or(w.note(err), sc.err)
}
