package message

import (
	"encoding/binary"

	"github.com/callsign-mq/callsign/internal/base/codec"
)

// An Envelope is what a message has besides its body and its Sender. A plain JSON
// message has none, and pays nothing for it. The log, its compaction, backups and
// replication carry an envelope as it is.
type Envelope struct {
	Traits      Traits
	Topic       string
	ContentType string
	Headers     []Header
	Expires     int64 // in Unix microseconds; zero for never
	// For a protocol whose replies are messages of their own.
	ResponseTopic string
	Correlation   []byte
}

// A Header is one of an envelope's ordered pairs of text.
type Header struct{ Name, Value string }

// Traits are an envelope's flags. They come first, so that a reader finds them at once.
type Traits uint64

// These numbers are on disk.
const (
	Opaque      Traits = 1 << iota // the body is not a JSON object, and so has no fields
	Text                           // an opaque body is UTF-8
	Delete                         // it removes its key from last-value durables
	Retain                         // it is to be the last value of its topic
	AtMostOnce                     // its sender asked for no more than that
	AtLeastOnce                    // likewise
)

func (e *Envelope) fields(c *codec.Coder) {
	codec.Uint(c, &e.Traits)
	codec.String(c, &e.Topic)
	codec.String(c, &e.ContentType)
	codec.List(c, &e.Headers, func(h *Header) {
		codec.String(c, &h.Name)
		codec.String(c, &h.Value)
	})
	codec.Uint(c, &e.Expires)
	codec.String(c, &e.ResponseTopic)
	codec.Bytes(c, &e.Correlation)
}

// AppendEnveloped adds a message with an envelope to b.
func (b Block) AppendEnveloped(e *Envelope, body []byte) Block {
	out := codec.Encoder(binary.AppendUvarint(b, uint64(len(body))<<flagBits|flagEnvelope))
	codec.Sized(out, e.fields)
	return append(out.Buffer(), body...)
}

// DecodeEnvelope reads an Entry's envelope. It leaves out fields that a later release
// has added.
func DecodeEnvelope(data []byte) (e Envelope, err error) {
	in := codec.Decoder(data)
	e.fields(in)
	return e, in.Err()
}

// Fields returns the JSON object that matchers read.
func (e *Entry) Fields() []byte {
	if len(e.Envelope) > 0 && Traits(e.Envelope[0])&Opaque != 0 {
		return noFields
	}
	return e.Body
}

var noFields = []byte("{}")
