package state

import (
	"bytes"
	"runtime"

	"github.com/cockroachdb/pebble/v2"
)

// partBytes is how much a Writer gathers in one batch. A batch grows by copying itself,
// which the scheduler cannot interrupt, so a large one would hold the whole process up.
const partBytes = 240 << 10

// A Writer gathers the changes of one checkpoint, which apply in order. It
// copies its arguments.
type Writer struct {
	db        *pebble.DB
	full      []*pebble.Batch
	part      *pebble.Batch
	partLimit int // the size that ends part
	yieldAt   int // the size of part at which others get the processor
	stale     *staleness
	err       error
}

// Reserve says, before the first change, about how many bytes will follow. If they are no more,
// they need not be copied into one batch at the end, which would take twice their memory.
func (w *Writer) Reserve(bytes int) {
	if bytes > partBytes && w.part.Empty() {
		w.note(w.part.Close())
		w.part, w.partLimit = w.db.NewBatchWithSize(bytes+2*partBytes), bytes+partBytes
	}
}

// Set gives key a value.
func (w *Writer) Set(key, value []byte) { w.added(w.part.Set(key, value, nil)) }

// Delete removes key.
func (w *Writer) Delete(key []byte) {
	w.stale.noteDeletion(key, key)
	w.added(w.part.Delete(key, nil))
}

// DeleteRange removes the keys from from up to, but not including, to.
func (w *Writer) DeleteRange(from, to []byte) {
	from = clamp(from)
	if bytes.Compare(from, to) < 0 {
		w.stale.noteDeletion(from, to)
		w.added(w.part.DeleteRange(from, to, nil))
	}
}

func (w *Writer) added(err error) {
	w.note(err)
	if w.part.Len() >= w.partLimit {
		w.full, w.part, w.partLimit = append(w.full, w.part), w.db.NewBatchWithSize(256<<10), partBytes
		w.yieldAt = 0
	}
	if w.part.Len() >= w.yieldAt {
		w.yieldAt = w.part.Len() + partBytes
		runtime.Gosched() // clients come first
	}
}

func (w *Writer) note(err error) {
	if w.err == nil {
		w.err = err
	}
}

// join returns all the changes as one batch, and ends the writer.
func (w *Writer) join() *pebble.Batch {
	if len(w.full) == 0 {
		return w.part
	}
	w.full = append(w.full, w.part)
	size := 0
	for _, part := range w.full {
		size += part.Len()
	}
	whole := w.db.NewBatchWithSize(size)
	for _, part := range w.full {
		w.note(whole.Apply(part, nil))
		w.note(part.Close())
		runtime.Gosched()
	}
	w.full, w.part = nil, nil
	return whole
}
