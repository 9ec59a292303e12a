package txlog

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	pageBytes = 4 << 10
	// alignBytes is where the writes of a large batch end, so that Linux can cache it in large units.
	alignBytes = 64 << 10

	// A sync that must also record a longer file costs about twice as much as
	// one over blocks that exist. So a batch below smallBatchBytes that reaches
	// the file's end writes zeros ahead: as many as the file already has, up to
	// maxAheadBytes. For larger batches the zeros would cost more than they save.
	smallBatchBytes = 64 << 10
	maxAheadBytes   = 512 << 10
)

var zeroPage [pageBytes]byte

// A writer puts frames in one segment file.
type writer struct {
	identity
	file   vfs.File
	length int64  // of the file
	header header // as last written
	// With deferred syncs: batches, or the header, have been written since they were synced.
	unsynced, unsealed bool
}

func (w *writer) writeAt(b []byte, offset int64) error {
	if _, err := w.file.WriteAt(b, offset); err != nil {
		return err
	}
	w.length = max(w.length, offset+int64(len(b)))
	return nil
}

// zero clears a stretch, a page at a time: larger writes make Linux cache the
// file in larger units, which each later sync has to walk.
func (w *writer) zero(from, to int64) error {
	for from < to {
		n := min(to-from, pageBytes-from%pageBytes)
		if err := w.writeAt(zeroPage[:n], from); err != nil {
			return err
		}
		from += n
	}
	return nil
}

// writeHeader records that the frames before synced, and the file's present
// length, are durable. They must be so already, not only after the next sync.
func (w *writer) writeHeader(synced int64) error {
	w.header.synced, w.header.length = synced, w.length
	return w.writeAt(w.header.append(nil, w.id), 0)
}

// writeFrames writes frames at offset, and then suffix. It returns where the
// frames end.
//
// To write part of a page of a recycled file, the kernel may have to read the rest from
// the disk. So writes end with a page, and a page that is begun is filled with zeros.
func (w *writer) writeFrames(frames []frame, offset int64, suffix []byte) (int64, error) {
	pooled := buffers.Get().(*[]byte)
	defer buffers.Put(pooled)
	buf, begun := (*pooled)[:0], pageEnd(offset+frameHeadBytes)
	for i := range frames {
		if len(buf) >= bufferBytes {
			n := int64(len(buf)) - (offset+int64(len(buf)))%alignBytes
			if err := w.writeAt(buf[:n], offset); err != nil {
				return 0, err
			}
			offset, buf = offset+n, append(buf[:0], buf[n:]...)
		}
		buf = w.appendFrame(buf, &frames[i], offset+int64(len(buf)))
	}
	end := offset + int64(len(buf))
	buf = append(buf, suffix...)
	if written := offset + int64(len(buf)); written > begun && written < w.length {
		buf = append(buf, zeroPage[:min(pageEnd(written), w.length)-written]...)
	}
	*pooled = buf
	return end, w.writeAt(buf, offset)
}

// pageEnd rounds an offset up to a whole page.
func pageEnd(offset int64) int64 { return (offset + pageBytes - 1) / pageBytes * pageBytes }

// commit makes a batch durable at offset. It writes no zeros beyond limit.
func (w *writer) commit(frames []frame, offset, limit int64) error {
	if w.header.length != w.length || w.header.deferred {
		w.header.deferred = false
		// Without this, a file that lost its end would pass for a shorter log.
		if err := w.writeHeader(offset); err != nil {
			return err
		}
	}
	before := w.length
	end, err := w.writeFrames(frames, offset, endMark[:])
	if err != nil {
		return err
	}
	if w.length > before && end-offset < smallBatchBytes {
		ahead := pageEnd(w.length + min(w.length, maxAheadBytes))
		if err := w.zero(w.length, min(ahead, limit)); err != nil {
			return err
		}
	}
	return w.file.SyncData()
}

// finish writes the index that ends s, and syncs the file.
func (w *writer) finish(s *summary, x *index) (err error) {
	if s.length, err = w.writeFrames([]frame{*x.frame()}, s.end, nil); err != nil {
		return err
	}
	return w.file.SyncData()
}

// createSegment starts the file of the empty segment s, in the spare file if
// one is named. Nothing is synced.
func (d folder) createSegment(s summary, spare string) (*writer, error) {
	w := &writer{identity: s.identity, header: header{mark: s.mark, sparse: s.sparse}}
	var err error
	if spare == "" {
		w.file, err = d.fs.Create(d.segmentPath(s.id), vfs.WriteCategoryUnspecified)
	} else if err = d.fs.Rename(spare, d.segmentPath(s.id)); err == nil {
		w.file, w.length, err = d.openForWriting(s.id)
	}
	if err != nil {
		return nil, err
	}
	if err := errors.Join(w.zero(headerBytes, headerBytes+frameHeadBytes), w.writeHeader(headerBytes)); err != nil {
		return nil, errors.Join(err, w.file.Close())
	}
	return w, nil
}

func (d folder) openForWriting(id uint64) (f vfs.File, length int64, err error) {
	if f, err = d.fs.OpenReadWrite(d.segmentPath(id), vfs.WriteCategoryUnspecified); err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

// A builder writes a whole segment that nobody reads until it is finished.
type builder struct {
	summary
	index   index
	writer  *writer
	pending []byte // encoded frames that end at summary.end
	synced  int64
	senders []byte // scratch
}

// builderSyncBytes is how much a builder syncs at a time, since commits wait behind that.
const builderSyncBytes = 1 << 20

func (d folder) build(s summary) (*builder, error) {
	w, err := d.createSegment(s, "")
	return &builder{summary: s, writer: w}, err
}

func (b *builder) put(given *frame) error {
	f := new(*given) // the scanner's own frame must keep its size
	b.senders = f.trimSenders(b.senders[:0])
	b.pending = b.appendFrame(b.pending, f, b.end)
	b.add(f, &b.index)
	if len(b.pending) < bufferBytes {
		return nil
	}
	if err := b.flush(); err != nil || b.end-b.synced < builderSyncBytes {
		return err
	}
	b.synced = b.end
	return b.writer.file.SyncData()
}

func (b *builder) flush() error {
	err := b.writer.writeAt(b.pending, b.end-int64(len(b.pending)))
	b.pending = b.pending[:0]
	return err
}

// close ends the segment, unless an earlier step failed, and closes its file.
func (b *builder) close(err error) error {
	if err == nil {
		err = errors.Join(b.flush(), b.writer.writeHeader(b.end))
	}
	if err == nil {
		err = b.writer.finish(&b.summary, &b.index)
	}
	return errors.Join(err, b.writer.file.Close())
}
