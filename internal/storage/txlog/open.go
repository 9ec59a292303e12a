package txlog

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// Open opens the log in dir, or creates it. A torn tail is saved beside the
// segments, logged and cut off; all that is kept is durable on return.
//
// Open reads only the active segment, and checks that the others are there at
// their full length. Damage, here or in a later read, is a *DamageError.
func Open(fs vfs.FS, dir string, o Options) (*Log, error) {
	l := &Log{folder: folder{fs, dir}, logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler))}
	l.SetSegmentBytes(o.SegmentBytes)
	l.activeSince = time.Now()
	l.deferred.enabled = o.DeferSync
	if err := l.open(); err != nil {
		if l.writer != nil {
			err = errors.Join(err, l.writer.file.Close())
		}
		return nil, fmt.Errorf("open the log: %w", err)
	}
	return l, nil
}

func (l *Log) open() error {
	if err := disk.MakeDir(l.fs, l.dir); err != nil {
		return err
	}
	m, strays, err := l.survey()
	if err == nil && m.segments == nil {
		m, err = l.create()
		strays = nil
	}
	if err != nil {
		return err
	}
	if err := l.list(m); err != nil {
		return err
	}
	if err := l.openActive(); err != nil {
		return err
	}

	// The manifest that was read may be one whose rename was never synced.
	if err := disk.SyncDir(l.fs, l.dir); err != nil {
		return err
	}
	for _, name := range strays {
		if err := l.adopt(name); err != nil {
			return err
		}
	}
	return nil
}

// list takes the segments from m, once it has seen that their files are there.
func (l *Log) list(m manifest) error {
	l.floor, l.floorTime = m.floor, m.floorTime
	for _, s := range m.segments {
		size, err := l.checkSize(s)
		if err != nil {
			return err
		}
		l.segments = append(l.segments, &segment{summary: s, size: size})
		l.endedSize += size
		l.lastID.Store(max(l.lastID.Load(), s.id))
	}
	l.endedSize -= l.active().size
	return nil
}

// OpenReadOnly opens the log in dir and changes nothing there. It leaves out a
// torn tail. If the log was never created, the error satisfies disk.IsAbsent.
func OpenReadOnly(fs vfs.FS, dir string) (*Log, error) {
	l := &Log{folder: folder{fs, dir}, readOnly: true, failure: errReadOnly}
	m, _, err := l.survey()
	if err == nil && m.segments == nil {
		err = os.ErrNotExist
	}
	if err == nil {
		err = l.list(m)
	}
	var t tail
	if err == nil {
		t, err = l.readTail(l.active().summary)
	}
	if err != nil {
		return nil, fmt.Errorf("open the log: %w", err)
	}
	l.active().summary, l.active().index = t.summary, &t.index
	return l, nil
}

// survey reads the manifest, which is empty if the log was never created, and
// names the spare files and the segments that it does not list. Those are left
// over from a roll or a compaction, unless they hold batches that the manifest
// cannot know of.
func (d folder) survey() (m manifest, strays []string, err error) {
	names, err := d.fs.List(d.dir)
	if err != nil {
		return m, nil, err
	}
	var activeID uint64
	stale := disk.Missing(d.path(manifestName))
	m, err = d.readManifest()
	if err == nil {
		activeID, stale.Reason = m.active().id, "it is older than the segments"
	} else if !disk.IsAbsent(err) {
		return m, nil, err
	}
	listed := make(map[uint64]bool, len(m.segments))
	for _, s := range m.segments {
		listed[s.id] = true
	}
	for _, name := range names {
		if _, ok := fileID(name, spareSuffix); ok {
			strays = append(strays, name)
		}
		id, ok := fileID(name, segmentSuffix)
		if !ok || listed[id] {
			continue
		}
		strays = append(strays, name)
		if activeID == 0 && id > 1 {
			return m, nil, stale
		}
		if id > activeID {
			if newer, err := d.holdsBatchAfter(id, m); newer || err != nil {
				return m, nil, cmp.Or(err, error(stale))
			}
		}
	}
	return m, strays, nil
}

// holdsBatchAfter reports whether a segment starts later than m's active one.
func (d folder) holdsBatchAfter(id uint64, m manifest) (bool, error) {
	file, size, err := d.openSized(id)
	if err != nil {
		return false, err
	}
	defer file.Close()
	sc := newScanner(identity{id: id}, file, size)
	defer sc.close()
	h, ok := sc.header()
	if !ok || h.sparse {
		return false, sc.err
	}
	sc.mark = h.mark
	f := sc.frameAt(headerBytes)
	return f != nil && (m.segments == nil || f.Index > m.active().after+1), sc.err
}

func (d folder) openSized(id uint64) (vfs.File, int64, error) {
	file, err := d.openSegment(id)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// origin is the empty summary that a log's first segment follows.
var origin = summary{Range: message.Range{From: 1, To: 1}}

func (d folder) create() (manifest, error) {
	m := manifest{floor: 1, segments: []summary{origin.successor(1)}}
	if err := d.createEmpty(m.segments[0]); err != nil {
		return m, err
	}
	return m, d.writeManifest(m)
}

func (d folder) createEmpty(s summary) error {
	w, err := d.createSegment(s, "")
	if err != nil {
		return err
	}
	return errors.Join(w.file.SyncData(), w.file.Close())
}

// checkSize returns the size of s's file, which must hold all of s.
func (d folder) checkSize(s summary) (int64, error) {
	info, err := d.fs.Stat(d.segmentPath(s.id))
	switch {
	case disk.IsAbsent(err):
		return 0, disk.Missing(d.segmentPath(s.id))
	case err != nil:
		return 0, err
	case info.Size() < s.length:
		return 0, d.damage(s.id, info.Size(), cutShort)
	}
	return info.Size(), nil
}

func (l *Log) openActive() error {
	s := l.active()
	file, length, err := l.openForWriting(s.id)
	if err != nil {
		return err
	}
	l.writer = &writer{identity: s.identity, file: file, length: length}
	t, err := l.scanTail(file, s.summary, length)
	if err != nil {
		return err
	}
	l.writer.header = t.header
	if err := l.repairTail(t); err != nil {
		return err
	}
	s.summary, s.index, s.size = t.summary, &t.index, l.writer.length
	return nil
}
