package disk

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/codec"
)

// TempSuffix ends the name of a note that is still being written.
const TempSuffix = ".tmp"

// A Note is the format of a small file that is replaced as a whole:
//
//	bytes    Magic
//	varint   Version
//	varint   flags, all free
//	...      the fields
//	8 bytes  XXH3 of all the above, little-endian
//
// Every version keeps this envelope, so that damage is never taken for a newer
// format, nor the other way round.
type Note struct {
	Magic   string
	Version uint64
}

const checksumBytes = 8

// Encode returns the file's bytes.
func (n Note) Encode(fields func(*codec.Coder)) []byte {
	var flags uint64
	c := codec.Encoder([]byte(n.Magic))
	codec.Uint(c, &n.Version)
	codec.Uint(c, &flags)
	fields(c)
	return binary.LittleEndian.AppendUint64(c.Buffer(), xxh3.Hash(c.Buffer()))
}

// Write replaces the file atomically. After an error it is the old or the new.
func (n Note) Write(fs vfs.FS, path string, fields func(*codec.Coder)) error {
	if err := WriteFile(fs, path+TempSuffix, bytes.NewReader(n.Encode(fields))); err != nil {
		return err
	}
	return Rename(fs, path+TempSuffix, path)
}

// Read decodes the file. The error may satisfy IsAbsent, match ErrNewerFormat
// or be a *DamageError.
func (n Note) Read(fs vfs.FS, path string, fields func(*codec.Coder)) error {
	f, err := fs.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(f)
	if err != nil {
		return err
	}
	return n.Decode(path, data, fields)
}

// Decode is Read for bytes that came from path.
func (n Note) Decode(path string, data []byte, fields func(*codec.Coder)) error {
	end := len(data) - checksumBytes
	if end < len(n.Magic) || string(data[:len(n.Magic)]) != n.Magic ||
		binary.LittleEndian.Uint64(data[end:]) != xxh3.Hash(data[:end]) {
		return &DamageError{File: path, Reason: "its checksum does not match"}
	}
	var version, flags uint64
	c := codec.Decoder(data[len(n.Magic):end])
	codec.Uint(c, &version)
	codec.Uint(c, &flags)
	if version > n.Version || flags != 0 {
		return fmt.Errorf("%q was %w (format %d, flags %#x; this release reads format %d)",
			path, ErrNewerFormat, version, flags, n.Version)
	}
	fields(c)
	if c.Err() != nil || len(c.Buffer()) > 0 {
		return &DamageError{File: path, Reason: "its fields are malformed"}
	}
	return nil
}
