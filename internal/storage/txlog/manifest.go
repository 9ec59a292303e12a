package txlog

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

const (
	manifestName  = "manifest"
	segmentSuffix = ".seg"
	spareSuffix   = ".spare"
	tornSuffix    = ".torn"
)

// Version 2 has the same fields. It says that frames may have senders and envelopes.
var manifestNote = disk.Note{Magic: "CSGN-LOG", Version: 2}

// A manifest says which segments make up the log. Replacing it is the one step
// that commits a roll or a compaction, and it is how a lost file is noticed.
type manifest struct {
	floor     message.Position
	floorTime int64
	segments  []summary // in order of position; the last is active
}

// A summary is what is known of a segment without reading it. For the active
// segment the manifest holds only where it starts.
type summary struct {
	identity
	message.Range        // the positions that it covers
	sparse        bool   // written by compaction: messages with gaps, no batches
	after, last   uint64 // it holds the batches after one, up to the other
	count         int    // messages
	time          int64  // of the last message, or 0
	end           int64  // where the batches end and the index starts
	length        int64  // where the index ends
}

// successor returns the summary of an empty segment that follows s.
func (s *summary) successor(id uint64) summary {
	return summary{
		identity: newIdentity(id), Range: message.Range{From: s.To, To: s.To},
		after: s.last, last: s.last, end: headerBytes,
	}
}

// start returns the summary that s had while it was empty.
func (s *summary) start() summary {
	return summary{
		identity: s.identity, Range: message.Range{From: s.From, To: s.From}, sparse: s.sparse,
		after: s.after, last: s.after, end: headerBytes,
	}
}

// add accounts for a frame at the segment's end, and enters it in x.
func (s *summary) add(f *frame, x *index) {
	if f.Count > 0 {
		s.count += f.Count
		s.time = max(s.time, f.Time)
		entry := spanOf(f, s.end)
		entry.time = s.time
		x.add(entry)
	}
	s.To, s.last = f.Range().To, max(s.last, f.Index)
	s.end += f.size()
}

func (m *manifest) code(c *codec.Coder) {
	codec.Uint(c, &m.floor)
	codec.Uint(c, &m.floorTime)
	codec.List(c, &m.segments, func(s *summary) {
		codec.Uint(c, &s.id)
		codec.Uint(c, &s.mark)
		codec.Bool(c, &s.sparse)
		codec.Uint(c, &s.From)
		codec.Uint(c, &s.To)
		codec.Uint(c, &s.after)
		codec.Uint(c, &s.last)
		codec.Uint(c, &s.count)
		codec.Uint(c, &s.time)
		codec.Uint(c, &s.end)
		codec.Uint(c, &s.length)
	})
	if len(m.segments) == 0 {
		c.Fail()
	}
}

func (m *manifest) active() *summary { return &m.segments[len(m.segments)-1] }

// A folder is where one log's files are.
type folder struct {
	fs  vfs.FS
	dir string
}

func fileName(id uint64, suffix string) string { return fmt.Sprintf("%010d%s", id, suffix) }

func fileID(name, suffix string) (id uint64, ok bool) {
	digits, ok := strings.CutSuffix(name, suffix)
	id, err := strconv.ParseUint(digits, 10, 64)
	return id, ok && err == nil && name == fileName(id, suffix)
}

func (d folder) path(name string) string      { return d.fs.PathJoin(d.dir, name) }
func (d folder) segmentPath(id uint64) string { return d.path(fileName(id, segmentSuffix)) }

func (d folder) damage(id uint64, offset int64, reason string) *DamageError {
	return &DamageError{File: d.segmentPath(id), Offset: offset, Reason: reason}
}

func (d folder) readManifest() (m manifest, err error) {
	err = manifestNote.Read(d.fs, d.path(manifestName), m.code)
	return m, err
}

// writeManifest commits m, once the names of the files that it lists are durable.
func (d folder) writeManifest(m manifest) error {
	if err := disk.SyncDir(d.fs, d.dir); err != nil {
		return err
	}
	return manifestNote.Write(d.fs, d.path(manifestName), m.stored().code)
}

// stored returns m as it goes to disk, where the active segment is empty.
func (m manifest) stored() *manifest {
	m.segments = slices.Clone(m.segments)
	*m.active() = m.active().start()
	return &m
}

// openSegment opens a segment for reading. Its absence is damage.
func (d folder) openSegment(id uint64) (vfs.File, error) {
	f, err := d.fs.Open(d.segmentPath(id))
	if disk.IsAbsent(err) {
		return nil, disk.Missing(d.segmentPath(id))
	}
	return f, err
}
