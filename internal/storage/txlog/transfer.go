package txlog

import (
	"errors"
	"io"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A File is one of those that Snapshot.Copy yields.
type File struct {
	Name string
	Size int64
	// Fingerprint is equal for two files, of any snapshots, only if their contents are.
	Fingerprint uint64
}

var errSnapshotUsed = errors.New("the snapshot has been used")

// Files lists the snapshot's files, in the order of Copy.
func (s *Snapshot) Files() []File {
	files := make([]File, 0, len(s.manifest.segments)+1)
	for _, segment := range s.manifest.segments {
		size := segment.length
		if size == 0 {
			size = segment.end + int64(len(endMark))
		}
		// A segment only grows, and its summary has its random mark and its end.
		encoded := codec.Encoder(nil)
		(&manifest{segments: []summary{segment}}).code(encoded)
		files = append(files, File{fileName(segment.id, segmentSuffix), size, xxh3.Hash(encoded.Buffer())})
	}
	data := manifestNote.Encode(s.manifest.stored().code)
	return append(files, File{manifestName, int64(len(data)), xxh3.Hash(data)})
}

// CopyRest is Copy for a receiver that has the first bytes of some files, by their
// fingerprints. It writes the rest of each, one after another.
func (s *Snapshot) CopyRest(w io.Writer, has map[uint64]int64) error {
	if len(s.held) < len(s.manifest.segments) {
		return errSnapshotUsed
	}
	files := s.Files()
	for i, summary := range s.manifest.segments {
		if skip := has[files[i].Fingerprint]; skip < files[i].Size {
			create := func(string, int64) (io.Writer, error) { return &skippingWriter{w, skip}, nil }
			err := s.log.withView(s.held[0], func(v *view) error { return s.log.copySegment(summary, v.file, create) })
			if err != nil {
				return err
			}
		}
		s.releaseFirst()
	}
	rest := skippingWriter{w, has[files[len(files)-1].Fingerprint]}
	_, err := rest.Write(manifestNote.Encode(s.manifest.stored().code))
	return err
}

// A skippingWriter drops the first bytes that it is given.
type skippingWriter struct {
	w    io.Writer
	skip int64
}

func (s *skippingWriter) Write(p []byte) (int, error) {
	skipped := int(min(s.skip, int64(len(p))))
	s.skip -= int64(skipped)
	if skipped == len(p) {
		return skipped, nil
	}
	n, err := s.w.Write(p[skipped:])
	return skipped + n, err
}

// Replay is Log.Replay for a snapshot that has not been copied. Once Continues has
// passed, only damage makes it miss a batch.
func (s *Snapshot) Replay(after uint64, fn func(message.Batch) error) error {
	if len(s.held) < len(s.manifest.segments) {
		return errSnapshotUsed
	}
	err := s.Continues(after)
	var whole message.Batch
	for i, summary := range s.manifest.segments {
		if err == nil && summary.last > after {
			err = s.log.replayView(&view{summary: summary, segment: s.held[i]}, after, &whole, fn)
		}
	}
	return err
}

// BytesAfter returns roughly the size of the snapshot's batches after the given one.
func (s *Snapshot) BytesAfter(after uint64) (n int64) {
	for _, segment := range s.manifest.segments {
		if segment.last > max(after, segment.after) {
			share := float64(segment.last-max(after, segment.after)) / float64(segment.last-segment.after)
			n += int64(share * float64(segment.end))
		}
	}
	return n
}
