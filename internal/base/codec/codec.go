// Package codec writes and reads the binary fields of frames, log records and
// checkpoints. A format is one function that names its fields in order; the
// same function encodes and decodes, so the two cannot drift apart.
package codec

import (
	"encoding/binary"
	"errors"
	"slices"
)

// ErrMalformed reports input that is cut short or holds an impossible value.
var ErrMalformed = errors.New("malformed binary data")

// A Coder either appends fields to a buffer or reads them from one. After the
// first malformed field, reads leave their targets alone and Err reports it.
type Coder struct {
	buf      []byte
	decoding bool
	failed   bool
	unended  bool // the input goes on with something else after the fields
}

// Encoder returns a Coder that appends to buf.
func Encoder(buf []byte) *Coder { return &Coder{buf: buf} }

// Decoder returns a Coder that reads buf.
func Decoder(buf []byte) *Coder { return &Coder{buf: buf, decoding: true} }

// UnendedDecoder is Decoder for fields that nothing marks the end of, so that none
// can have been added.
func UnendedDecoder(buf []byte) *Coder { return &Coder{buf: buf, decoding: true, unended: true} }

// More guards the fields that were added to the end of a format. It is false only
// while reading input that was written without them.
func (c *Coder) More() bool { return !c.decoding || !c.unended && len(c.buf) > 0 }

// Decoding reports whether c reads.
func (c *Coder) Decoding() bool { return c.decoding }

// Buffer returns what has been written, or what is still unread.
func (c *Coder) Buffer() []byte { return c.buf }

// Fail marks the input as malformed.
func (c *Coder) Fail() { c.failed, c.buf = true, nil }

// Err returns ErrMalformed if any field could not be read.
func (c *Coder) Err() error {
	if c.failed {
		return ErrMalformed
	}
	return nil
}

// Integer is any type that Uint can code. Signed values must not be negative.
type Integer interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int | ~int64
}

// Uint codes an unsigned LEB128 varint.
func Uint[T Integer](c *Coder, v *T) {
	if !c.decoding {
		c.buf = binary.AppendUvarint(c.buf, uint64(*v))
		return
	}
	u, n := binary.Uvarint(c.buf)
	if n <= 0 || T(u) < 0 || uint64(T(u)) != u {
		c.Fail()
		return
	}
	*v, c.buf = T(u), c.buf[n:]
}

// Bool codes a varint that is 0 or 1.
func Bool(c *Coder, v *bool) {
	var u uint8
	if *v {
		u = 1
	}
	Uint(c, &u)
	if u > 1 {
		c.Fail()
	} else if c.decoding {
		*v = u == 1
	}
}

// Bytes codes a length and that many bytes. A decoded value aliases the input.
func Bytes[T ~[]byte](c *Coder, v *T) {
	n := len(*v)
	Len(c, &n)
	if !c.decoding {
		c.buf = append(c.buf, *v...)
	} else if !c.failed {
		*v, c.buf = T(c.buf[:n:n]), c.buf[n:]
	}
}

// String codes a length and that many bytes.
func String[T ~string](c *Coder, v *T) {
	n := len(*v)
	Len(c, &n)
	if !c.decoding {
		c.buf = append(c.buf, *v...)
	} else if !c.failed {
		*v, c.buf = T(c.buf[:n]), c.buf[n:]
	}
}

// Len codes the number of items that follow, each of at least one byte, so a
// decoded count never exceeds the input that is really there.
func Len(c *Coder, n *int) {
	Uint(c, n)
	if c.decoding && (c.failed || *n > len(c.buf)) {
		*n = 0
		c.Fail()
	}
}

// Sized writes what fields writes as Bytes would, with no copy if it is short.
func Sized(c *Coder, fields func(*Coder)) {
	start := len(c.buf)
	c.buf = append(c.buf, 0)
	fields(c)
	var length [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(length[:], uint64(len(c.buf)-start-1))
	c.buf = slices.Replace(c.buf, start, start+1, length[:n]...)
}

// List codes a count and then each item.
func List[S ~[]T, T any](c *Coder, list *S, item func(*T)) {
	n := len(*list)
	Len(c, &n)
	if !c.decoding {
		for i := range *list {
			item(&(*list)[i])
		}
		return
	}
	*list = nil
	for i := 0; i < n && !c.failed; i++ {
		var zero T
		*list = append(*list, zero)
		item(&(*list)[i])
	}
}
