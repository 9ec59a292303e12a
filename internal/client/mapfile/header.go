package mapfile

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
)

// A Header is the part of a file that only Replace changes:
//
//	bytes    Magic
//	string   Name
//	bytes    Extra, with its length
//	8 bytes  XXH3 of all the above, little-endian
//	zeros    up to a multiple of 8
type Header struct {
	Magic string // names the format and its version
	Name  string // the client that the file belongs to
	Extra []byte
}

func (h *Header) code(c *codec.Coder) {
	codec.String(c, &h.Name)
	codec.Bytes(c, &h.Extra)
}

// Encode returns the header followed by bodyBytes zeros.
func (h Header) Encode(bodyBytes int) []byte {
	c := codec.Encoder([]byte(h.Magic))
	h.code(c)
	head := binary.LittleEndian.AppendUint64(c.Buffer(), xxh3.Hash(c.Buffer()))
	content := make([]byte, aligned(len(head))+bodyBytes)
	copy(content, head)
	return content
}

// Decode checks that content has the given magic and belongs to name. Its
// results alias content.
func Decode(content []byte, magic, name string) (extra, body []byte, err error) {
	rest, ok := bytes.CutPrefix(content, []byte(magic))
	if !ok {
		return nil, nil, fmt.Errorf("%w: it does not start with %q", ErrForeign, magic)
	}
	var h Header
	c := codec.Decoder(rest)
	h.code(c)
	end := len(content) - len(c.Buffer())
	if c.Err() != nil || aligned(end+8) > len(content) ||
		binary.LittleEndian.Uint64(content[end:]) != xxh3.Hash(content[:end]) {
		return nil, nil, fault.New(fault.Damaged, "its header fails its checksum; move the file away to start afresh")
	}
	if h.Name != name {
		return nil, nil, fmt.Errorf("%w: it belongs to the name %q, not %q", ErrForeign, h.Name, name)
	}
	return h.Extra, content[aligned(end+8):], nil
}

func aligned(n int) int { return (n + 7) &^ 7 }
