package wire

import (
	"iter"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/message"
)

// A Chunk is messages at consecutive positions for one subscription.
type Chunk struct {
	Sub uint32
	message.Chunk
	Deliveries int // on a shared durable, how often they were delivered; else 0
}

// Messages carries chunks for any of a connection's subscriptions, so that many
// lone messages share one frame. The chunks run to the end of the frame, or to
// a count of zero, after which later versions may add fields.
//
// The hot paths use AppendChunk and Chunks, which allocate nothing.
type Messages struct{ Chunks []Chunk }

// Type implements Frame.
func (*Messages) Type() Type { return TypeMessages }

func (f *Messages) code(c *codec.Coder) {
	if !c.Decoding() {
		for i := range f.Chunks {
			f.Chunks[i].code(c)
		}
		return
	}
	f.Chunks = f.Chunks[:0]
	for chunk := (Chunk{}); chunk.next(c); {
		f.Chunks = append(f.Chunks, chunk)
	}
}

// AppendChunk adds a chunk to frame, which starts with the byte TypeMessages.
func AppendChunk(frame []byte, chunk Chunk) []byte {
	c := codec.Encoder(frame)
	chunk.code(c)
	return c.Buffer()
}

// Chunks yields the chunks of an encoded Messages frame, which alias it. If the
// frame is malformed, the last item is an error with the code fault.Protocol.
// The entries inside a chunk are not checked; see message.Block.Next.
func Chunks(frame []byte) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		c := codec.Decoder(frame[1:])
		for chunk := (Chunk{}); chunk.next(c); {
			if !yield(chunk, nil) {
				return
			}
		}
		if c.Err() != nil {
			yield(Chunk{}, malformed(TypeMessages))
		}
	}
}

// next decodes into k and reports whether there was another chunk.
func (k *Chunk) next(c *codec.Coder) bool {
	if len(c.Buffer()) == 0 {
		return false
	}
	k.code(c)
	return k.Count > 0 && c.Err() == nil
}

func (k *Chunk) code(c *codec.Coder) {
	codec.Len(c, &k.Count)
	if k.Count == 0 {
		return
	}
	codec.Uint(c, &k.Sub)
	codec.Uint(c, &k.First)
	codec.Uint(c, &k.Time)
	codec.Uint(c, &k.Deliveries)
	codec.Bytes(c, &k.Messages)
	if c.Decoding() && k.Count > len(k.Messages) {
		c.Fail() // each message takes at least a byte
	}
}
