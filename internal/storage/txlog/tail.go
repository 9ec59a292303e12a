package txlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// endMark follows the last batch of the active segment. Whatever else stands
// there is a torn tail, even if it no longer looks like a frame.
var endMark [frameHeadBytes]byte

// A tail is what a scan of the active segment finds.
type tail struct {
	summary         // of the whole batches
	index     index // likewise
	header    header
	lastStart int64 // where the last whole batch starts
	tornEnd   int64 // where the torn bytes end; summary.end if there are none
}

// scanTail reads the active segment, which starts as s and has size bytes.
//
// Batches are synced one at a time. So a bad frame is damage if the header says
// that it was synced, or if any later batch follows it. Otherwise it belongs to
// the last batch, which may never have been acknowledged. Where syncs are deferred,
// only the header counts.
func (d folder) scanTail(file io.ReaderAt, s summary, size int64) (tail, error) {
	sc := newScanner(s.identity, file, size)
	defer sc.close()
	h, ok := sc.header()
	if !ok || h.mark != s.mark {
		return tail{}, d.blame(&sc, 0, badHeader)
	}
	if size < h.length {
		return tail{}, d.damage(s.id, size, cutShort)
	}

	t := tail{summary: s, header: h, lastStart: s.end}
	var x index
	f := sc.frameAt(s.end)
	for ; f != nil && f.Index == t.last+1; f = sc.frameAt(s.end) {
		s.add(f, &x)
		if f.is(closesBatch) {
			t.lastStart, t.summary, t.index = t.end, s, x
		}
	}
	if s.end < h.synced {
		return tail{}, d.blame(&sc, s.end, badFrame)
	}

	t.tornEnd = s.end
	rest := s.end
	if f != nil && f.is(holdsIndex) {
		rest += f.size() // a roll that was never committed
	} else if head := sc.peek(s.end, frameHeadBytes); len(head) < frameHeadBytes {
		t.tornEnd += int64(len(head))
	} else if !bytes.HasPrefix(head, endMark[:]) {
		t.tornEnd = min(s.end+claimedSize(head), size)
	}
	for f, at := sc.find(rest); f != nil; f, at = sc.find(at + f.size()) {
		if f.Index > t.last+1 && !h.deferred {
			return tail{}, d.damage(s.id, s.end, badFrame)
		}
		t.tornEnd = max(t.tornEnd, at+f.size())
	}
	return t, sc.err
}

// readTail is scanTail for a file that is not open.
func (d folder) readTail(s summary) (tail, error) {
	file, size, err := d.openSized(s.id)
	if err != nil {
		return tail{}, err
	}
	defer file.Close()
	return d.scanTail(file, s, size)
}

// repairTail saves and erases what is torn, and makes what is kept durable.
func (l *Log) repairTail(t tail) error {
	file := l.writer.file
	if t.tornEnd > t.end {
		name := fmt.Sprintf("%s-%d-%d%s", fileName(t.id, ""), t.end, time.Now().UnixMicro(), tornSuffix)
		err := disk.WriteFile(l.fs, l.path(name), io.NewSectionReader(file, t.end, t.tornEnd-t.end))
		if err == nil {
			err = disk.SyncDir(l.fs, l.dir)
		}
		if err != nil {
			return fmt.Errorf("save the torn tail: %w", errors.Join(err, l.fs.RemoveAll(l.path(name))))
		}
		l.logger.Warn("cut an unfinished write off the log", "file", l.segmentPath(t.id),
			"offset", t.end, "bytes", t.tornEnd-t.end, "saved", l.path(name))
	}

	// After a failed sync the kernel may show pages that it never wrote and
	// no longer means to. Only the last batch and the header can be among them,
	// or all batches whose sync was deferred.
	if t.header.deferred {
		t.lastStart = t.header.synced
	}
	if t.header.synced < t.end {
		from := io.NewSectionReader(file, t.lastStart, t.end-t.lastStart)
		if _, err := io.Copy(io.NewOffsetWriter(file, t.lastStart), from); err != nil {
			return err
		}
	}
	if _, err := file.WriteAt(t.header.append(nil, t.id), 0); err != nil {
		return err
	}
	if err := l.writer.zero(t.end, max(t.tornEnd, t.end+frameHeadBytes)); err != nil {
		return err
	}
	return file.SyncData()
}
