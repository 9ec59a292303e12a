package txlog

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// FuzzFrame gives any bytes a valid mark and checksum, so that it reaches the fields.
func FuzzFrame(f *testing.F) {
	id := identity{7, 0x010203FE}
	block := message.Block{}.Append([]byte(`{"a":1}`)).AppendRequest([]byte(`{}`), message.Address{Inbox: 1, Op: 2})
	f.Add(id.appendFrame(nil, &frame{opensBatch | closesBatch, true, message.Batch{Index: 3, Records: []byte("r"), Chunk: message.Chunk{First: 9, Count: 2, Messages: block}}}, 40))
	f.Add(id.appendFrame(nil, (&index{last: span{count: 1}}).frame(), 40))
	f.Add(append(le.AppendUint32(make([]byte, 12), envelopesBit), make([]byte, 32)...))
	f.Add(append(le.AppendUint32(make([]byte, 12), uint32(hasSenders)<<flagShift), make([]byte, 32)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.Clone(data)
		if len(data) >= frameHeadBytes && claimedSize(data) <= int64(len(data)) {
			le.PutUint32(data[markOffset:], id.mark)
			if word := le.Uint32(data[12:]); word&(envelopesBit-1) == 0 {
				le.PutUint32(data[12:], word&^envelopesBit) // without messages it means nothing, and is not written
			}
			le.PutUint64(data, id.checksum(data[markOffset:claimedSize(data)], 40))
		}
		var parsed frame
		if !id.parseFrame(&parsed, data, 40) {
			return
		}
		if again := id.appendFrame(nil, &parsed, 40); !bytes.HasPrefix(data, again) {
			t.Errorf("%x is written back as %x", data, again)
		}
		if id.parseFrame(&parsed, data, 41) || (identity{8, id.mark}).parseFrame(&parsed, data, 40) {
			t.Error("the frame passes at another offset or in another segment")
		}
		new(index).code(codec.Decoder(parsed.Records))
	})
}

// FuzzSegment writes any bytes over any part of any file of a log.
func FuzzSegment(f *testing.F) {
	s := newSpecimen(f, 3, 40)
	paths := s.files.Paths("")
	f.Add(uint8(0), uint32(50), []byte{0xFE, 1}, false)
	f.Add(uint8(len(paths)-2), uint32(40), make([]byte, 100), false)
	f.Add(uint8(1), uint32(300), []byte{}, true)
	f.Fuzz(func(t *testing.T, file uint8, offset uint32, patch []byte, cut bool) {
		path := paths[int(file)%len(paths)]
		content := []byte(s.files[path])
		at := int(offset) % len(content)
		at += copy(content[at:], patch)
		if cut {
			content = content[:at]
		}
		s.survives(t, s.files.With(path, string(content)))
	})
}

// FuzzManifest gives any fields a valid checksum, and opens the log that they describe.
func FuzzManifest(f *testing.F) {
	s := newSpecimen(f, 3, 40)
	m, err := folder{s.files.InMemory(f), dir}.readManifest()
	must(f, err)
	fields := codec.Encoder(nil)
	m.code(fields)
	f.Add(fields.Buffer())
	f.Fuzz(func(t *testing.T, fields []byte) {
		note := manifestNote.Encode(func(c *codec.Coder) { *c = *codec.Encoder(append(c.Buffer(), fields...)) })
		var m, again manifest
		if manifestNote.Decode("manifest", note, m.code) != nil {
			return
		}
		must(t, manifestNote.Decode("manifest", manifestNote.Encode(m.code), again.code))
		if !reflect.DeepEqual(m, again) {
			t.Fatalf("%+v is read back as %+v", m, again)
		}
		if err := readAll(t, s, s.files.With(dir+"/manifest", string(note)).InMemory(t)); err != nil && !errors.As(err, new(*DamageError)) {
			t.Errorf("got %v, want damage", err)
		}
	})
}

func readAll(t *testing.T, s specimen, fs vfs.FS) error {
	_, err := Verify(fs, dir)
	testkit.Must(t, err)
	l, err := Open(fs, dir, Options{})
	if err != nil {
		return err
	}
	_, readErr := s.read(t, l, everything)
	_, timeErr := l.PositionAt(1005)
	return errors.Join(readErr, timeErr, l.Replay(s.checkpoint, func(message.Batch) error { return nil }), l.Close())
}
